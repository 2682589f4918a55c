"""The frame that each row of a log belongs in, going by its clock."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np

from foreact.core.errors import DataError, quoted
from foreact.core.input.steps import Numbers
from foreact.core.input.timestamps import Times, frame_numbers, place_rows
from foreact.core.readers.logs.clocks import UNITS, Clock, epoch_unit
from foreact.core.readers.logs.rates import JUDGED_ROWS, find_rate
from foreact.core.readers.options import Labelled, Options

RATE_TOLERANCE = 0.02
LATE_SECONDS = 1.0
"""A row may be logged this long after a later one."""
MAX_FRAMES_A_ROW = 50
MAX_GUESSED_FPS = 5000
XSENS_TICKS = (1e-4, 1e-6)
"""The units of `SampleTimeFine`, which differ between that maker's sensors."""
PLACED_ROWS = 1 << 20

Group: TypeAlias = Numbers | slice
"""The rows of one sensor or landmark."""
Where: TypeAlias = Callable[[int], str]
"""A row's file and line."""


class Placement(NamedTuple):
    numbers: list[Numbers]
    """The frame of each row, for each group."""
    fps: float | None
    start: float
    """When frame 0 is, by the labels' times."""
    notes: list[str]


def place(
    where: Where,
    clock: Clock,
    ticks: Times,
    groups: Sequence[Group],
    options: Options,
    labelled: Labelled | None,
) -> Placement:
    """Uses up `ticks`, the clock's value in each row."""
    name, notes = quoted(clock.name or "column 1"), list[str]()
    rate = options.fps or (options.model.fps if options.model else None)
    _unwrap(clock, ticks)
    if clock.counts:
        stride = _stride(where, name, ticks[groups[0]])
        unit = 1 / stride / (rate or 1)
        notes += [f"{name} rises by {stride:g} a row; the rate is the rows'"] * (stride != 1)
    else:
        unit = clock.unit or _guess_unit(clock, ticks[groups[0]], rate, labelled)
        notes += [f"{name} is read as {_unit_name(unit)}"] * (not clock.unit and unit != 1)
    for group in groups:
        _put_in_order(where, name, ticks, group, 0 if clock.counts else LATE_SECONDS / unit)
    begins = float(ticks.min()) * unit
    ticks -= ticks.min()
    ticks *= unit

    fps, origin = rate or 1.0, 0.0
    if not clock.counts:
        fps, origin = _checked_rate(where(0), name, ticks[groups[0]], options.fps, rate)
    span = float(ticks.max()) + 1 / fps
    if span * fps > MAX_FRAMES_A_ROW * len(ticks) + 10_000:
        raise DataError(
            f"{where(int(np.diff(ticks).argmax()) + 1)}: {name} jumps so far that under 1 frame in "
            f"{MAX_FRAMES_A_ROW} has a row; correct it, or cut the log in two here"
        )
    start, zero = 0.0, "the first row is taken as 0 s"
    if labelled and _times_the_labels(clock, begins, span, 1 / fps, labelled):
        # Hours before the log are not worth filling with missing frames.
        start, zero = begins if begins > span else 0.0, "the labels are taken to go by it"
        origin -= round((begins - start) * fps) / fps
    notes += [f"{name} does not begin at 0; {zero}"] * (abs(begins) * fps > 1.5)
    numbers = [_numbers(clock, ticks[group], fps, origin) for group in groups]
    return Placement(numbers, None if clock.counts else fps, start, notes)


def _unwrap(clock: Clock, ticks: Times) -> None:
    """Counters overflow, and times of day start again at midnight."""
    backs = np.flatnonzero(ticks[1:] < ticks[:-1])
    before, after = ticks[backs], ticks[backs + 1]
    periods = (2**8, 2**16, 2**32) if clock.counts else (3600, 86_400, 2**32)
    for period in () if clock.of_video else periods:
        wraps = backs[(before < period) & (after + period - before < period / 16)] + 1
        for count, (first, stop) in enumerate(pairwise([*wraps, len(ticks)]), 1):
            ticks[first:stop] += count * period


