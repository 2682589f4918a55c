"""The columns of a log that time or count its rows, and which of them to go by."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as arrow

from foreact.core.input.timestamps import Times

STAMP = (
    r"(?:^|[ T_])(?:(?P<h>\d+):)?(?P<m>\d+):(?P<s>\d\d)(?::\d\d|[.,:](?P<f>\d*))?"
    r" ?(?P<half>[AaPp][Mm])? ?(?:Z|UTC|[A-Z]{2,3}T)?(?:[-+]\d\d:?\d*)?(?: ?20\d\d)?$"
)
"""Two digits after a third colon count a timecode's frames, and are no fraction."""
PACKED = (
    r"^20[23]\d-?[01]\d-?[0-3]\d[ T_-]?([0-2]\d)[-.]?([0-5]\d)[-.]?([0-5]\d)"
    r"(?:[-_.,](\d+)|(\d{3}))?Z?$"
)
"""A date and time without colons, as in a file's name."""
_PICTURE = r"(?i)\.(jpe?g|png|bmp|tiff?|webp|p[gp]m|exr|npy|json)$"
_NUMBERED = r"(?:^|[^\d.])(?P<number>\d{1,9})\D*$"
"""More digits, or decimals, are a time and no count."""
UNITS = {
    1.0: ("seconds", "s", "sec", "secs"),
    1e-3: ("milliseconds", "ms", "msec", "millis", "millisecond"),
    1e-6: ("microseconds", "us", "μs", "usec", "micros"),
    1e-9: ("nanoseconds", "ns", "nsec", "nsecs", "nanos", "nanosec", "nano"),
    60.0: ("minutes", "min"),
    86_400.0: ("days",),
}

_UNIT_WORDS = {word: unit for unit, words in UNITS.items() for word in words}
_CALENDAR = {"date", "year", "month", "day", "hour", "minute", "second"}
_TIME = {"time", "stamp", "epoch", "elapsed", "uptime", "zeit", "temps", "tiempo", "unix", "utc"}
_TIME |= _UNIT_WORDS.keys() - {"s", "min", "days", "ms", "us", "μs", "ns"}
_MAYBE_TIME = {"t", "ts", "tstamp", "pts", "ms", "us", "ns", "clock", "tijd", "tid", "tempo"}
_COUNT = {"frame", "packet"}
_MAYBE_COUNT = {"index", "idx", "counter", "seq", "sequence", "step", "number", "tick", "count"}
_MAYBE_COUNT |= {"ticks", "cnt", "pkt", "nframe", "frames", "image", "img"}
_ROW = {"sample", "row", "id", "n", "no", "nr", "num", "unnamed", "bodyparts", "coords"}
_FILLER = {"in", "of", "since", "start", "local", "relative"}
_FILLER |= {"header", "system", "device", "host", "field", "video", "camera"}
_DIAL = {"hour": 3600, "minute": 60, "min": 60, "second": 1, "sec": 1}
_KNOWN = {*_UNIT_WORDS, *_CALENDAR, *_TIME, *_MAYBE_TIME, *_COUNT, *_MAYBE_COUNT, *_ROW, *_FILLER}


class Clock(NamedTuple):
    place: int
    name: str
    counts: bool
    """Whether it counts frames, rather than time."""
    unit: float | None
    """In seconds, if the file says."""
    parts: tuple[tuple[int, float], ...] = ()
    """The columns that add to its seconds, such as `hour` or ROS's `nanosec`, and their units."""

    @property
    def places(self) -> list[int]:
        return [self.place, *(place for place, _ in self.parts)]

    @property
    def of_video(self) -> bool:
        return self.counts and "frame" in _words(self.name)


def is_clock_name(name: str) -> bool:
    words = _words(name)
    return words <= _KNOWN and bool(words & (_TIME | _COUNT | _CALENDAR))


def may_be_clock(name: str) -> bool:
    return bool(_words(name) & _KNOWN)


def find_clocks(
    names: Sequence[str], starts: Mapping[int, Times], stamps: Sequence[int]
) -> tuple[set[int], Clock | None]:
    """All the clocks, given the `starts` of the columns that may be one, and the best of them."""
    found, ranked = set(), []
    for place, values in starts.items():
        name, words, steps = names[place], _words(names[place]), np.diff(values)
        dated = not name and len(steps) > 0 and epoch_unit(values[0]) and _rising(values) > 0.9
        timed = bool(words & (_TIME | _MAYBE_TIME)) and not words & _MAYBE_COUNT
        unit = _unit(name)
        if place in stamps or dated:
            rank, timed, unit = 4, True, None if dated else 1.0
        elif name or (place == 0 and any(names)):
            rank = _rank(name, values, timed, unit)
        else:
            continue
        if rank:
            found.add(place)
        if rank and steps.any() and (timed or not words & _CALENDAR):
            orderly = not timed or place in stamps or -steps.min() < np.ptp(values) / 10
            merit = orderly, rank, round(_rising(values), 1), bool(unit), -abs(values[0])
            ranked.append((merit, name.casefold(), Clock(place, name, not timed, unit)))
    best = max(ranked)[2] if ranked else None
    dial = {_DIAL.get(names[place].casefold().removesuffix("s"), 0): place for place in starts}
    fraction = _fraction(names, starts)
    hands = {dial.get(1), dial.get(60), *dict(fraction)}
    if {1, 60, 3600} <= dial.keys() and (not best or best.place in hands):
        best = Clock(dial[1], names[dial[1]], False, 1.0, ((dial[60], 60), (dial[3600], 3600)))
    if best and best.unit == 1 and not (starts[best.place].round(5) % 1).any():
        best = best._replace(parts=best.parts + fraction)
    return found | {*(best.places if best else ())}, best


