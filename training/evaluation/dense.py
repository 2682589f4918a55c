"""The dense protocol of Abu Farha et al.: observe a share of a recording, label the next."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Literal, TypeAlias

import numpy as np

from foreact.core.dataset import UNLABELLED, Recording
from foreact.core.display import Table
from foreact.core.errors import DataError, InputError, quoted
from foreact.core.prediction import Span
from foreact.core.progress import Progress, silent
from foreact.training.evaluation.metrics import Accuracy, Array, Confusion, hold
from foreact.training.evaluation.outsider import Outsider
from foreact.training.evaluation.results import Results
from foreact.training.evaluation.scores import Frozen, Scores, percent
from foreact.training.evaluation.trial import Trial

OBSERVED = (0.2, 0.3)
PREDICTED = (0.1, 0.2, 0.3, 0.5)

Recognised: TypeAlias = Callable[[Recording, float], Array]
"""A recogniser's labels for an observed share of a recording, numbered like its own."""


class DenseCell(Frozen):
    observed: float
    predicted: float
    model: float
    """Recall, pooled over all frames of each action and averaged over the actions."""
    repeat: float


class DenseScores(Scores):
    protocol: Literal["dense", "dense-remainder"]
    mean: float
    repeat: float
    cells: tuple[DenseCell, ...]

    def tables(self) -> list[Table]:
        columns = [f"{100 * cell.observed:g}/{100 * cell.predicted:g}" for cell in self.cells]
        rows = {
            "model": percent([*(cell.model for cell in self.cells), self.mean]),
            "repeat": percent([*(cell.repeat for cell in self.cells), self.repeat]),
        }
        of = "the remainder" if self.protocol == "dense-remainder" else "the recording"
        title = f"Mean over classes, %, by share observed / share of {of} predicted"
        return [Table(title, [*columns, "mean"], rows)]


def score_dense(
    trial: Trial,
    *,
    recognised: Recognised | None = None,
    remainder: bool = False,
    results: Path | None = None,
    progress: Progress = silent,
) -> DenseScores:
    """With `remainder`, shares are predicted of what is left rather than of the whole.

    `results` is a folder to write every prediction to, in the MS-TCN result format.
    """
    if recognised and trial.info.input != "labels" and not _files(trial):
        raise InputError("recognised labels are for a label model, and this one takes features")

    if recognised and trial.info.parallel and not _files(trial):
        raise InputError("recognised labels are of one track, and this model observes several")

    def bounds(recording: Recording, a: float, b: float) -> tuple[int, int]:
        total, cut = len(recording.labels), int(a * len(recording.labels))
        return cut, cut + int(b * (total - cut)) if remainder else int((a + b) * total)

    cells = list(product(OBSERVED, PREDICTED))
    spans = [(*bounds(each, *cell), each.fps) for each in trial.recordings for cell in cells]
    trial.check_reach("dense", max((stop - cut) / fps for cut, stop, fps in spans))
    tallies = {cell: (Confusion(len(trial.names)), Confusion(len(trial.names))) for cell in cells}
    written = Results(results) if results else None
    for done, recording in enumerate(trial.recordings, 1):
        truth = trial.renumber(recording.labels)
        for a in OBSERVED:
            cut = bounds(recording, a, 0)[0]
            stops = {b: stop for b in PREDICTED if 0 < cut < (stop := bounds(recording, a, b)[1])}
            observed = _recognise(recording, a, recognised) if recognised else recording
            for b, guess, repeat in _predict(trial, observed, a, cut, stops):
                tallies[a, b][0].add(truth[cut : stops[b]], guess)
                tallies[a, b][1].add(truth[cut : stops[b]], np.full(len(guess), repeat))
                if written:
                    written.write(
                        (a, b), recording.name, np.append(truth[:cut], guess), trial.names
                    )
        progress("scoring", done, len(trial.recordings))

    if not all(model.true.any() for model, _ in tallies.values()):
        raise DataError("nothing to score: the recordings are too short, or not labelled")
    if written:
        written.write_vocabulary(trial.names)
    rows = tuple(
        DenseCell(
            observed=a, predicted=b, model=Accuracy.of(own).recall, repeat=Accuracy.of(same).recall
        )
        for (a, b), (own, same) in tallies.items()
    )
    seconds = [a * recording.duration for recording in trial.recordings for a in OBSERVED]
    header = trial.header(trial.beyond_context(seconds))
    if _files(trial):
        header["observation"] = "unknown input"
        header["notes"] += (f'"repeat" observes {"recognised" if recognised else "true"} labels',)
    return DenseScores(
        protocol="dense-remainder" if remainder else "dense",
        **header | ({"observation": "recognised labels"} if recognised else {}),
        mean=fmean(row.model for row in rows),
        repeat=fmean(row.repeat for row in rows),
        cells=rows,
    )


def paint(trial: Trial, timeline: Sequence[Span], frames: int, fps: float) -> Array:
    """The action that `timeline` has in the middle of each of the next `frames` frames."""
    spans = np.searchsorted([span.end for span in timeline], (np.arange(frames) + 0.5) / fps)
    if frames and spans[-1] == len(timeline):
        reach = timeline[-1].end if timeline else 0
        raise InputError(f"expected a timeline of {frames / fps:g} s, got one of {reach:g} s")
    return np.array([trial.number(span.action) for span in timeline])[spans]


def _predict(
    trial: Trial, recording: Recording, a: float, cut: int, stops: dict[float, int]
) -> Iterator[tuple[float, Array, int]]:
    """For each predicted share: every frame's action up to its stop, and what "repeat" says."""
    if files := _files(trial):
        labels = hold(trial.renumber(recording.labels), recording.labels >= 0)
        for b, stop in stops.items():
            yield b, files.read((a, b), recording.name, stop, trial.names)[cut:], labels[cut - 1]
        return
    footage, fps = trial.footage(recording), recording.fps
    question = {"output": "timeline", "balanced": True}
    questions = [(cut, {**question, "horizon": (stop - cut) / fps}) for stop in stops.values()]
    for b, answer in zip(stops, trial.model.answers(footage, questions), strict=True):
        guess = paint(trial, answer.timeline or [], stops[b] - cut, fps)
        yield b, guess, trial.repeat(footage, cut, answer)


def _files(trial: Trial) -> Results | None:
    method = trial.model.method if isinstance(trial.model, Outsider) else None
    return method if isinstance(method, Results) else None


def _recognise(recording: Recording, share: float, recognised: Recognised) -> Recording:
    found, cut = recognised(recording, share), int(share * len(recording.labels))
    # Tools round the cut differently, so one frame too few is no fault.
    if len(found) < cut - 1:
        raise DataError(
            f"expected {cut} recognised labels for the first {share:.0%} of "
            f"{quoted(recording.name)}, got {len(found)}"
        )
    return replace(recording, labels=np.append(found, UNLABELLED)[:cut], features=None)
