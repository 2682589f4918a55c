"""A question, worked out once for all the streams that ask it."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from foreact.core.manifest import Manifest
from foreact.core.question import Question
from foreact.core.rows import Floats


class Part(NamedTuple):
    """As much of a question as one call of the `answer` graph should take."""

    horizons: tuple[float, ...]
    times: tuple[tuple[float, ...], ...]
    """For each horizon, the times within it at which to read off the action."""
    streams: int
    """How many streams can share such a call."""


class Plan(NamedTuple):
    question: Question
    parts: tuple[Part, ...]
    edges: NDArray[np.float64]
    """For a timeline, the seconds at which its cells begin and end."""
    weights: Floats | None
    """What `exclude` and `balanced` multiply each action's probability by."""


def make_plan(manifest: Manifest, question: Question, budget: int) -> Plan:
    """Cut `question` into parts that each hold about `budget` numbers at a time."""
    cost = manifest.footprint
    state = cost.stream + sum(ring.answer_rows * ring.width for ring in manifest.rings)

    def part(horizons: tuple[float, ...], times: tuple[tuple[float, ...], ...]) -> Part:
        size = state + len(horizons) * (cost.horizon + len(times[0]) * cost.time)
        return Part(horizons, times, max(budget // size, 1))

    edges = np.empty(0)
    if "timeline" in question.outputs:
        horizon = question.horizons[0]
        cells = max(math.ceil(horizon / manifest.step - 1e-6), 1)
        edges = np.append(np.arange(cells) * manifest.step, horizon)
        middles = tuple(((edges[:-1] + edges[1:]) / 2).tolist())
        # Each part repeats the work on the state and the horizon, so it must be worth as much.
        most = max(max(budget, state + cost.horizon) // cost.time, 1)
        parts = [part((horizon,), (times,)) for times in _chunks(middles, most)]
    else:
        most = max(max(budget, state) // (cost.horizon + cost.time), 1)
        parts = [
            part(horizons, tuple((horizon,) for horizon in horizons))
            for horizons in _chunks(question.horizons, most)
        ]
    return Plan(question, tuple(parts), edges, _weights(manifest, question))


def _chunks(values: tuple[float, ...], most: int) -> list[tuple[float, ...]]:
    return [values[begin : begin + most] for begin in range(0, len(values), most)]


def _weights(manifest: Manifest, question: Question) -> Floats | None:
    if not question.balanced and not question.exclude:
        return None
    weights = np.ones(len(manifest.actions), np.float32)
    if question.balanced:
        weights[:] = manifest.balance
    weights[[manifest.index[name] for name in question.exclude if name in manifest.index]] = 0
    return weights
