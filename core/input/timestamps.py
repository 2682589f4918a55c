"""Frames with the caller's own timestamps, which jitter, bunch up and go missing.

A frame's number is read off the clock instead of counted, so no error can add up. From there the
rule is `Pooler`'s, and frames that come on time give the very same steps.
"""

from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from foreact.core.errors import InputError, quoted
from foreact.core.input.steps import Observation, Pooler
from foreact.core.rows import Rows

Times: TypeAlias = NDArray[np.float64]

TICK = 0.001
"""The seconds that a frame lasts where frames have no rate."""


def check_times(times: ArrayLike, frames: int, *, newest: float | None, slack: float) -> Times:
    """One time a frame, in order. One at most `slack` before the `newest` counts as that one."""
    try:
        given: NDArray[Any] = np.array(times, ndmin=1)
    except ValueError:
        given = np.array([None])
    if given.dtype.kind not in "fiu" or not np.isfinite(given).all():
        raise InputError(f"times: expected finite numbers of seconds, got {quoted(times)}")
    if given.shape != (frames,):
        raise InputError(f"times: expected one a frame, [{frames}], got {list(given.shape)}")
    ordered = np.maximum.accumulate(given, dtype=np.float64)
    if newest is not None:
        ordered = np.maximum(ordered, newest)
    if (late := ordered - given > slack).any():
        frame = late.argmax()
        raise InputError(
            f"times: expected them in order, got {given[frame]} after {ordered[frame]}; "
            "if the clock started again, reset the stream"
        )
    return ordered


def pool_numbered(
    pooler: Pooler, frames: Rows, numbers: NDArray[np.int64], last: Rows | None
) -> tuple[Pooler, Observation]:
    """`Pooler.push` for frames whose `numbers` may skip or repeat. `last` is the step before them.

    A step ends with the first frame that reaches its end. Another frame with that number counts
    towards the next step, however the two were chunked.
    """
    after = int(numbers[-1]) + 1
    finished = range(pooler.step_of(pooler.frames), pooler.step_of(after))
    ends = np.array([pooler.first_frame(step + 1) for step in finished], np.int64)
    cuts = np.minimum(numbers.searchsorted(ends), numbers.searchsorted(ends - 1) + 1).tolist()

    steps = []
    for begin, end in pairwise([0, *cuts]):
        pooled = _add(pooler, frames[begin:end]).partial
        last = last if pooled is None else pooled
        assert last is not None, "the first frame of an activity is in its first step"
        steps.append(last)
        pooler = Pooler(pooler.fps, pooler.rate, pooler.mean, after)
    pooler = _add(pooler, frames[cuts[-1] if cuts else 0 :])._replace(frames=after)
    rows = np.concatenate(steps) if steps else frames[:0]
    return pooler, Observation(rows, pooler.partial, pooler.observed)


def _add(pooler: Pooler, frames: Rows) -> Pooler:
    """`pooler` with `frames` in its unfinished step."""
    if not len(frames):
        return pooler
    if not pooler.mean:
        return pooler._replace(total=frames[-1:].copy(), pooled=1)
    total = np.add.reduce(frames, axis=0, dtype=np.float64, keepdims=True)
    if pooler.total is not None:
        total += pooler.total
    return pooler._replace(total=total, pooled=pooler.pooled + len(frames))
