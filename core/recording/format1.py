"""Streams that release 0.1 recorded.

Their parts say neither which activity they belong to, so the frames decide, nor what they are
called: that went by their order. The names are written down the first time that they are read.
"""

from collections.abc import Iterable
from contextlib import suppress
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from foreact.core.files import atomic
from foreact.core.manifest import read_versioned
from foreact.core.recording.activities import Activity
from foreact.core.recording.format import PartHeader, line
from foreact.core.recording.parts import StreamPart, make_part

NAMES = ".format1-names.json"
RECENT = 8
"""How many of a stream's activities a resending client can reach back into."""


class _OldHeader(PartHeader):
    @cached_property
    def row(self) -> np.dtype[Any]:
        """Labels too were stored as numbers."""
        return np.dtype(("<f4", (self.width,)))


class _Names(BaseModel):
    format: int = 1
    names: dict[str, str] = {}


class _Claim(IntEnum):
    """Why a part would belong to an activity, from the weakest reason up."""

    NONE = 0
    COMES_LATER = 1
    """After a hole, or with no frames and only truth."""
    SAME_FRAMES = 2
    CARRIES_ON = 3
    SAME_CONNECTION = 4


def read_part(path: Path, lines: list[Any]) -> StreamPart:
    """Its `activity` is its connection and the count of resets on that."""
    activity = f"{lines[0].get('connection')} {lines[0].get('activity')}"
    header = lines[0] | {"id": path.stem, "activity": activity, "from_client": False}
    return make_part(path, [header, *lines[1:]], _OldHeader)


def join(parts: Iterable[StreamPart]) -> list[Activity]:
    """In the order in which they began."""
    streams: dict[object, list[Activity]] = {}
    connections: dict[Activity, dict[str, str]] = {}
    for part in sorted(parts, key=lambda each: (each.header.started, each.first)):
        header = part.header
        earlier = streams.setdefault((header.stream, header.fps, header.input, header.width), [])
        claims = {
            each: _claim(each, connections[each], part, latest=each is earlier[-1])
            for each in reversed(earlier[-RECENT:])
        }
        if any(claims.values()):
            home = max(claims, key=claims.__getitem__)
        else:
            earlier.append(home := Activity(part))
        home.add(part)
        connection, _, resets = header.activity.rpartition(" ")
        connections.setdefault(home, {})[connection] = resets
    return list(connections)


def _claim(
    activity: Activity, connections: dict[str, str], part: StreamPart, *, latest: bool
) -> _Claim:
    connection, _, resets = part.header.activity.rpartition(" ")
    if connection in connections:
        return _Claim.SAME_CONNECTION if connections[connection] == resets else _Claim.NONE
    if activity.ended is not None and part.stop > activity.ended:
        return _Claim.NONE
    stop = max(activity.furthest.stop, activity.parts[-1].stop)
    if part.first < stop and (overlaps := [own for own in activity.parts if own.shared(part)]):
        return _Claim.SAME_FRAMES if all(own.agrees(part) for own in overlaps) else _Claim.NONE
    if not latest or (resets != "0" and stop > 0):
        return _Claim.NONE
    if part.first == stop:
        return _Claim.CARRIES_ON
    return _Claim.COMES_LATER if part.first > stop or part.first == part.stop else _Claim.NONE


def keep_names(folder: Path, recordings: Iterable[tuple[PartHeader, str]]) -> dict[str, str]:
    """The name of every recording ever seen in `folder`, by the id of its first part.

    A stream's first recording has the stream's name; later ones add when they began.
    """
    file = folder / NAMES
    stored = read_versioned(_Names, file, 1).names if file.exists() else {}
    names, taken = dict(stored), set(stored.values())
    for header, name in recordings:
        if header.id not in names:
            name += f"@{header.started:%Y%m%dT%H%M%S}" if name in taken else ""
            while name in taken:
                name += "+"
            names[header.id] = name
            taken.add(name)
    if names != stored:
        with suppress(OSError), atomic(file) as draft:  # A read-only folder cannot change.
            draft.write_bytes(line(_Names(names=names)))
    return names