def _fraction(names: Sequence[str], starts: Mapping[int, Times]) -> tuple[tuple[int, float], ...]:
    """The column that has the rest of a time in whole seconds. It falls back every second."""
    for place, values in starts.items():
        unit = _unit(names[place]) or 1
        falls = unit == 1e-9 or (np.diff(values) < 0).any()
        if _words(names[place]) <= _KNOWN and unit < 1 and values.max() * unit < 1 and falls:
            return ((place, unit),)
    return ()


def epoch_unit(tick: float) -> float | None:
    """The unit in which `tick` is a Unix time between 2001 and 2039."""
    return next((unit for unit in UNITS if unit <= 1 and 1e9 <= tick * unit < 2.2e9), None)


def stamp_seconds(cells: Any) -> Times:
    """Unix times for ISO dates. Of other dates only the time of day is used, so that the order of
    day and month does not matter. NaN where a cell is neither."""
    cells = arrow.utf8_trim_whitespace(cells)
    for zone in (None, "UTC"):
        with suppress(pa.ArrowInvalid):
            nanoseconds = cells.cast(pa.timestamp("ns", zone)).cast(pa.int64())
            return np.asarray(np.asarray(nanoseconds) * 1e-9)
    cells = arrow.replace_substring_regex(cells, PACKED, r"\1:\2:\3.\4\5")
    parts = arrow.extract_regex(cells, STAMP)

    def part(name: str, before: str = "0") -> Times:
        text = arrow.binary_join_element_wise(before, arrow.struct_field(parts, name), "")
        return np.asarray(text.cast(pa.float64()), np.float64)

    half = arrow.utf8_lower(arrow.struct_field(parts, "half")).fill_null("")
    morning, evening = (np.asarray(arrow.equal(half, each)) for each in ("am", "pm"))
    hours = np.where(morning | evening, part("h") % 12 + 12 * evening, part("h"))
    return np.asarray(hours * 3600 + part("m") * 60 + part("s") + part("f", "0."))


def numbers_frames(name: str, cells: Sequence[str]) -> bool:
    """Whether a column of text counts frames, as names like `img_0042.jpg` do."""
    if not (_words(name) == {"frame"} or all(re.search(_PICTURE, cell) for cell in cells)):
        return False
    numbers = named_numbers(pa.array(cells, pa.string()))
    alike = len({re.sub(_NUMBERED, "", cell) for cell in cells}) == 1
    if not alike or np.isnan(numbers).any() or _rising(numbers) <= 0.9:
        return False
    # Times would pass for lost rows: 33, 67, 100 have no stride, and 090100 follows 090059.
    steps = np.diff(numbers).astype(np.int64)
    dial = (numbers % 100 < 60).all() and numbers.max() >= 100
    return np.gcd.reduce(steps) in steps and not dial


def named_numbers(cells: Any) -> Times:
    """The last number in each name, or NaN."""
    numbers = arrow.struct_field(arrow.extract_regex(cells, _NUMBERED), "number")
    return np.asarray(numbers.cast(pa.float64()), np.float64)


def _rank(name: str, values: Times, timed: bool, unit: float | None) -> int:
    """How good a clock a column is, or 0. One whose name is not plain must behave like a clock."""
    words = _words(name)
    if is_clock_name(name):
        return 4 if timed else 3
    if _rising(values) <= 0.9:
        return 0
    if timed and words <= _KNOWN:
        return 4
    if timed:
        return 0 if len(values) < 5 or np.diff(values).min() < 0 else 4 if unit else 2
    counting = not name or (words <= _KNOWN and bool(words & (_MAYBE_COUNT | _ROW)))
    return int(counting and not (values % 1).any())


def _unit(name: str) -> float | None:
    return min((_UNIT_WORDS[word] for word in _words(name) & _UNIT_WORDS.keys()), default=None)


def _rising(values: Times) -> float:
    return np.count_nonzero(np.diff(values) > 0) / max(len(values) - 1, 1)


def _words(name: str) -> set[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", name).casefold()
    spaced = re.sub(r"\b(time|date|frame|packet|sample|unix|epoch)", r"\1 ", spaced)
    return set(re.findall(r"[^\W\d]+", spaced.replace("timestamp", "time stamp")))
