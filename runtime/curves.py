"""A whole forecast, as curves over time that are straight between knots, and how to read them.

Shapes: B streams (or steps of a recording), K knots, H times, Q chances, N curves, G groups.
Nothing here multiplies matrices, which would wake the threads of numpy's BLAS.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from foreact.core.rows import Floats

Indices = NDArray[np.intp]
Seconds = NDArray[np.float64]


class Times:
    """Where `seconds` lie among `knots`. A time past the last knot is taken as that knot."""

    def __init__(self, knots: ArrayLike, seconds: ArrayLike) -> None:
        knots = np.asarray(knots)
        place = np.interp(np.asarray(seconds), knots, np.arange(len(knots)))
        self.before: Indices = np.minimum(place.astype(np.intp), len(knots) - 2)
        self.after: Indices = self.before + 1
        self.share: Floats = (place - self.before).astype(np.float32)

    def read(self, curves: Floats) -> Floats:
        """Every one of `curves` [B, K, N] at every time: [B, H, N]."""
        early, late = curves.take(self.before, 1), curves.take(self.after, 1)
        return between(early, late, self.share[:, None])

    def read_each(self, curves: Floats) -> Floats:
        """Each of `curves` [B, K, N] at its own times [H, N]: [B, H, N]."""
        each = np.arange(curves.shape[2])
        return between(curves[:, self.before, each], curves[:, self.after, each], self.share)


def time_of(knots: ArrayLike, curves: Floats, chances: ArrayLike) -> Seconds:
    """When rising `curves` [B, K, N] first reach `chances`, [Q] or [B, Q, N]. The result is
    [B, Q, N], and infinite where they never do."""
    knots, chances = np.asarray(knots), np.asarray(chances, np.float64)
    if chances.ndim == 1:
        chances = chances[None, :, None]
    streams, count, width = curves.shape
    rows = np.ascontiguousarray(curves.transpose(0, 2, 1), np.float64)
    after = (rows[:, None] >= chances[..., None]).argmax(-1)
    before = np.maximum(after - 1, 0)
    firsts = np.arange(0, rows.size, count).reshape(streams, 1, width)
    low, high = rows.take(firsts + before), rows.take(firsts + after)
    share = (chances - low) / np.maximum(high - low, 1e-30)
    early = knots.take(before)
    return np.where(high >= chances, early + share * (knots.take(after) - early), np.inf)


class Members:
    """Groups of actions, by their positions. None is empty."""

    def __init__(self, groups: Iterable[Iterable[int]]) -> None:
        sets = [sorted(set(group)) for group in groups]
        members = np.array([action for group in sets for action in group], np.intp)
        self.size = len(members)
        self.alone = len(sets) == len(members)
        """Whether every group has one action."""
        self.actions, self._members = np.unique(members, return_inverse=True)
        """Every action that is in a group, once."""
        self._firsts = np.cumsum([0, *map(len, sets)])[:-1]

    def join(self, ufunc: np.ufunc, values: NDArray[Any]) -> NDArray[Any]:
        """One value for each group, from `values` [..., M] for each of `actions`."""
        values = values.take(self._members, -1)
        return values if self.alone else ufunc.reduceat(values, self._firsts, axis=-1)


class Curves:
    """The tensors that `model.deployed` describes for a model with knots."""

    def __init__(self, knots: Sequence[float] | Seconds, tensors: Mapping[str, Floats]) -> None:
        self.knots: Seconds = np.asarray(knots, np.float64)
        self.current = tensors["current"]
        self.at = tensors["at"]
        self.onset = tensors["onset"]
        self.change = tensors["change"]
        self.next = tensors["next"]

    def weighed(self, weights: Floats) -> Self:
        """With each action's odds multiplied. `at` stays, since it is weighed once it is read."""
        changed = {"onset": weigh_odds(self.onset, weights), "next": weigh(self.next, weights)}
        return type(self)(self.knots, vars(self) | changed)

    def groups(self, members: Members) -> Floats:
        """For each group, the chance that one of its actions has begun by each knot: [B, K, G].

        Only one action can come next, so those parts of their curves add up. The rest of each curve
        is taken as independent. The result never falls, and lies between the largest and the sum.
        """
        onset = self.onset.take(members.actions, 2)
        if members.alone:
            return members.join(np.add, onset)
        chosen = members.actions < self.next.shape[1]
        follows = self.next.take(members.actions, 1, mode="clip") * chosen
        first = np.minimum(onset, follows[:, None] * self.change[..., None])
        not_later = members.join(np.multiply, (1 - onset) / np.maximum(1 - first, 1e-7))
        not_first = np.maximum(1 - members.join(np.add, first), 0)
        begun: Floats = np.clip(1 - not_first * not_later, 0, 1)
        return begun

    def under_way(self, members: Members) -> NDArray[np.bool_]:
        """For each group, whether it holds the recognised action, or a parallel one that is more
        likely than not under way: [B, G]."""
        recognised = self.current[:, : self.next.shape[1]].argmax(1)
        likely = self.current.take(members.actions, 1) > 0.5
        return members.join(np.logical_or, likely | (members.actions == recognised[:, None]))


def weigh(chances: Floats, weights: Floats) -> Floats:
    """A distribution [..., C] times `weights`, renormalised."""
    # The floor leaves something to renormalise where the excluded actions were certain.
    weighed = np.maximum(chances, 1e-30) * weights[: chances.shape[-1]]
    weighed /= weighed.sum(-1, keepdims=True)
    return weighed


def weigh_odds(chances: Floats, weights: Floats) -> Floats:
    """Separate chances [..., N] with their odds times `weights`. It keeps a rising curve rising."""
    odds = chances * weights[: chances.shape[-1]]
    odds /= np.maximum(odds + (1 - chances), 1e-30)
    return odds


def between(early: Floats, late: Floats, share: Floats) -> Floats:
    """So far along the straight line from `early` to `late`, which it overwrites."""
    late -= early
    late *= share
    late += early
    return late
