"""The timing protocol: after every step, what comes next, and when?"""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from foreact.core.dataset import UNLABELLED
from foreact.core.display import Table
from foreact.core.errors import DataError
from foreact.core.progress import Progress, silent
from foreact.core.question import Question
from foreact.training.evaluation.course import SLACK
from foreact.training.evaluation.metrics import Array
from foreact.training.evaluation.occurrence import (
    MINUTES,
    Occurrence,
    OccurrenceTally,
    choose_quantiles,
    occurrence_tables,
)
from foreact.training.evaluation.scores import Frozen, Scores, percent
from foreact.training.evaluation.trial import Trial

INTERVAL = (0.1, 0.5, 0.9)


class NextScores(Frozen):
    examples: int
    model: float
    """Top-1. The end counts as an action."""
    baseline: float | None
    """None without training recordings to learn it from."""


class TimeScores(Frozen):
    examples: int
    model: float
    """The mean absolute error of the median, in seconds."""
    baseline: float | None
    coverage: float
    """How often the truth lies within the 10-90 % interval."""


class TimingScores(Scores):
    protocol: Literal["timing"]
    next: NextScores
    end: TimeScores
    """Of the action in progress."""
    remaining: TimeScores | None
    """None if no activity ends."""
    occurrence: tuple[Occurrence, ...]

    def tables(self) -> list[Table]:
        columns = ["next action, top-1, %"]
        model, baseline = percent([self.next.model]), percent([self.next.baseline])
        for what, scores in (("action's end", self.end), ("time remaining", self.remaining)):
            if scores:
                columns += [f"{what}: error, s", f"{what.split()[-1]} in 10-90 %"]
                model += [scores.model, 100 * scores.coverage]
                baseline += [scores.baseline, None]
        rows = {"model": model, "usual order and lengths": baseline}
        return [
            Table("What comes next, and when", columns, rows),
            *occurrence_tables(self.occurrence),
        ]


def score_timing(
    trial: Trial, *, actions: Sequence[str] = (), progress: Progress = silent
) -> TimingScores:
    """`actions` are those whose next occurrence is scored; by default all."""
    info, notes = trial.info, []
    info.check(Question(output=("when", "next")))
    minutes = [cap for cap in MINUTES if 60 * cap <= info.max_horizon]
    if left_out := ", ".join(f"{cap:g}" for cap in MINUTES[len(minutes) :]):
        notes.append(f"the next occurrence within {left_out} min is left out: past max_horizon")
    if minutes and not trial.validation:
        notes.append("without the model's validation recordings, occurrences are scored by medians")
    chosen = choose_quantiles(trial, trial.select(actions), minutes, progress)
    quantiles = list(dict.fromkeys([*INTERVAL, *chosen.values()]))
    occurrences = OccurrenceTally(trial, trial.select(actions), minutes, quantiles)

    routine, courses = trial.routine(), [trial.course(each) for each in trial.recordings]
    whole = [each.duration for each in trial.train if each.ended]
    duration = np.median(whole) if whole else np.nan
    following, ends, remaining = [np.empty((0, 2))], [np.empty((0, 3))], [np.empty((0, 3))]
    for said in trial.model.countdowns(trial.footages(trial.recordings, progress), quantiles):
        course, now = courses[said.recording], (said.steps + 1) * info.step
        occurrences.add(trial.recordings[said.recording], course, now, said.onset)
        truth, blank = course.change(now), np.full(len(now), np.nan)
        left, usual = routine.expected(course.runs, now) if routine else (blank, blank)
        known = truth.actions != UNLABELLED
        right = trial.numbers[said.next] == truth.actions
        following.append(np.column_stack([right, usual == truth.actions])[known])
        ends.append(_errors(truth.times, said.change, left, info.max_horizon)[known])
        if course.actions[-1] == trial.end:
            true, own = course.edges[-1] - now, said.onset[..., len(info.actions) - 1]
            errors = _errors(true, own, (duration - now).clip(0), info.max_horizon)
            remaining.append(errors[course.actions[course.run_at(now)] != UNLABELLED])

    hits, end = np.concatenate(following), _time_scores(ends)
    if end is None:
        raise DataError("nothing to score: no labelled action is followed by another, or the end")
    top1, usual_top1 = hits.mean(0)
    return TimingScores(
        protocol="timing",
        **trial.header(notes),
        next=NextScores(examples=len(hits), model=top1, baseline=usual_top1 if routine else None),
        end=end,
        remaining=_time_scores(remaining),
        occurrence=occurrences.scores(chosen),
    )


def _errors(truth: Array, quantiles: Array, usual: Array, reach: float) -> Array:
    """[T, 3]: the model's error, the baseline's, and whether the interval holds."""
    low, median = np.minimum(quantiles[:, :2].T, reach)
    holds = (low - SLACK <= truth) & (truth <= quantiles[:, 2] + SLACK)
    return np.column_stack([np.abs(median - truth), np.abs(usual - truth), holds])


def _time_scores(parts: list[Array]) -> TimeScores | None:
    model, baseline, holds = np.concatenate(parts).T
    if not len(model):
        return None
    # NaN stands for a baseline that had nothing to learn from.
    usual = None if np.isnan(baseline).any() else baseline.mean()
    return TimeScores(
        examples=len(model), model=model.mean(), baseline=usual, coverage=holds.mean()
    )
