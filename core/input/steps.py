"""Frames to steps: the one pooling rule of training, evaluation, the server and the clients.

Frame i belongs to step floor(i / (fps * step)), in exact fractions. A step holds the model's
statistics of its frames or, for a label model, the last of them. A frame with a NaN is missing.
A step with no frame repeats the one before, or is zeros if there is none.
"""

import math
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from foreact.core.errors import InputError
from foreact.core.info import Signature, Statistic
from foreact.core.input.statistics import describe
from foreact.core.question import Timing
from foreact.core.rows import Floats, Rows, one_hot

RATE_TOLERANCE = 0.1
"""How far from a model's own rate frames may come, if its steps hold more than their mean."""
BLOCK_NUMBERS = 1 << 17

Numbers: TypeAlias = NDArray[np.int64]


@lru_cache(maxsize=256)
def exact(number: float) -> Fraction:
    """The fraction that a rate or a duration stands for: 29.97 is 2997/100, 0.333... is 1/3."""
    return Fraction(number).limit_denominator(1_000_000)


@lru_cache(maxsize=256)
def _rate(fps: float, step: float) -> tuple[int, int]:
    return (exact(fps) * exact(step)).as_integer_ratio()


def check_rate(model: Signature, fps: float) -> None:
    """Spread and pitch change with the rate, so only a mean can be taken at any rate."""
    if len(model.statistics) > 1 and abs(fps / model.fps - 1) > RATE_TOLERANCE + 1e-9:
        means = math.isclose(fps * model.step, 1)
        raise InputError(
            f"fps: expected about {model.fps:g} frames a second, as this model was trained on, "
            f"got {fps:g}. It uses the {', '.join(model.statistics)} of the frames in each step"
            + ("; send the frames, or whole steps with pooled, not their means" if means else "")
        )


