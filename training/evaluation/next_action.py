"""The EPIC-KITCHENS protocol that Ke et al. report: name each action a second before it begins."""

from typing import Literal

import numpy as np

from foreact.core.display import Table
from foreact.core.errors import DataError
from foreact.core.progress import Progress, silent
from foreact.training.evaluation.metrics import Accuracy, Confusion
from foreact.training.evaluation.scores import Scores, percent
from foreact.training.evaluation.trial import Trial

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
    footages = trial.footages(trial.recordings, progress)
    for recording, footage in zip(trial.recordings, footages, strict=True):
        gap = int(np.ceil(GAP * recording.fps))
        segments = recording.segments[recording.segments[:, 2] >= 0]
        early += (segments[:, 0] <= gap).sum()
        firsts, _, actions = segments[segments[:, 0] > gap].T
        question = {"horizon": (gap + 1) / recording.fps, "output": "set", "threshold": 0}
        stops = (firsts - gap).tolist()
        answers = trial.model.answers(footage, [(stop, question) for stop in stops])
        for stop, truth, answer in zip(stops, trial.renumber(actions), answers, strict=True):
            chances = trial.chances(answer)
            top5 = truth < trial.known and (chances >= chances[truth]).sum() <= 5
            examples.append((truth, chances.argmax(), trial.repeat(footage, stop, answer), top5))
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
