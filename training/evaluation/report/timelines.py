"""True against predicted timelines, for the best, the median and the worst recording."""

from statistics import median_low
from typing import NamedTuple

import numpy as np

from foreact.core.dataset import UNLABELLED, Recording
from foreact.core.readers.labels import runs
from foreact.training.evaluation.dense import OBSERVED, paint
from foreact.training.evaluation.metrics import Array
from foreact.training.evaluation.online import Breakdown, OnlineScores
from foreact.training.evaluation.outcomes import play
from foreact.training.evaluation.trial import Trial

# The first eight are Paul Tol's light scheme, which colour-blind readers can tell apart.
COLOURS = (
    *("#77aadd", "#ee8866", "#eedd88", "#44bb99", "#ffaabb", "#99ddff", "#bbcc33", "#aaaa00"),
    *("#cc99dd", "#cc6677", "#aaeecc", "#bb9966", "#8888ee", "#ffbb44", "#ee77cc", "#669999"),
    *("#ddccff", "#77dd66", "#ffddbb", "#33ccdd"),
)
GOLDEN_ANGLE = 137.5
ROWS = 3


class Bar(NamedTuple):
    action: str
    colour: str
    start: float
    end: float


class Timeline(NamedTuple):
    rank: str
    scores: Breakdown
    duration: float
    rows: dict[str, list[Bar]]
    legend: dict[str, str]


def showcase(trial: Trial, online: OnlineScores) -> list[Timeline]:
    # The extremes of all would be the shortest recordings, in which next to nothing happens.
    least = median_low(scores.examples for scores in online.by_recording)
    longer = (scores for scores in online.by_recording if scores.examples >= least)
    ranked = sorted(longer, key=lambda scores: scores.repeat - scores.model)
    ranks = {len(ranked) // 2: "Median", len(ranked) - 1: "Worst", 0: "Best"}
    recordings = {recording.name: recording for recording in trial.recordings}
    horizons = [row.horizon for row in online.horizons]
    shown = [
        horizons[place] for place in np.linspace(0, len(horizons) - 1, ROWS + 1)[1:].astype(int)
    ]
    timelines = []
    colours: dict[str, str] = {}
    for place, rank in sorted(ranks.items()):
        recording = recordings[ranked[place].name]
        rows = _rows(trial, recording, sorted(set(shown)))
        legend = _legend(trial, list(rows.values()), colours)
        bars = {
            title: _bars(trial, labels, recording.fps, legend) for title, labels in rows.items()
        }
        timelines.append(Timeline(rank, ranked[place], recording.duration, bars, legend))
    return timelines


def _rows(trial: Trial, recording: Recording, horizons: list[float]) -> dict[str, Array]:
    """For each row of the picture, the action that it gives each frame."""
    info, fps, total = trial.model.info, recording.fps, len(recording.labels)
    rows = {"true": trial.renumber(recording.labels)}
    guesses = play(trial, [recording], horizons)[0].guess
    for column, horizon in enumerate(horizons):
        steps = np.floor((np.arange(total) / fps - horizon) / info.step).astype(np.intp)
        said = guesses[np.clip(steps, 0, len(guesses) - 1), column]
        rows[f"said {horizon:g} s before"] = np.where(steps >= 0, said, UNLABELLED)
    cut = max(int(OBSERVED[-1] * total), 1)
    if frames := min(total - cut, int(info.max_horizon * fps - 1e-6)):
        [answer] = trial.model.answers(
            trial.footage(recording), [(cut, {"horizon": frames / fps, "output": "timeline"})]
        )
        future = paint(trial, answer.timeline or [], frames, fps)
        rows[f"timeline at {cut / fps:.0f} s"] = np.append(np.full(cut, UNLABELLED), future)
    return {title: labels for title, labels in rows.items() if (labels >= 0).any()}


def _legend(trial: Trial, rows: list[Array], colours: dict[str, str]) -> dict[str, str]:
    """The actions in `rows`. One that is new to the report is given the next of its `colours`."""
    names = [trial.names[action] for labels in rows for action in runs(labels)[:, 2].tolist()]
    return {name: colours.setdefault(name, _colour(len(colours))) for name in names}


def _colour(number: int) -> str:
    if number < len(COLOURS):
        return COLOURS[number]
    return f"hsl({number * GOLDEN_ANGLE % 360:g} 55% {(62, 82)[number % 2]}%)"


def _bars(trial: Trial, labels: Array, fps: float, legend: dict[str, str]) -> list[Bar]:
    return [
        Bar(trial.names[action], legend[trial.names[action]], first / fps, stop / fps)
        for first, stop, action in runs(labels).tolist()
    ]
