"""Frames to steps: the one pooling rule of training, evaluation, the server and the clients.

Frame i belongs to step floor(i / (fps * step)), in exact fractions.
"""

from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from foreact.core.info import Signature
from foreact.core.question import Timing
from foreact.core.rows import Rows


@lru_cache(maxsize=256)
def exact(number: float) -> Fraction:
    """The fraction that a rate or a duration stands for: 29.97 is 2997/100, 0.333... is 1/3."""
    return Fraction(number).limit_denominator(1_000_000)


class Observation(NamedTuple):
    """What new frames add to a stream."""

    steps: Rows
    """The steps that they complete."""
    partial: Rows | None
    """The trailing part of a step, as one row. It is used for the answer but never stored."""
    observed: float
    """Seconds from the start of the stream to now."""


class Pooler(NamedTuple):
    """A stream's place in time and its unfinished step. A value: `push` returns the next one."""

    fps: float
    rate: tuple[int, int]
    """Frames a step, as numerator and denominator."""
    mean: bool
    """Features pool by mean; a label model takes the last frame."""
    frames: int
    """The number of the next frame."""
    total: Rows | None = None
    """The sum of the unfinished step's frames, or the last of them, as one row."""
    pooled: int = 0
    """How many frames `total` stands for."""

    @classmethod
    def start(cls, *, fps: float, step: float, mean: bool, offset: int = 0) -> Self:
        return cls(fps, (exact(fps) * exact(step)).as_integer_ratio(), mean, offset)

    @classmethod
    def of(cls, model: Signature, timing: Timing) -> Self:
        mean = model.input == "features"
        return cls.start(fps=timing.fps, step=model.step, mean=mean, offset=timing.offset)

    def step_of(self, frame: int) -> int:
        return frame * self.rate[1] // self.rate[0]

    def first_frame(self, step: int) -> int:
        return -(-step * self.rate[0] // self.rate[1])

    @property
    def observed(self) -> float:
        return self.frames / self.fps

    @property
    def partial(self) -> Rows | None:
        if self.total is None or not self.mean:
            return self.total
        return (self.total / self.pooled).astype(np.float32)

    def push(self, frames: Rows, *, keep: int | None = None) -> tuple["Pooler", Observation]:
        """Take at least one frame. With `keep`, only so many of the newest steps are computed."""
        after = self.frames + len(frames)
        first, stop = self.step_of(self.frames), self.step_of(after)
        if keep is not None:
            first = max(first, stop - keep)
        # Where each step begins in `frames`; negative if it began in an earlier push.
        edges = [self.first_frame(step) - self.frames for step in range(first, stop + 1)]

        if self.rate == (1, 1):
            steps = frames[edges[0] :]
        elif self.mean and self.rate[0] > self.rate[1]:
            steps = np.empty((stop - first, frames.shape[1]), np.float32)
            for index in range(len(steps)):
                total, pooled = self._sum(frames, edges[index], edges[index + 1])
                steps[index] = total[0] / pooled
        else:
            # A step with no frame of its own thereby repeats the one before.
            steps = frames[np.array(edges[1:], np.intp) - 1]

        if edges[-1] >= len(frames):
            unfinished: tuple[Rows | None, int] = None, 0
        elif self.mean:
            unfinished = self._sum(frames, edges[-1], len(frames))
        else:
            unfinished = frames[-1:].copy(), 1
        pooler = Pooler(self.fps, self.rate, self.mean, after, *unfinished)
        return pooler, Observation(steps, pooler.partial, pooler.observed)

    def _sum(self, frames: Rows, begin: int, end: int) -> tuple[Rows, int]:
        own = frames[max(begin, 0) : end]
        total = np.add.reduce(own, axis=0, dtype=np.float64, keepdims=True)
        if begin < 0 and self.total is not None:
            return total + self.total, len(own) + self.pooled
        return total, len(own)
