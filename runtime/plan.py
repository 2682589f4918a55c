"""A question, worked out once for all the streams that ask it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from foreact.core.errors import InputError
from foreact.core.info import Signature
from foreact.core.manifest import Manifest
from foreact.core.question import Question
from foreact.core.rows import Floats
from foreact.runtime.alerts import Watches
from foreact.runtime.curves import Members, Times

DEFAULT_TOP_K = 5
MAX_TIMELINE_STEPS = 20_000
MAX_ITEMS = 50_000
ITEMS_A_ROUND = 4096
ITEM_COST = 500
"""One item of an answer takes about as long to make and send as so many numbers in a graph."""

Item = TypeVar("Item")


@dataclass(frozen=True, slots=True, eq=False)
class Part:
    """As much of a question as one call of the `answer` graph should take."""

    streams: int
    """How many streams can share such a call."""
    horizons: tuple[float, ...] = ()
    times: tuple[tuple[float, ...], ...] = ()
    """For each horizon, the times within it at which to read off the action."""
    knots: int = 0
    """Of a whole forecast, how many of the first knots. Any more would do as well."""


class Plan:
    """`budget` is how many numbers one call should hold."""

    def __init__(self, manifest: Manifest, question: Question, budget: int) -> None:
        self.manifest, self.question = manifest, question
        self.outputs = outputs = frozenset(question.outputs)
        self.horizons = question.horizons or (manifest.max_horizon,)
        self.horizon = max(self.horizons)
        """The furthest, which all outputs but `at` take."""
        self.furthest = self.horizons.index(self.horizon)
        self.quantiles = np.array(question.quantiles)
        self.weights = _weights(manifest, question)
        """What `exclude` and `balanced` multiply each action's probability by."""
        self.top_k = question.top_k or DEFAULT_TOP_K
        self.threshold = question.threshold
        if self.threshold is None:
            self.threshold = 0 if question.top_k else manifest.calibration.set_threshold

        cells = _cells(manifest, self.horizon) if "timeline" in outputs else 0
        self.edges = np.append(np.arange(cells) * manifest.step, self.horizon)
        """The seconds at which the cells of a timeline begin and end."""
        self.widths = np.diff(self.edges)
        middles = (self.edges[:-1] + self.widths / 2).tolist()

        groups = question.groups or {}
        actions = [name for name in dict.fromkeys(question.actions) if name in manifest.index]
        self.asked = [*actions, *groups]
        """The names that `when` answers for, after the likeliest if `ranks`."""
        self.ranks = not self.asked or (not question.actions and question.top_k is not None)
        members = [*([name] for name in actions), *groups.values()]
        self.members = Members(manifest.positions(names) for names in members)
        self.watches = Watches(manifest, manifest.calibration, question.watch or (), groups)

        width = len(manifest.all_actions)
        top = min(self.top_k, width)
        self.moments = _rounds(len(self.horizons) if "at" in outputs else 0, top)
        """The horizons of `at` that each round decodes, so that other streams get turns between."""
        timed = len(self.asked) + top * self.ranks if "when" in outputs else 0
        self.countdowns = _rounds(timed, len(self.quantiles))
        """Likewise, the entries of `when`."""
        self.rounds = max(len(self.moments), len(self.countdowns), 1)
        numbers = ITEM_COST * _items(manifest, question) + width * len(self.horizons)
        if not manifest.knots:
            self.parts = self._cut(middles, budget)
        else:
            self.knots = np.array(manifest.knots)
            knots = Times(self.knots, max(self.horizon, self.watches.horizon)).after.item() + 1
            self.parts = (Part(max(budget // manifest.answer_numbers, 1), knots=knots),)
            self.times = Times(self.knots, self.horizons)
            self.reach = Times(self.knots, [self.horizon])
            self.cells = [Times(self.knots, times) for times in chunks(middles, budget // width)]
            members_read = self.members.size + self.watches.members.size
            numbers += 2 * width * cells + 10 * len(self.knots) * members_read
        self.streams = max(budget // numbers, 1) if len(self.parts) == self.rounds == 1 else 1
        """How many streams are decoded together."""
        self.cost = 1 / self.parts[0].streams + numbers / budget
        """Roughly the share of a full call that a round takes for one stream."""

    def _cut(self, middles: Sequence[float], budget: int) -> tuple[Part, ...]:
        """The parts for a model that answers given times: the horizons, then a timeline's cells."""
        cost, state = self.manifest.footprint, self.manifest.answer_numbers

        def part(horizons: Sequence[float], times: Sequence[Sequence[float]]) -> Part:
            size = state + len(horizons) * (cost.horizon + len(times[0]) * cost.time)
            return Part(max(budget // size, 1), tuple(horizons), tuple(map(tuple, times)))

        # Each part repeats the work on the state and the horizon, so it must be worth as much.
        most_horizons = max(budget, state) // (cost.horizon + cost.time)
        most_cells = max(budget, state + cost.horizon) // cost.time
        horizons = self.horizons if self.outputs != {"timeline"} else ()
        return (
            *(part(some, [[each] for each in some]) for some in chunks(horizons, most_horizons)),
            *(part([self.horizon], [times]) for times in chunks(middles, most_cells)),
        )


def check_size(model: Signature, question: Question) -> None:
    """For a server: refuse a question whose answer would be huge, before any work is done on it."""
    horizon = max(question.horizons, default=model.max_horizon)
    longest = MAX_TIMELINE_STEPS * model.step
    if "timeline" in question.outputs and longest < horizon <= model.max_horizon:
        raise InputError(
            f"horizon: expected a timeline of at most {longest:g} s, got {horizon:g}; "
            "ask for output 'at' or 'set'"
        )
    if (items := _items(model, question)) > MAX_ITEMS:
        raise InputError(
            f"expected horizons times top_k, and actions times quantiles, of at most {MAX_ITEMS}, "
            f"got {items}"
        )


def _items(model: Signature, question: Question) -> int:
    """About how many guesses and times an answer holds."""
    top = min(question.top_k or DEFAULT_TOP_K, len(model.all_actions))
    timed = (len(set(question.actions)) or top) + len(question.groups or ())
    counts = {
        "at": len(question.horizons or [0]) * top,
        "set": len(model.all_actions) if question.threshold == 0 else top,
        "when": timed * len(question.quantiles),
    }
    return sum(counts.get(output, top) for output in set(question.outputs))


def _cells(model: Signature, horizon: float) -> int:
    return max(math.ceil(horizon / model.step - 1e-6), 1)


def _rounds(count: int, items_each: int) -> list[slice]:
    most = max(ITEMS_A_ROUND // items_each, 1)
    return [slice(begin, begin + most) for begin in range(0, count, most)]


def chunks(values: Sequence[Item], most: int) -> list[Sequence[Item]]:
    """Of at most so many values each, but of at least one."""
    most = max(most, 1)
    return [values[begin : begin + most] for begin in range(0, len(values), most)]


def _weights(manifest: Manifest, question: Question) -> Floats | None:
    if not question.balanced and not question.exclude:
        return None
    weights = np.ones(len(manifest.all_actions), np.float32)
    if question.balanced:
        weights[: len(manifest.balance)] = manifest.balance
    weights[[manifest.index[name] for name in question.exclude if name in manifest.index]] = 0
    return weights
