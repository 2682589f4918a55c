"""Labelled recordings: the one type in which every data format meets."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from foreact.core.info import Backbone, Statistic
from foreact.core.rows import Rows

UNLABELLED = -1
HASHED_NUMBERS = 1 << 22


class Pooled(NamedTuple):
    """How a client pooled its frames into steps before they were recorded."""

    statistics: tuple[Statistic, ...]
    fps: float
    """The rate of the frames that were pooled."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Recording:
    """One performance, frame by frame. Actions are positions in its dataset's `actions`."""

    name: str
    subject: str
    """Recordings of one subject stay on one side of every cut."""
    fps: float
    labels: NDArray[np.int32]
    """The action of each frame [T], or `UNLABELLED`."""
    segments: NDArray[np.int64]
    """[N, 3] of first frame, stop frame and action, by first frame, as labelled: they may
    overlap, and filled gaps are not among them."""
    features: Callable[[], Rows] | None = None
    """Opens the frames [T, D], memory-mapped where the file allows. A missing frame is NaN."""
    ended: bool = True
    """Whether the activity is over at the last frame, rather than cut off."""
    parallel: NDArray[np.int64] = field(default_factory=lambda: np.empty((0, 3), np.int64))
    """The segments of the other tracks, like `segments`, numbered as the dataset's `parallel`."""
    widths: tuple[int, int] = (0, 0)
    """How many `actions` and `parallel` ones its dataset has, if it has other tracks."""
    pooled: Pooled | None = None
    """If set, each row of `features` is a whole step, and `fps` is the rate of the steps."""

    @property
    def duration(self) -> float:
        return len(self.labels) / self.fps

    def frames(self) -> Rows:
        """What a model observes: the features or, without them, the labels.

        With other tracks the labels are rows: one-hot for the action (all 0 where it is
        unlabelled), and then a flag for each parallel action.
        """
        if self.features is not None:
            return self.features()
        actions, parallel = self.widths
        if not parallel:
            return self.labels
        rows = np.zeros((len(self.labels), actions + parallel), np.uint8)
        labelled = np.flatnonzero(self.labels != UNLABELLED)
        rows[labelled, self.labels[labelled]] = 1
        for first, stop, action in self.parallel.tolist():
            rows[first:stop, actions + action] = 1
        return rows

    @cached_property
    def fingerprint(self) -> str:
        """Its name and label times, however the dataset numbers its actions. See `identity`."""
        changes = np.flatnonzero(np.diff(self.labels)).tolist()
        identity = f"{self.name}\n{len(self.labels)}\n{changes}"
        return hashlib.sha256(identity.encode()).hexdigest()[:12]

    @cached_property
    def digest(self) -> str:
        """Changes with any label time or feature, but not with a name or an action's number."""
        changes = np.flatnonzero(np.diff(self.labels, append=UNLABELLED - 1))
        times = changes, self.labels[changes] < 0, self.segments[:, :2], self.parallel[:, :2]
        digest = hashlib.sha256(
            repr([float(self.fps), *(each.tolist() for each in times)]).encode()
        )
        if self.features is not None:
            rows = self.features()
            size = max(HASHED_NUMBERS // rows.shape[1], 1)
            for first in range(0, len(rows), size):
                digest.update(np.ascontiguousarray(rows[first : first + size], np.float32).data)
        return digest.hexdigest()[:12]


@dataclass(frozen=True, kw_only=True, eq=False)
class Dataset:
    actions: tuple[str, ...]
    """Without `<end>`."""
    train: tuple[Recording, ...]
    test: tuple[Recording, ...]
    feature_dim: int | None
    """None where the labels are the observation."""
    parallel: tuple[str, ...] = ()
    """The actions of the other tracks. None has the name of one in `actions`."""
    backbone: Backbone | None = None
    columns: tuple[str, ...] = ()
    """The features' names, if their files have a header."""
    notes: tuple[str, ...] = ()
    """What the reader decided or mended, for the user to see."""
    name: str = ""
    split: str = ""
    """Which of its splits this is."""

    def changed(self, change: Callable[[Recording], Recording], **fields: Any) -> Self:
        """With `change` made to each recording. One that is on both sides stays one recording."""
        made = {each: change(each) for each in dict.fromkeys(self.train + self.test)}
        train, test = (tuple(made[each] for each in side) for side in (self.train, self.test))
        return replace(self, train=train, test=test, **fields)

    def renumbered(self, actions: Sequence[str], parallel: Sequence[str] = ()) -> Self:
        """With these names first, in this order, and then those that only it has."""
        actions = tuple(dict.fromkeys([*actions, *self.actions]))
        parallel = tuple(dict.fromkeys([*parallel, *self.parallel]))
        main = np.array([*map(actions.index, self.actions), UNLABELLED], np.int32)
        other = np.array([*map(parallel.index, self.parallel)], np.int32)

        def change(each: Recording) -> Recording:
            return replace(
                each,
                labels=main[each.labels],
                segments=np.column_stack([each.segments[:, :2], main[each.segments[:, 2]]]),
                parallel=np.column_stack([each.parallel[:, :2], other[each.parallel[:, 2]]]),
                widths=(len(actions), len(parallel)),
            )

        return self.changed(change, actions=actions, parallel=parallel)
