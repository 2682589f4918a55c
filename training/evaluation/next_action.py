"""The EPIC-KITCHENS protocol that Ke et al. report: name each action a second before it begins."""

from typing import Literal

import numpy as np

from foreact.core.errors import DataError
from foreact.core.progress import Progress, silent
from foreact.training.evaluation.metrics import Accuracy, Confusion
from foreact.training.evaluation.scores import Scores, Table, percent
from foreact.training.evaluation.trial import Trial
from foreact.training.evaluation.viewer import Viewer

GAP = 1.0


class NextActionScores(Scores):
    protocol: Literal["next-action"]
    examples: int
    accuracy: Accuracy
    top5: float
    repeat: Accuracy

    def tables(self) -> list[Table]:
        own, same = self.accuracy, self.repeat
        rows = {
            "model": percent([own.top1, self.top5, own.precision, own.recall]),
            "repeat": percent([same.top1, None, same.precision, same.recall]),
        }
        columns = ["top-1", "top-5", "class precision", "class recall"]
        return [Table(f"Each action, {GAP:g} s before it begins, %", columns, rows)]


def score_next_action(trial: Trial, *, progress: Progress = silent) -> NextActionScores:
    """Actions are ranked by their chance of beginning by the segment's first frame."""
    examples, early = [], 0
    for done, recording in enumerate(trial.recordings, 1):
        viewer = Viewer(trial, trial.frames(recording), recording.fps)
        gap = int(np.ceil(GAP * recording.fps))
        for first, _, action in recording.segments[recording.segments[:, 2] >= 0].tolist():
            if first <= gap:
                early += 1
                continue
            viewer.watch(first - gap)
            chances, repeat = viewer.onsets((gap + 1) / recording.fps)
            truth = trial.renumber(action)
            top5 = truth < trial.known and (chances >= chances[truth]).sum() <= 5
            examples.append((truth, chances.argmax(), repeat, top5))
        progress("scoring", done, len(trial.recordings))
    if not examples:
        raise DataError(f"nothing to score: no segment begins more than {GAP:g} s into a recording")

    truths, guesses, repeats, in_top5 = np.array(examples).T
    notes = [f"{early} segments begin before anything can be observed, and are left out"]
    return NextActionScores(
        protocol="next-action",
        **trial.header(notes if early else ()),
        examples=len(examples),
        accuracy=Accuracy.of(Confusion(len(trial.names)).add(truths, guesses)),
        top5=in_top5.mean(),
        repeat=Accuracy.of(Confusion(len(trial.names)).add(truths, repeats)),
    )
