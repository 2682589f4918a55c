"""The measures, on plain arrays."""

from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from foreact.core.dataset import UNLABELLED
from foreact.training.evaluation.scores import Frozen

Array: TypeAlias = NDArray[Any]

BINS = 10


def share(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


class Confusion:
    """For each action, how often it was true, how often predicted, and how often both."""

    def __init__(self, actions: int) -> None:
        self.true, self.predicted, self.right = np.zeros((3, actions), np.int64)

    def add(self, truth: Array, guess: Array) -> Self:
        """Count the examples that are labelled. A negative guess is none at all, and wrong."""
        truth, guess = truth[truth >= 0], guess[truth >= 0]
        actions = len(self.true)
        self.true += np.bincount(truth, minlength=actions)
        self.predicted += np.bincount(guess[guess >= 0], minlength=actions)
        self.right += np.bincount(truth[truth == guess], minlength=actions)
        return self

    @property
    def precision(self) -> Array:
        """An action that was never predicted has 0."""
        return self.right / np.maximum(self.predicted, 1)

    @property
    def recall(self) -> Array:
        return self.right / np.maximum(self.true, 1)


class Accuracy(Frozen):
    top1: float
    precision: float
    """Like `recall`, the mean over the actions that occur."""
    recall: float

    @classmethod
    def of(cls, confusion: Confusion) -> Self:
        present = confusion.true > 0
        return cls(
            top1=confusion.right.sum() / confusion.true.sum(),
            precision=confusion.precision[present].mean(),
            recall=confusion.recall[present].mean(),
        )


class Bin(Frozen):
    count: int
    stated: float
    """The mean probability that the model gave."""
    happened: float
    """The share of them that came true."""


class Calibration(Frozen):
    error: float | None
    """The mean gap between `stated` and `happened`: the expected calibration error."""
    bins: tuple[Bin, ...]


class Reliability:
    """Stated probabilities against what happened, in equal bins."""

    def __init__(self) -> None:
        self._sums = np.zeros((3, BINS))

    def add(self, chances: Array, happened: Array) -> Self:
        bins = np.minimum((chances * BINS).astype(np.intp), BINS - 1)
        self._sums += [np.bincount(bins, weights, BINS) for weights in (None, chances, happened)]
        return self

    def calibration(self) -> Calibration:
        counts, stated, happened = self._sums
        return Calibration(
            error=share(np.abs(stated - happened).sum(), counts.sum()),
            bins=tuple(
                Bin(count=int(count), stated=total / count, happened=hits / count)
                for count, total, hits in self._sums.T
                if count
            ),
        )


def average_precision(chances: Array, happened: Array) -> float:
    """The mean precision at each positive. Equal chances share a rank, so order never matters."""
    cuts = chances[happened]
    above = len(chances) - np.searchsorted(np.sort(chances), cuts)
    positives_above = len(cuts) - np.searchsorted(np.sort(cuts), cuts)
    return float((positives_above / above).mean())


def hold(labels: Array, usable: Array) -> Array:
    """`labels` with the last usable one in place of each other; `UNLABELLED` before the first."""
    last = np.maximum.accumulate(np.where(usable, np.arange(len(labels)), -1))
    return np.append(labels, UNLABELLED)[last]


def covered(segments: Array, frames: Array, actions: int) -> Array:
    """[T, actions]: whether one of `segments` [N, 3] covers each of the rising `frames`."""
    changes = np.zeros((len(frames) + 1, actions), np.int32)
    for column, change in enumerate((1, -1)):
        np.add.at(changes, (frames.searchsorted(segments[:, column]), segments[:, 2]), change)
    return changes[:-1].cumsum(0) > 0
