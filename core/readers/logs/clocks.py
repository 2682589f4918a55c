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
    r"(?:^|[ T_])(?:(?P<h>\d+):)?(?P<m>\d+):(?P<s>\d\d)(?:[.,:](?P<f>\d+))?"
    r" ?(?P<half>[AaPp][Mm])? ?(?:Z|UTC|GMT)?(?:[-+]\d\d:?\d*)?$"
)
UNITS = {
    1.0: ("seconds", "s", "sec", "secs"),
    1e-3: ("milliseconds", "ms", "msec", "millis"),
    1e-6: ("microseconds", "us", "μs", "usec", "micros"),
    1e-9: ("nanoseconds", "ns", "nsec", "nsecs", "nanos", "nanosec", "nano"),
    60.0: ("minutes", "min"),
    86_400.0: ("days",),
}

_UNIT_WORDS = {word: unit for unit, words in UNITS.items() for word in words}
_CALENDAR = {"date", "year", "month", "day", "hour", "minute", "second"}
_TIME = {"time", "stamp", "epoch", "elapsed", "uptime", "zeit", "temps", "tiempo", "unix", "utc"}
_TIME |= _UNIT_WORDS.keys() - {"s", "min", "days", "ms", "us", "μs", "ns"}
_MAYBE_TIME = {"t", "ts", "ms", "us", "ns", "clock"}
_COUNT = {"frame", "packet"}
_MAYBE_COUNT = {"index", "idx", "counter", "seq", "sequence", "step", "number", "tick", "count"}
_ROW = {"sample", "row", "id", "n", "no", "nr", "num", "unnamed", "bodyparts", "coords"}
_FILLER = {
    "in",
    "of",
    "since",
    "start",
    "local",
    "relative",
    "header",
    "system",
    "device",
    "host",
    "field",
}
_KNOWN = {*_UNIT_WORDS, *_CALENDAR, *_TIME, *_MAYBE_TIME, *_COUNT, *_MAYBE_COUNT, *_ROW, *_FILLER}


class Clock(NamedTuple):
    place: int
    name: str
    counts: bool
    """Whether it counts frames, rather than time."""
    unit: float | None
    """In seconds, if the file says."""
    nanoseconds: int | None = None
    """The column that has the rest of a time in whole seconds, as ROS writes it."""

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
        unit = min((_UNIT_WORDS[word] for word in words & _UNIT_WORDS.keys()), default=None)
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
    if not ranked:
        return found, None
    best = max(ranked)[2]
    if best.unit == 1 and best.place not in stamps and not (starts[best.place] % 1).any():
        rests = (each.place for *_, each in ranked if each.unit == 1e-9)
        best = best._replace(nanoseconds=next((p for p in rests if starts[p].max() < 1e9), None))
    return found, best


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
    parts = arrow.extract_regex(cells, STAMP)

    def part(name: str, before: str = "0") -> Times:
        text = arrow.binary_join_element_wise(before, arrow.struct_field(parts, name), "")
        return np.asarray(text.cast(pa.float64()), np.float64)

    half = arrow.utf8_lower(arrow.struct_field(parts, "half")).fill_null("")
    morning, evening = (np.asarray(arrow.equal(half, each)) for each in ("am", "pm"))
    hours = np.where(morning | evening, part("h") % 12 + 12 * evening, part("h"))
    return np.asarray(hours * 3600 + part("m") * 60 + part("s") + part("f", "0."))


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


def _rising(values: Times) -> float:
    return np.count_nonzero(np.diff(values) > 0) / max(len(values) - 1, 1)


def _words(name: str) -> set[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", name).casefold()
    spaced = re.sub(r"\b(time|date|frame|packet|sample|unix|epoch)", r"\1 ", spaced)
    return set(re.findall(r"[^\W\d]+", spaced.replace("timestamp", "time stamp")))