def _stride(where: Where, name: str, ticks: Times) -> float:
    steps = np.diff(ticks[:JUDGED_ROWS])
    if 4 * np.count_nonzero(steps == 0) > len(steps):
        raise DataError(
            f"{where(int(np.argmax(steps == 0)) + 1)}: expected one row for each {name}"
        )
    return float(np.gcd.reduce(steps.astype(np.int64)) or 1)


def _unit_name(unit: float) -> str:
    return UNITS[unit][0] if unit in UNITS else f"ticks of {unit:g} s"


def _guess_unit(clock: Clock, ticks: Times, rate: float | None, labelled: Labelled | None) -> float:
    """Units lie a thousand times apart, so any rough idea of the rate or the length settles it."""
    units, span = [unit for unit in UNITS if unit <= 1], float(np.ptp(ticks))
    epoch = epoch_unit(ticks[0])
    if clock.name.casefold() == "sampletimefine":
        units, epoch = list(XSENS_TICKS), None
    # A spreadsheet's dates are days since 1900.
    if 36_500 < ticks[0] < 60_000 and span / len(ticks) < 2e-4:
        return 86_400
    if rate:
        return min(units, key=lambda unit: abs(math.log(span * unit * rate / len(ticks) or 1)))
    # Nanoseconds since a phone was started can look like a date, but then rows are hours apart.
    if epoch and span * epoch / len(ticks) < 100:
        return epoch
    end = labelled[1] if labelled else math.inf
    # The labels count from the first row, or from the clock's own 0.
    fitting = (
        unit
        for unit in units
        if span * unit > end / 10 or ticks[0] * unit < end < 1.1 * ticks[-1] * unit
    )
    return min((unit for unit in fitting if len(ticks) < MAX_GUESSED_FPS * span * unit), default=1)


def _put_in_order(where: Where, name: str, ticks: Times, group: Group, slack: float) -> None:
    """As in a live stream, a row that is a little late counts at the time of the newest."""
    own = ticks[group]
    if not (own[1:] < own[:-1]).any():
        return
    newest = np.maximum.accumulate(own)
    if (late := newest - own > min(slack, float(np.ptp(own)) / 10)).any():
        row = int(late.argmax())
        raise DataError(
            f"{where(int(np.arange(len(ticks))[group][row]))}: expected rows in the order of "
            f"{name}, got {own[row]:.15g} after {newest[row]:.15g}; sort them, cut the log where "
            "its clock starts again, or rename the column if it is a feature"
        )
    ticks[group] = newest


def _checked_rate(
    where: str, name: str, times: Times, given: float | None, usual: float | None
) -> tuple[float, float]:
    """The rate and the time of frame 0."""
    if times[0] == times[-1]:
        return usual or 1.0, 0.0
    fps, origin, mean = find_rate(times)
    if given and min(abs(given / each - 1) for each in (fps, mean)) > RATE_TOLERANCE:
        raise DataError(
            f"{where}: {name} runs at {fps:g} rows a second, but --fps says {given:g}; "
            "leave out --fps or, if the column counts frames, head it frame"
        )
    fps = given or fps
    return fps, float(np.clip(origin, -0.49 / fps, 0.49 / fps))


def _times_the_labels(
    clock: Clock, begins: float, span: float, period: float, labelled: Labelled
) -> bool:
    """Whether the labels count from the clock's own 0, rather than from the first row."""
    first, end = labelled
    if not period / 2 < begins < end:
        return False
    # A video's frame numbers are its own, unless the labels last just as long as the rows.
    later = first >= begins or (clock.of_video and abs(end - span) > 0.5)
    return end > span + begins / 2 or (later and begins > 1.5 * period)


def _numbers(clock: Clock, times: Times, fps: float, origin: float) -> Numbers:
    """In parts, and in the memory of `times`, since a log may have a hundred million rows."""
    numbers = times.view(np.int64)
    for first in range(0, len(times), PLACED_ROWS):
        part = slice(first, first + PLACED_ROWS)
        numbers[part] = (frame_numbers if clock.counts else place_rows)(times[part], fps, origin)
    return np.maximum.accumulate(numbers, out=numbers)
