"""The future-set protocol of ego-topo: which actions are still to come?"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Literal, NamedTuple

import numpy as np

from foreact.core.dataset import UNLABELLED, Recording
from foreact.core.display import Table
from foreact.core.errors import DataError, quoted
from foreact.core.progress import Progress, silent
from foreact.training.evaluation.metrics import Array, average_precision
from foreact.training.evaluation.scores import Frozen, Scores, percent
from foreact.training.evaluation.trial import Trial

CUTS = (0.25, 0.5, 0.75)
LEAST_SEGMENTS = 3


class Group(Frozen):
    """Mean average precision over some of the actions."""

    actions: int
    model: float
    repeat: float
    true_past: float
    """A baseline that ranks each action by how often it has truly been done so far."""


class FutureSetScores(Scores):
    protocol: Literal["future-set"]
    examples: int
    all: Group
    frequent: Group | None
    rare: Group | None

    def tables(self) -> list[Table]:
        named = {"ALL": self.all, "FREQ": self.frequent, "RARE": self.rare}
        groups = {name: group for name, group in named.items() if group}
        rows = {
            "model": percent(group.model for group in groups.values()),
            "repeat": percent(group.repeat for group in groups.values()),
            "true past": percent(group.true_past for group in groups.values()),
        }
        return [Table("Mean average precision of the actions to come, %", list(groups), rows)]


class Example(NamedTuple):
    recording: Recording
    cut: int
    past: Array
    """The actions of the segments that have ended, numbered like the recording's."""
    future: Array

    @property
    def remaining(self) -> float:
        return (len(self.recording.labels) - self.cut) / self.recording.fps


def cut_examples(
    recordings: Sequence[Recording], cuts: Sequence[float] = CUTS
) -> Iterator[Example]:
    for recording in recordings:
        firsts, stops, actions = recording.segments[recording.segments[:, 2] >= 0].T
        for cut in (int(share * len(recording.labels)) for share in cuts):
            past, future = actions[stops <= cut], actions[firsts > cut]
            if min(len(past), len(future)) >= LEAST_SEGMENTS:
                yield Example(recording, cut, past, future)


def score_future_set(
    trial: Trial, *, frequent: Collection[str] = (), progress: Progress = silent
) -> FutureSetScores:
    """`frequent` names the many-shot actions; with it, they and the rest are scored apart too."""
    examples = list(cut_examples(trial.recordings))
    if not examples:
        raise DataError(
            f"nothing to score: no recording has {LEAST_SEGMENTS} segments on both sides of a cut"
        )
    trial.check_reach("future-set", max(example.remaining for example in examples))
    width = len(trial.names)
    happened = np.zeros((len(examples), width), bool)
    chances = np.zeros((3, len(examples), width))
    for row, example in enumerate(examples):
        footage = trial.footage(_observed(example))
        question = {"horizon": example.remaining, "output": "set", "threshold": 0}
        [answer] = trial.model.answers(footage, [(example.cut, question)])
        chances[0, row] = trial.chances(answer)
        chances[1, row] = np.arange(width) == trial.repeat(footage, example.cut, answer)
        chances[2, row] = np.bincount(trial.renumber(example.past), minlength=width)
        happened[row, trial.renumber(example.future)] = True
        progress("scoring", row + 1, len(examples))

    def group(actions: list[int]) -> Group:
        model, repeat, true_past = (
            fmean(average_precision(method[:, action], happened[:, action]) for action in actions)
            for method in chances
        )
        return Group(actions=len(actions), model=model, repeat=repeat, true_past=true_past)

    present = np.flatnonzero(happened.any(0)).tolist()
    many = [action for action in present if trial.names[action] in frequent]
    few = [action for action in present if action not in many]
    observed = [example.cut / example.recording.fps for example in examples]
    notes = trial.beyond_context(observed)
    if strangers := set(frequent) - trial.index.keys():
        notes.append(f"{len(strangers)} many-shot names are no action: {quoted(sorted(strangers))}")
    return FutureSetScores(
        protocol="future-set",
        **trial.header(notes),
        examples=len(examples),
        all=group(present),
        frequent=group(many) if many else None,
        rare=group(few) if many and few else None,
    )


def _observed(example: Example) -> Recording:
    """Up to the cut. A segment that has not ended there keeps its label to itself."""
    recording, cut = example.recording, example.cut
    labels = recording.labels[:cut].copy()
    for first, stop, action in recording.segments:
        if first < cut < stop:
            labels[first:][recording.labels[first:cut] == action] = UNLABELLED
    ended = recording.parallel[recording.parallel[:, 1] <= cut]
    return replace(recording, labels=labels, parallel=ended)