def widen(rows: Rows, width: int) -> Floats:
    """`rows` as [T, width], with scores of 0 for the actions that were added since."""
    dense = one_hot(rows, width)
    lacking = width - dense.shape[1]
    return np.pad(dense, [(0, 0), (0, lacking)]) if lacking else dense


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
    statistics: tuple[Statistic, ...]
    """With none, a step is its last frame."""
    frames: int
    """The number of the next frame."""
    last: Rows | None = None
    """The newest step, for one with no frame to repeat."""
    earlier: Rows | None = None
    """That step's frames, if `partial` needs them."""
    held: Rows | None = None
    """The least that the unfinished step needs: its last frame, its sum, or all its frames."""
    members: int = 0
    """How many frames `held` stands for."""

    @classmethod
    def of(cls, model: Signature, timing: Timing, *, pooled: bool = False) -> Self:
        """With `pooled`, each frame is a whole step already."""
        if pooled:
            if not math.isclose(timing.fps * model.step, 1, rel_tol=1e-4):
                raise InputError(
                    f"fps: expected 1 / step = {1 / model.step:g} with pooled, got {timing.fps:g}"
                )
            return cls(1 / model.step, (1, 1), (), timing.offset)
        check_rate(model, timing.fps)
        statistics = model.statistics if model.input == "features" else ()
        return cls(timing.fps, _rate(timing.fps, model.step), statistics, timing.offset)

    def at(self, frame: int) -> "Pooler":
        """A pooler of the same kind that begins at `frame` and has seen nothing."""
        return Pooler(self.fps, self.rate, self.statistics, frame)

    def widened(self, width: int) -> "Pooler":
        """A label model's pooler, ready for rows of `width` scores."""
        last, held = (None if it is None else widen(it, width) for it in (self.last, self.held))
        return self._replace(last=last, held=held)

    def step_of(self, frame: int) -> int:
        return frame * self.rate[1] // self.rate[0]

    def first_frame(self, step: int) -> int:
        return -(-step * self.rate[0] // self.rate[1])

    @property
    def observed(self) -> float:
        return self.frames / self.fps

    @property
    def partial(self) -> Rows | None:
        """The unfinished step. A few frames have no spread, so it borrows from the step before."""
        lacking = self.first_frame(1) - self.members
        if self.held is None or self.earlier is None or lacking <= 0:
            return self._row()
        return describe(np.concatenate([self.earlier[-lacking:], self.held])[None], self.statistics)

    def push(
        self, frames: Rows, *, keep: int | None = None, gaps: bool = True
    ) -> tuple["Pooler", Observation]:
        """Take at least one frame. With `keep`, only so many of the newest steps are given."""
        pooler, steps = self.take(frames, keep=keep, gaps=gaps)
        return pooler, Observation(steps, pooler.partial, pooler.observed)

    def take(
        self,
        frames: Rows,
        numbers: Numbers | None = None,
        *,
        keep: int | None = None,
        gaps: bool = True,
    ) -> tuple["Pooler", Rows]:
        """`push`, for only the steps. Frames read off a clock have `numbers`, which may skip or
        repeat; the others are counted. Without `gaps`, none is missing, which spares a search."""
        after = self.frames + len(frames) if numbers is None else int(numbers[-1]) + 1
        if gaps and frames.ndim == 2 and math.isnan(frames.min()):
            if any(rows is not None and rows.ndim == 1 for rows in (self.last, self.held)):
                return self.widened(frames.shape[1]).take(frames, numbers, keep=keep)
            present = ~np.isnan(frames).any(1)
            numbers = (np.arange(self.frames, after) if numbers is None else numbers)[present]
            frames = frames[present]

        if numbers is None and self.rate == (1, 1) and len(self.statistics) < 2:
            pooler = Pooler(self.fps, self.rate, self.statistics, after, frames[-1:].copy())
            return pooler, frames if keep is None else frames[-keep:]
        first, stop = self.step_of(self.frames), self.step_of(after)
        if first == stop:
            width = [size * (len(self.statistics) or 1) for size in frames.shape[1:]]
            dtype = np.float32 if self.statistics else frames.dtype
            return self._add(frames, after), np.empty((0, *width), dtype)
        if numbers is None and keep is not None and stop - first > keep:
            # From the last step with a frame before those kept, which they may have to repeat.
            start = self.first_frame(self.step_of(self.first_frame(stop - keep) - 1))
            if start > self.frames:
                return self.at(start).take(frames[start - self.frames :], keep=keep, gaps=False)

        ends = [self.first_frame(step + 1) for step in range(first, stop)]
        if numbers is None:
            cuts = [end - self.frames for end in ends]
        else:
            # A step ends with the first frame that reaches its end. Another frame with that
            # number counts towards the next step, however the two were chunked.
            reached = numbers.searchsorted(np.subtract(ends, 1)) + 1
            cuts = np.minimum(numbers.searchsorted(ends), reached).tolist()
        pooler, steps = self._finish(frames, cuts)
        return pooler._add(frames[cuts[-1] :], after), steps if keep is None else steps[-keep:]

    def _finish(self, frames: Rows, cuts: list[int]) -> tuple["Pooler", Rows]:
        """The steps that end before `frames[cut]`, and a pooler with nothing unfinished."""
        closed = self._add(frames[: cuts[0]], self.frames)
        if (steps := self.last if closed.held is None else closed._row()) is None:
            steps = np.zeros((1, frames.shape[1] * (len(self.statistics) or 1)), np.float32)
        earlier = closed.held
        if len(cuts) > 1:
            edges = np.array(cuts)
            filled = edges[1:] > edges[:-1]
            rows = np.concatenate(
                [steps, self._rows(frames, edges[:-1][filled], edges[1:][filled])]
            )
            steps = rows[np.append(0, np.cumsum(filled))]
            earlier = frames[cuts[-2] : cuts[-1]]
        if len(self.statistics) < 2 or earlier is None:
            return Pooler(*self[:4], steps[-1:].copy()), steps
        return Pooler(*self[:4], steps[-1:].copy(), earlier[-self._most :].copy()), steps

    @property
    def _most(self) -> int:
        """Timestamps can crowd any number of frames into a step. Only its newest are described."""
        return 2 * self.first_frame(1)

    def _add(self, frames: Rows, after: int) -> "Pooler":
        """This pooler with `frames` in its unfinished step, and `after` as its next frame."""
        held, members = self.held, self.members + len(frames)
        if not len(frames):
            pass
        elif not self.statistics:
            held = frames[-1:].copy()
        elif len(self.statistics) == 1:
            total = np.add.reduce(frames, 0, dtype=np.float64, keepdims=True)
            held = total if held is None else total + held
        else:
            most = self._most
            held = np.concatenate([frames[:0] if held is None else held, frames[-most:]])[-most:]
        return Pooler(*self[:3], after, self.last, self.earlier, held, members)

    def _row(self) -> Rows | None:
        """The step that the unfinished one would be if it ended now."""
        if self.held is None or not self.statistics:
            return self.held
        if len(self.statistics) == 1:
            return (self.held / self.members).astype(np.float32)
        return describe(self.held[None], self.statistics)

    def _rows(self, frames: Rows, begins: Numbers, ends: Numbers) -> Rows:
        """A step for each `frames[begin:end]`. Those of one length are described together."""
        if not self.statistics:
            return frames[ends - 1]
        counts, width = ends - begins, frames.shape[1]
        if len(self.statistics) > 1:
            counts = np.minimum(counts, self._most)
        rows = np.empty((len(counts), width * len(self.statistics)), np.float32)
        for count in set(counts.tolist()):
            alike, size = np.flatnonzero(counts == count), max(BLOCK_NUMBERS // count // width, 1)
            for begin in range(0, len(alike), size):
                block = alike[begin : begin + size]
                members = frames[ends[block, None] + np.arange(-count, 0)]
                rows[block] = describe(members, self.statistics)
        return rows
