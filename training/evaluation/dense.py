"""The dense protocol of Abu Farha et al.: observe a share of a recording, label the next."""

import re
from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Literal, TypeAlias

import numpy as np

from foreact.core.dataset import UNLABELLED, Recording
from foreact.core.errors import DataError, InputError, quoted
from foreact.core.prediction import Span
from foreact.core.progress import Progress, silent
from foreact.training.evaluation.metrics import Accuracy, Array, Confusion
from foreact.training.evaluation.scores import Frozen, Scores, Table, percent
from foreact.training.evaluation.trial import Trial
from foreact.training.evaluation.viewer import Viewer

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
    if recognised and trial.model.info.input != "labels":
        raise InputError("recognised labels are for a label model, and this one takes features")

    def bounds(recording: Recording, a: float, b: float) -> tuple[int, int]:
        total, cut = len(recording.labels), int(a * len(recording.labels))
        return cut, cut + int(b * (total - cut)) if remainder else int((a + b) * total)

    cells = list(product(OBSERVED, PREDICTED))
    spans = [(*bounds(each, *cell), each.fps) for each in trial.recordings for cell in cells]
    trial.check_reach("dense", max((stop - cut) / fps for cut, stop, fps in spans))
    tallies = {cell: (Confusion(len(trial.names)), Confusion(len(trial.names))) for cell in cells}
    for done, recording in enumerate(trial.recordings, 1):
        truth, fps = trial.renumber(recording.labels), recording.fps
        viewers = _viewers(trial, recording, recognised)
        for a, b in cells:
            cut, stop = bounds(recording, a, b)
            if 0 < cut < stop:
                (viewer := viewers[a]).watch(cut)
                answer = viewer.ask(horizon=(stop - cut) / fps, output="timeline", balanced=True)
                guess = paint(trial, answer.timeline or [], stop - cut, fps)
                tallies[a, b][0].add(truth[cut:stop], guess)
                tallies[a, b][1].add(truth[cut:stop], np.full(stop - cut, viewer.repeat(answer)))
                if results is not None:
                    labels = np.concatenate([truth[:cut], guess])
                    _write(trial, labels, results / f"obs{a:g}-pred{b:g}", recording.name)
        progress("scoring", done, len(trial.recordings))

    if not all(model.true.any() for model, _ in tallies.values()):
        raise DataError("nothing to score: the recordings are too short, or not labelled")
    rows = tuple(
        DenseCell(
            observed=a, predicted=b, model=Accuracy.of(own).recall, repeat=Accuracy.of(same).recall
        )
        for (a, b), (own, same) in tallies.items()
    )
    observed = [a * recording.duration for recording in trial.recordings for a in OBSERVED]
    header = trial.header(trial.beyond_context(observed))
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
    return np.array([trial.index[span.action] for span in timeline])[spans]


def _viewers(
    trial: Trial, recording: Recording, recognised: Recognised | None
) -> dict[float, Viewer]:
    """For each observed share. The recording's own frames need to be watched only once."""
    if recognised is None:
        return dict.fromkeys(OBSERVED, Viewer(trial, trial.frames(recording), recording.fps))
    viewers = {}
    for share in OBSERVED:
        found, cut = recognised(recording, share), int(share * len(recording.labels))
        # Tools round the cut differently, so one frame too few is no fault.
        if len(found) < cut - 1:
            raise DataError(
                f"expected {cut} recognised labels for the first {share:.0%} of "
                f"{quoted(recording.name)}, got {len(found)}"
            )
        labels = np.append(found, UNLABELLED)[:cut]
        viewers[share] = Viewer(trial, trial.renumber(labels), recording.fps)
    return viewers


def _write(trial: Trial, labels: Array, folder: Path, name: str) -> None:
    """One file for each recording, with a word for each frame: the true past, then the future."""
    words = np.array([*("_".join(action.split()) for action in trial.names), "?"])
    folder.mkdir(parents=True, exist_ok=True)
    file = folder / re.sub(r"[/\\:]", "_", f"{name}.txt")
    file.write_text(f"### Frame level recognition: ###\n{' '.join(words[labels])}\n", "utf-8")
