"""Frames with the caller's own timestamps, which jitter, bunch up and go missing.

A frame's number is read off the clock instead of counted, so no error can add up. From there the
rule is `Pooler`'s, and frames that come on time give the very same steps.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from foreact.core.errors import InputError, quoted
from foreact.core.input.steps import Numbers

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


def frame_numbers(times: Times, fps: float, origin: float) -> Numbers:
    """Each time's nearest place on the grid of `fps`, whose frame 0 is at `origin`."""
    return np.rint((times - origin) * fps).astype(np.int64)


def place_rows(times: Times, fps: float, origin: float) -> Numbers:
    """The frame for each row of a log, whose `times` are in order. Other frames are missing.

    An array has one row a frame. So rows that share a frame, as those of a packet or of a coarse
    clock do, move on to the free frames after it. If there are too few, they share the last.
    """
    numbers = frame_numbers(times, fps, origin)
    firsts = np.flatnonzero(np.diff(numbers, prepend=numbers[:1] - 1))
    if len(firsts) == len(numbers):
        return numbers
    counts = np.diff(firsts, append=len(numbers))
    limits = np.append(numbers[firsts[1:]], numbers[-1] + counts[-1]) - 1
    numbers += np.arange(len(numbers)) - np.repeat(firsts, counts)
    np.minimum(numbers, np.repeat(limits, counts), out=numbers)
    return numbers
