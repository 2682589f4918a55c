"""What each column of a log is for, judged by its name and its first cells."""

import re
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from foreact.core.input.timestamps import Times
from foreact.core.readers.cells import number
from foreact.core.readers.logs import clocks
from foreact.core.readers.logs.header import Header, kind
from foreact.core.readers.options import Options
from foreact.core.readers.table import heading

_SOURCE = re.compile(
    r"(landmark|joint|key_?point|marker|body_?part|hand|person|sensor|device|tag|type|)"
    r"_?(id|index|name|type)?"
)
_LABEL = re.compile(r"(label|action|activity|class|subject|participant)_?(id|label|code)?")
"""These would give the answer away, or tell the model who it is."""


class Roles(NamedTuple):
    features: list[int]
    clock: clocks.Clock | None
    source: int | None
    """Says which landmark or sensor a row is of, where several take turns."""
    left_out: dict[int, str]
    """With the reason."""


def assign_roles(header: Header, options: Options) -> Roles:
    """What the model was trained on stays a feature."""
    names, kinds, rows, model = header.names, header.kinds, header.sample, options.model
    places = range(len(names))
    source = next((place for place in places if _takes_turns(header, place)), None)
    if source is not None:
        own = [row for row in rows if row[source] == rows[0][source]]
        rows = own if len(own) > 2 else rows
    stamps = [place for place in places if kinds[place] == "stamp"]
    by_position = model and not any(names) and model.feature_dim == len(names)
    starts: dict[int, Times] = {}
    for place in places:
        likely = (
            clocks.may_be_clock(names[place]) if names[place] else place < 2 and not by_position
        )
        if place in stamps or (likely and kinds[place] == "number" and place != source):
            cells = [row[place] for row in rows if kind(row[place]) == kinds[place]]
            with suppress(ValueError):
                starts[place] = (
                    clocks.stamp_seconds(pa.array(cells, pa.string()))
                    if place in stamps
                    else np.array([number(cell, header.marks) for cell in cells])
                )
    if not any(names) and not stamps and 0 in starts and _are_seconds(starts[0], options.fps):
        names = ["seconds", *names[1:]]
    for place in (place for place in places if kinds[place] == "text"):
        if clocks.numbers_frames(names[place], cells := [row[place] for row in rows if row[place]]):
            starts[place] = clocks.named_numbers(pa.array(cells, pa.string()))
            names = [*names[:place], "frame", *names[place + 1 :]]
    timing, clock = clocks.find_clocks(names, starts, stamps)
    for place in () if clock else places:
        odd = {row[place] for row in rows if ":" in row[place]}
        if kinds[place] == "text" and clocks.is_clock_name(names[place]) and len(odd) > 1:
            raise header.fault(header.line, place, "a time like 2026-03-02 09:00:00.2", min(odd))
    learned = {*model.columns, *map(str.casefold, model.vocabulary)} if model else set()
    left_out = {place: "text" for place in places if kinds[place] == "text"}
    for place in places:
        if place in stamps or names[place].casefold() not in learned:
            if place in timing or place in stamps:
                left_out[place] = "a clock"
            elif _LABEL.fullmatch(heading(names[place])):
                left_out[place] = "a label"
    source = source if clock else None
    features = [place for place in places if place not in left_out and place != source]
    used = (source, *(clock.places if clock else ()))
    return Roles(features, clock, source, {p: why for p, why in left_out.items() if p not in used})


def _are_seconds(values: Times, fps: float | None) -> bool:
    """Whether a column with no name rises by fractions, as steadily as a clock at that rate."""
    if len(values) < 10 or not (values % 1).any() or (steps := np.diff(values)).min() <= 0:
        return False
    return bool(np.median(np.abs(steps * (fps or 1 / np.median(steps)) - 1)) < 0.2)


def _takes_turns(header: Header, place: int) -> bool:
    """A column of numbers that is headed `sensor` or `joint` alone is a reading."""
    name, cells = heading(header.names[place]), [row[place] for row in header.sample]
    if not name or not (match := _SOURCE.fullmatch(name)):
        return False
    thing, label = match.groups()
    naming = header.kinds[place] == "text" or label or thing == "landmark"
    recurring = thing or (label == "id" and len({*cells}) < len(cells))
    turns = sum(one != other for one, other in pairwise(cells))
    return bool(naming and recurring) and 3 * turns > len(cells)
