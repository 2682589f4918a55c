"""Frames with the caller's own timestamps, which jitter, bunch up and go missing.

A frame's number is read off the clock instead of counted, so no error can add up. From there the
rule is `Pooler`'s, and frames that come on time give the very same steps.
"""

import logging
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from foreact.core.errors import InputError, quoted
from foreact.core.input.steps import Numbers

Times: TypeAlias = NDArray[np.float64]

TICK = 0.001
"""The seconds that a frame lasts where frames have no rate."""

log = logging.getLogger("foreact.stream")


def check_times(times: ArrayLike, frames: int) -> Times:
    """One finite time a frame."""
    try:
        given: NDArray[Any] = np.array(times, ndmin=1)
    except ValueError:
        given = np.array([None])
    if given.dtype.kind not in "fiu" or not np.isfinite(given).all():
        raise InputError(f"times: expected finite numbers of seconds, got {quoted(times)}")
    if given.shape != (frames,):
        raise InputError(f"times: expected one a frame, [{frames}], got {list(given.shape)}")
    return given.astype(np.float64, copy=False)


class CallerClock(NamedTuple):
    """Where an activity sits on the caller's clock."""

    origin: float
    """The time of frame 0."""
    newest: float
    refused: list[float]
    """The time of the last call, if that was refused as too early. It outlives the error."""
    skipped: tuple[float, float] = (0, 0)
    """The times before and after the latest jump."""

    def started_again(self, first: float, slack: float) -> bool:
        """One time far back is an error. A second that goes on from it shows another clock."""
        if first >= self.newest - slack or self.skipped[0] < first < self.skipped[1]:
            return False
        earlier, self.refused[:] = self.refused[:], [first]
        return bool(earlier) and first > earlier[0]

    def follow(
        self, times: Times, *, slack: float, period: float, observed: float
    ) -> tuple["CallerClock", Times]:
        """The clock that `times` belong to, and them in order.

        One at most `slack` behind the newest counts as that one. A time that lies far ahead of
        the next was wild: it takes its place among the others or, if it was used already, the
        activity goes on from where that left it.
        """
        clock = self
        if len(times) > 1:
            before, after = np.append(self.newest, times[:-2]), times[1:]
            if (wild := (times[:-1] > after + slack) & (after >= before)).any():
                log.warning("the time %s is out of line, and is not used", times[wild.argmax()])
                times = times.copy()
                times[:-1][wild] = np.minimum(before + period, after)[wild]
        if self.skipped[0] < (first := times[0]) < min(self.skipped[1], self.newest - slack):
            log.warning("the clock is back at %s, so its jump to %s was false", first, self.newest)
            clock = CallerClock(first - observed, first, [])
        ordered = np.maximum(np.maximum.accumulate(times), clock.newest)
        if (late := ordered - times > slack).any():
            raise InputError(
                f"times: expected them in order, got {times[late.argmax()]} after "
                f"{ordered[late.argmax()]}; if the clock started again, reset the stream"
            )
        return clock, ordered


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
