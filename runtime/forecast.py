"""A batch of forecasts as a question reads them, in either form that `model.deployed` describes.

Shapes: B streams, H horizons, C actions, P parallel ones. `exclude` and `balanced` are applied.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np

from foreact.core.rows import Floats
from foreact.runtime.curves import (
    Curves,
    Indices,
    Seconds,
    Times,
    between,
    time_of,
    weigh,
    weigh_odds,
)
from foreact.runtime.plan import Plan

Tensors: TypeAlias = Mapping[str, Floats]
"""What the `answer` graph gave for a batch, by name."""


class Forecast(ABC):
    curves: Curves | None = None
    """The whole forecast, from a model that gives one."""

    def __init__(self, plan: Plan, tensors: Tensors) -> None:
        self.plan = plan
        self.current = tensors["current"]
        """[B, C + P]: under way now."""
        self.familiar = tensors.get("familiar")
        """[B]"""
        self._at: Floats | None = None

    @staticmethod
    def of(plan: Plan, parts: Sequence[Tensors]) -> "Forecast":
        """From the tensors of each of the plan's parts."""
        return WholeForecast(plan, parts[0]) if plan.manifest.knots else TimedForecast(plan, parts)

    @property
    def at(self) -> Floats:
        """[B, H, C]: the action at each horizon."""
        if self._at is None:
            self._at = self._weighed(self._read_at())
        return self._at

    @property
    @abstractmethod
    def begins(self) -> Floats:
        """[B, H, C + P]: the chance that an action begins within each horizon."""

    @property
    @abstractmethod
    def start(self) -> Floats | Seconds:
        """[B, H, C + P]: if it does, the median seconds until then."""

    def begins_by_furthest(self) -> Floats:
        return self.begins[:, self.plan.furthest]

    def start_of(self, streams: Indices, actions: Indices, chances: Floats) -> Floats | Seconds:
        """`start` at the furthest horizon, for some actions only, which have these `chances`."""
        return np.asarray(self.start[streams, self.plan.furthest, actions])

    @abstractmethod
    def cells(self) -> tuple[Indices, Floats]:
        """For each cell of the timeline, the likeliest action and its chance: [B, cells] twice."""

    @abstractmethod
    def _read_at(self) -> Floats: ...

    def _weighed(self, at: Floats) -> Floats:
        return at if self.plan.weights is None else weigh(at, self.plan.weights)


class WholeForecast(Forecast):
    """Curves over all times, from which any question is read."""

    curves: Curves
    timed: tuple[list[list[str]], Floats] | None = None
    """The N names that `when` answers for in each stream, and their curves [B, K, N]."""

    def __init__(self, plan: Plan, tensors: Tensors) -> None:
        super().__init__(plan, tensors)
        self.unweighed = Curves(plan.knots, tensors)
        weights = plan.weights
        self.curves = self.unweighed if weights is None else self.unweighed.weighed(weights)

    def _read_at(self) -> Floats:
        return self.plan.times.read(self.curves.at)

    @property
    def begins(self) -> Floats:
        return self.plan.times.read(self.curves.onset)

    @property
    def start(self) -> Seconds:
        return time_of(self.plan.knots, self.curves.onset, self.begins / 2)

    def begins_by_furthest(self) -> Floats:
        return self.plan.reach.read(self.curves.onset)[:, 0]

    def start_of(self, streams: Indices, actions: Indices, chances: Floats) -> Seconds:
        onsets = self.curves.onset[streams, :, actions, None]
        return time_of(self.plan.knots, onsets, chances[:, None, None] / 2)[:, 0, 0]

    def cells(self) -> tuple[Indices, Floats]:
        found = [self._cells(times) for times in self.plan.cells]
        if len(found) == 1:
            return found[0]
        return np.hstack([best for best, _ in found]), np.hstack([chance for _, chance in found])

    def _cells(self, times: Times) -> tuple[Indices, Floats]:
        first, weights = times.before[0], self.plan.weights
        at = self.curves.at[:, first : times.after[-1] + 1]
        if weights is not None:
            at = np.maximum(at, 1e-30) * weights[: at.shape[2]]
        rows, width = at.reshape(-1, at.shape[2]), at.shape[2]
        before = np.arange(0, len(rows), at.shape[1])[:, None] + (times.before - first)
        # An action that leads at two knots leads between them, so few cells need all actions read.
        leaders = rows.argmax(1)
        best = leaders.take(before)
        if len((contested := (best != leaders[1:].take(before)).nonzero())[0]):
            early, share = before[contested], times.share.take(contested[1])[:, None]
            best[contested] = between(rows.take(early, 0), rows.take(early + 1, 0), share).argmax(1)
        places = before * width + best
        chance = between(rows.take(places), rows.take(places + width), times.share)
        if weights is not None:
            totals = rows.sum(1)
            chance /= between(totals.take(before), totals.take(before + 1), times.share)
        return best, chance


class TimedForecast(Forecast):
    """Answers for the very times that were asked: the horizons first, then a timeline's cells."""

    def __init__(self, plan: Plan, parts: Sequence[Tensors]) -> None:
        super().__init__(plan, parts[0])
        self._parts = parts

    def _read_at(self) -> Floats:
        return self._joined("at")[:, : len(self.plan.horizons)]

    @property
    def begins(self) -> Floats:
        begins, weights = self._joined("begins")[:, : len(self.plan.horizons)], self.plan.weights
        return begins if weights is None else weigh_odds(begins, weights)

    @property
    def start(self) -> Floats:
        return self._joined("start")[:, : len(self.plan.horizons)]

    def cells(self) -> tuple[Indices, Floats]:
        at = self._weighed(self._joined("at")[:, -len(self.plan.widths) :])
        best = at.argmax(2)
        return best, pick(at, best[..., None])[..., 0]

    def _joined(self, name: str) -> Floats:
        tensors = [part[name] for part in self._parts]
        rows = [each.reshape(len(each), -1, each.shape[-1]) for each in tensors]
        return rows[0] if len(rows) == 1 else np.concatenate(rows, 1)


def pick(values: Floats, places: Indices) -> Floats:
    """`numpy.take_along_axis` on the last axis, at a fraction of its cost."""
    firsts = np.arange(0, values.size, values.shape[-1]).reshape(*values.shape[:-1], 1)
    return values.take(places + firsts)
