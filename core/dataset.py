"""Labelled recordings: the one type in which every data format meets."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from foreact.core.info import Backbone
from foreact.core.rows import Rows

UNLABELLED = -1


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

    @property
    def duration(self) -> float:
        return len(self.labels) / self.fps

    def frames(self) -> Rows:
        """What a model observes: the features or, without them, the labels."""
        return self.labels if self.features is None else self.features()

    @cached_property
    def fingerprint(self) -> str:
        """Tells this recording from others, however the dataset numbers its actions."""
        changes = np.flatnonzero(np.diff(self.labels)).tolist()
        identity = f"{self.name}\n{len(self.labels)}\n{changes}"
        return hashlib.sha256(identity.encode()).hexdigest()[:12]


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
