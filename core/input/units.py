"""Whether a stream's timestamps are seconds, judged by its first frames."""

import math
from statistics import fmean, median_low

from foreact.core.errors import InputError
from foreact.core.info import Signature
from foreact.core.input.steps import check_rate

INTERVALS = 32
"""So many intervals between frames settle it."""
LATEST_SECOND = 1e11
"""The year 5138 in seconds since 1970, and 1973 in milliseconds."""
SPARSE = 300
"""No source sends only one in so many of its frames, time after time."""
PACED = 8
"""So many calls whose times run a thousand times too fast are no coincidence of a replay."""
UNITS = {3: "milliseconds", 6: "microseconds", 9: "nanoseconds"}


def check_first_time(first: float, intervals: tuple[float, ...], fps: float | None) -> None:
    if abs(first) < LATEST_SECOND:
        return
    if intervals and fps is not None and median_low(intervals) * fps > SPARSE:
        raise _wrong_unit(median_low(intervals) * fps, f"{first:.0f}")
    # A clock that counts from a start, not from 1970, may have a smaller unit than its size says.
    raise _wrong_unit(abs(first) / 2e9, f"{first:.0f}")


def check_intervals(
    intervals: tuple[float, ...], model: Signature, fps: float | None, max_gap: float
) -> None:
    """One long interval is a pause. Several from the very start are another unit or rate."""
    if len(intervals) < (4 if fps is None else 2):
        return
    usual = median_low(intervals)
    if fps is not None or model.input == "features":
        period = 1 / (fps or model.fps)
        if usual > SPARSE * period:
            raise _wrong_unit(usual / period, f"frames {usual:g} apart at {1 / period:g} fps")
    elif usual > max(max_gap, model.context):
        raise _wrong_unit(usual / model.step, f"labels {usual:g} apart, each past max_gap")
    if len(intervals) == INTERVALS:
        # Without the newest, which a refusal lengthens. Packets make intervals uneven, and then
        # they say nothing of the rate.
        usual = median_low(intervals[:-1])
        even = [interval for interval in intervals[:-1] if 0.6 < interval / usual < 1.6]
        if len(even) > 0.75 * INTERVALS and not 0.8 < fmean(even) * model.fps < 1.25:
            check_rate(model, 1 / fmean(even))


def check_pace(paced: int, interval: float, waited: float) -> int:
    """Labels have no rate, so only real time shows their unit. Gives the new count for `PACED`."""
    paced += waited > 0.02 and 900 < interval / waited < 1100
    if paced == PACED:
        raise _wrong_unit(1000, f"labels {interval:g} apart that came {waited:.2g} s apart")
    return paced


def _wrong_unit(factor: float, got: str) -> InputError:
    power = min(UNITS, key=lambda power: abs(math.log10(factor) - power))
    return InputError(
        f"times: expected seconds, got {got}. That looks like {UNITS[power]}: divide by 1e{power}"
    )
