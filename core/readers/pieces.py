"""The recorder's pieces, and which of them are one activity.

A client may resume a stream on any replica, resend frames that were already saved, and use its
stream id again tomorrow. No replica knows of the others, so the frames themselves decide.
"""

from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path

import numpy as np
import orjson

from foreact.core.errors import DataError, parse
from foreact.core.readers.problems import Problems
from foreact.core.recording.recorder import FORMAT, Event, Header
from foreact.core.rows import Floats

RECENT = 8
"""How many of a stream's activities a resending client can reach back into."""
CHUNK = 4096


@dataclass(frozen=True)
class Piece:
    path: Path
    header: Header
    events: list[Event]
    stop: int

    @property
    def first(self) -> int:
        return self.header.first

    def frames(self, first: int, stop: int) -> Floats:
        """Mapped, and numbered as in the stream."""
        width = self.header.width
        offset = (first - self.first) * width * 4
        return np.memmap(self.path, "<f4", "r", offset, (stop - first, width))


class Claim(IntEnum):
    """Why a piece would belong to an activity, from the weakest reason up."""

    NONE = 0
    COMES_LATER = 1
    """After a hole, or with no frames and only truth."""
    SAME_FRAMES = 2
    CARRIES_ON = 3
    SAME_CONNECTION = 4


@dataclass(eq=False)
class Activity:
    pieces: list[Piece] = field(default_factory=list)

    @property
    def stop(self) -> int:
        return max(piece.stop for piece in self.pieces)

    @property
    def ended(self) -> int | None:
        """How many frames it had when its client said that it was over."""
        return next((e.ended for piece in self.pieces for e in piece.events if e.ended), None)

    def claim(self, piece: Piece, *, latest: bool) -> Claim:
        for own in self.pieces:
            if own.header.connection == piece.header.connection:
                same = own.header.activity == piece.header.activity
                return Claim.SAME_CONNECTION if same else Claim.NONE
        if self.ended is not None and piece.stop > self.ended:
            return Claim.NONE
        if overlaps := [own for own in self.pieces if _shared(own, piece)]:
            return Claim.SAME_FRAMES if all(_agree(own, piece) for own in overlaps) else Claim.NONE
        if not latest or (piece.header.activity > 0 and self.stop > 0):
            return Claim.NONE
        if piece.first == self.stop:
            return Claim.CARRIES_ON
        return (
            Claim.COMES_LATER
            if piece.first > self.stop or piece.first == piece.stop
            else Claim.NONE
        )


def read_activities(folders: list[Path], problems: Problems) -> list[Activity]:
    """In the order in which they began."""
    pieces = {}
    for path in (path for folder in folders for path in folder.rglob("[!.]*.jsonl")):
        with problems.gather():
            if piece := _read_piece(path):
                pieces[path.name] = piece
    streams: dict[object, list[Activity]] = {}
    activities = []
    for piece in sorted(pieces.values(), key=lambda each: (each.header.started, each.first)):
        header = piece.header
        earlier = streams.setdefault((header.stream, header.fps, header.input, header.width), [])
        recent = reversed(earlier[-RECENT:])
        claims = {each: each.claim(piece, latest=each is earlier[-1]) for each in recent}
        if any(claims.values()):
            home = max(claims, key=claims.__getitem__)
        else:
            earlier.append(home := Activity())
            activities.append(home)
        home.pieces.append(piece)
    return activities


def _read_piece(path: Path) -> Piece | None:
    """Up to where it was cut off; None if that is within its header."""
    lines = []
    for line in path.read_bytes().split(b"\n")[:-1]:
        try:
            lines.append(orjson.loads(line))
        except orjson.JSONDecodeError:
            break
    if not lines:
        return None
    found = lines[0].get("format") if isinstance(lines[0], dict) else None
    try:
        if isinstance(found, int) and found > FORMAT:
            raise DataError(f"its format {found} is newer than {FORMAT}; upgrade foreact")
        header = parse(Header, lines[0], error=DataError)
        events = [parse(Event, line, error=DataError) for line in lines[1:]]
    except DataError as error:
        raise DataError(f"{path}: {error}") from None
    frames = path.with_suffix(".frames").resolve()
    count = frames.stat().st_size // (header.width * 4) if frames.is_file() else 0
    return Piece(frames, header, events, header.first + count)


def _shared(one: Piece, other: Piece) -> range:
    return range(max(one.first, other.first), min(one.stop, other.stop))


def _agree(one: Piece, other: Piece) -> bool:
    shared = _shared(one, other)
    spans = ((first, min(first + CHUNK, shared.stop)) for first in shared[::CHUNK])
    return all(np.array_equal(one.frames(*span), other.frames(*span)) for span in spans)
