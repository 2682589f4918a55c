"""Which parts are one activity, and the unbroken stretches of it that become recordings.

A client may resume on any replica, and several may share a stream id. Parts belong together if
their client gave them the same `activity`. If it gave none, a resumed part joins the one activity
whose frames it replays; where that is in doubt it stays apart, and so never gets others' labels.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from foreact.core.recording.format import MAX_HOLE_SECONDS, PartHeader
from foreact.core.recording.parts import StreamPart
from foreact.core.rows import Floats

RECENT = 256
"""How many of a stream id's activities a client that names none can go on with."""


class Activity:
    def __init__(self, part: StreamPart) -> None:
        self.parts: list[StreamPart] = []
        self.furthest = part
        self.ended: int | None = None
        """How many frames it had when its client said that it was over."""

    def add(self, part: StreamPart) -> None:
        self.parts.append(part)
        if part.stop > max(self.furthest.stop - 1, part.first):
            self.furthest = part
        self.ended = self.ended or next((each.ended for each in part.remarks if each.ended), None)

    def goes_on_in(self, part: StreamPart) -> bool:
        if self.ended is not None and part.stop > self.ended:
            return False
        own = self.furthest
        return own.agrees(part) if own.shared(part) else own.stop == part.first == part.live


class Excerpt(NamedTuple):
    """The frames that a stretch takes from one part."""

    part: StreamPart
    first: int
    stop: int


@dataclass
class Stretch:
    """Frames of an activity with no long hole in them. Its first part gives it its name."""

    activity: Activity
    excerpts: list[Excerpt] = field(default_factory=list)

    @property
    def header(self) -> PartHeader:
        return self.excerpts[0].part.header

    @property
    def first(self) -> int:
        return self.excerpts[0].first

    @property
    def stop(self) -> int:
        return self.excerpts[-1].stop

    @property
    def frames(self) -> int:
        return self.stop - self.first

    def holes(self) -> Iterator[slice]:
        for before, after in zip(self.excerpts, self.excerpts[1:], strict=False):
            yield slice(before.stop - self.first, after.first - self.first)

    def chunks(self) -> Iterator[Floats]:
        """Its features. A hole repeats the frame before it."""
        done, chunk = self.first, np.empty(0, self.header.row)
        for part, first, stop in self.excerpts:
            yield np.repeat(chunk[-1:], first - done, axis=0)
            for chunk in part.chunks(first, stop):
                yield chunk
            done = stop


def join(parts: Iterable[StreamPart]) -> list[Activity]:
    """In the order in which they began."""
    known: dict[object, Activity] = {}
    recent = defaultdict[object, deque[Activity]](lambda: deque(maxlen=RECENT))
    for part in sorted(parts, key=lambda each: (each.header.started, each.first)):
        header = part.header
        frames = header.fps, header.input == "features" and header.row
        key = header.from_client and header.stream, header.activity, frames
        if key not in known and not header.from_client:
            unnamed = recent[header.stream, frames]
            if (found := _resumed(part, unnamed)) is None:
                unnamed.append(found := Activity(part))
            known[key] = found
        known.setdefault(key, Activity(part)).add(part)
    return list(dict.fromkeys(known.values()))


def _resumed(part: StreamPart, activities: Iterable[Activity]) -> Activity | None:
    """Those that stop about where `part` goes on come first."""
    slack = max(MAX_HOLE_SECONDS * part.header.fps, 1)
    for near in (True, False) if part.live else ():
        close = (a for a in activities if (abs(a.furthest.stop - part.live) <= slack) == near)
        if fitting := [each for each in close if each.goes_on_in(part)]:
            return fitting[0] if len(fitting) == 1 else None
    return None


def cut_at_holes(activity: Activity) -> list[Stretch]:
    """Of frames that were sent twice, the later count: the client got no reply to the earlier."""
    stretches: list[Stretch] = []
    for part in sorted(activity.parts, key=lambda each: each.live):
        last = stretches[-1] if stretches else None
        if last is None or part.first - last.stop > MAX_HOLE_SECONDS * part.header.fps:
            if part.stop > part.live:
                stretches.append(Stretch(activity, [Excerpt(part, part.live, part.stop)]))
        elif part.stop > max(last.stop - 1, part.first):
            first = max(min(last.stop, part.live), part.first)
            last.excerpts[-1] = last.excerpts[-1]._replace(stop=min(last.stop, first))
            last.excerpts.append(Excerpt(part, first, part.stop))
    return stretches
