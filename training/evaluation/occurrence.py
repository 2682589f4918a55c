"""The measure of Rivoir et al. (MICCAI 2020): the minutes until an action next occurs, capped."""

from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np

from foreact.core.dataset import Recording
from foreact.core.display import Table
from foreact.core.progress import Progress
from foreact.training.evaluation.course import SLACK, Course
from foreact.training.evaluation.metrics import Array
from foreact.training.evaluation.scores import Frozen
from foreact.training.evaluation.trial import Trial

MINUTES = (2.0, 3.0, 5.0)
CANDIDATES = (0.5, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.6, 0.7)
"""The quantiles to choose from. The first wins a tie."""
LISTED_ACTIONS = 12
"""A table has a row for each action only if there are no more."""


class Errors(Frozen):
    """Mean absolute errors in minutes."""

    wmae: float
    """The mean of the other two."""
    in_mae: float
    """Where the action is not under way, and begins within the cap."""
    out_mae: float
    """Where it does not begin within the cap."""

    @classmethod
    def of(cls, errors: Array) -> "Errors":
        return cls(wmae=errors.mean(), in_mae=errors[0], out_mae=errors[1])


class Occurrence(Frozen):
    """One track at one cap, averaged over the actions that have both cases."""

    track: str
    minutes: float
    quantile: float
    model: Errors
    baseline: Errors
    """Of always saying the cap."""
    by_action: dict[str, Errors]


class OccurrenceTally:
    def __init__(
        self, trial: Trial, actions: Array, minutes: Sequence[float], quantiles: Sequence[float]
    ) -> None:
        self._trial, self._actions = trial, actions
        self._minutes, self._quantiles = minutes, quantiles
        # Each cap's two cases. The last quantile is the baseline.
        self._sums = np.zeros((len(minutes), 2, len(quantiles) + 1, len(actions)))
        self._counts = np.zeros((len(minutes), 2, 1, len(actions)))
        columns = np.array([trial.info.index.get(trial.all_names[each], -1) for each in actions])
        self._named, self._columns = columns >= 0, columns[columns >= 0]

    def add(self, recording: Recording, course: Course, now: Array, onset: Array) -> None:
        """`onset` is as in `Countdowns`."""
        said = np.full((len(now), *self._sums.shape[2:]), np.inf, np.float32)
        said[:, :-1, self._named] = onset[..., self._columns]
        waits = course.waits(now[:, None], self._actions).astype(np.float32)
        idle = ~self._trial.under_way(recording, now)[:, self._actions]
        labelled = course.labelled_for(now)[:, None]
        for sums, counts, minutes in zip(self._sums, self._counts, self._minutes, strict=True):
            truth = np.minimum(waits, cap := 60 * minutes)
            known = idle & (labelled >= truth - 1e-3) & (labelled > SLACK)
            cases = np.stack([known & (truth < cap), known & (truth == cap)]).astype(np.float32)
            errors = np.abs(np.minimum(said, cap) - truth[:, None])
            sums += np.einsum("ktc,tqc->kqc", cases, errors) / 60
            counts += cases.sum(1)[:, None]

    def errors(self) -> dict[tuple[str, float], tuple[Array, Array]]:
        """For each track and cap: the N actions with both cases, and errors [2, Q + 1, N]."""
        found = {}
        for (track, own), cap in product(self._trial.tracks.items(), range(len(self._minutes))):
            scored = np.isin(self._actions, own) & self._counts[cap].all((0, 1))
            if scored.any():
                means = self._sums[cap][..., scored] / self._counts[cap][..., scored]
                found[track, self._minutes[cap]] = self._actions[scored], means
        return found

    def scores(self, chosen: Mapping[tuple[str, float], float]) -> tuple[Occurrence, ...]:
        scores = []
        for (track, minutes), (actions, errors) in self.errors().items():
            quantile = chosen.get((track, minutes), CANDIDATES[0])
            own = errors[:, self._quantiles.index(quantile)]
            names = (self._trial.all_names[action] for action in actions)
            scores.append(
                Occurrence(
                    track=track,
                    minutes=minutes,
                    quantile=quantile,
                    model=Errors.of(own.mean(1)),
                    baseline=Errors.of(errors[:, -1].mean(1)),
                    by_action=dict(zip(names, map(Errors.of, own.T), strict=True)),
                )
            )
        return tuple(scores)


def choose_quantiles(
    trial: Trial, actions: Array, minutes: Sequence[float], progress: Progress
) -> dict[tuple[str, float], float]:
    """For each track and cap, the one with the lowest wMAE on the model's validation recordings."""
    recordings = trial.validation if minutes else []
    courses = [trial.course(recording) for recording in recordings]
    tally = OccurrenceTally(trial, actions, minutes, CANDIDATES)
    for said in trial.model.countdowns(trial.footages(recordings, progress), CANDIDATES):
        now = (said.steps + 1) * trial.info.step
        tally.add(recordings[said.recording], courses[said.recording], now, said.onset)
    return {
        key: CANDIDATES[errors[:, :-1].mean((0, 2)).argmin()]
        for key, (_, errors) in tally.errors().items()
    }


def occurrence_tables(scores: Sequence[Occurrence]) -> list[Table]:
    def figures(errors: Sequence[Errors | None]) -> list[float | None]:
        return [getattr(each, field, None) for field in Errors.model_fields for each in errors]

    tables = []
    for track in dict.fromkeys(each.track for each in scores):
        own = [each for each in scores if each.track == track]
        rows: dict[str, Sequence[float | None]] = {
            "model": figures([each.model for each in own]),
            "its quantile": [each.quantile for each in own] * 3,
            "never soon": figures([each.baseline for each in own]),
        }
        names = dict.fromkeys(name for each in own for name in each.by_action)
        for name in names if len(names) <= LISTED_ACTIONS else ():
            rows[f"- {name}"] = figures([each.by_action.get(name) for each in own])
        columns = [
            f"{error} {each.minutes:g}" for error in ("wMAE", "inMAE", "outMAE") for each in own
        ]
        where = "the main track" if track == "main" else "the other tracks"
        title = f"Error in the minutes until each action of {where} next occurs, by cap in minutes"
        tables.append(Table(title, columns, rows, digits=2))
    return tables
