"""Reading the files of one part."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from foreact.core.errors import DataError, parse
from foreact.core.recording.format import FORMAT, PartHeader, Remark
from foreact.core.rows import Rows

CHUNK = 4096


@dataclass(frozen=True, eq=False)
class StreamPart:
    """Frames are numbered as in the stream."""

    path: Path
    header: PartHeader
    remarks: list[Remark]
    stop: int

    @property
    def first(self) -> int:
        return self.header.first

    @property
    def live(self) -> int:
        """The first frame that is not replay."""
        return self.header.first + self.header.replayed

    def rows(self, first: int, stop: int) -> Rows:
        row = self.header.row
        return np.memmap(self.path, row, "r", (first - self.first) * row.itemsize, stop - first)

    def chunks(self, first: int, stop: int) -> Iterator[Rows]:
        return (self.rows(at, min(at + CHUNK, stop)) for at in range(first, stop, CHUNK))

    def shared(self, other: "StreamPart") -> range:
        return range(max(self.first, other.first), min(self.stop, other.stop))

    def agrees(self, other: "StreamPart") -> bool:
        """Whether the frames that both hold are the same."""
        shared = self.shared(other)
        pairs = zip(
            *(each.chunks(shared.start, shared.stop) for each in (self, other)), strict=True
        )
        # A newer version of a label model may have more flags.
        field = "action" if self.header.row.names else ...
        return all(np.array_equal(own[field], theirs[field]) for own, theirs in pairs)


def read_lines(path: Path) -> list[Any]:
    """A part's `.jsonl`, up to where it was cut off."""
    lines = []
    for line in path.read_bytes().split(b"\n")[:-1]:
        try:
            lines.append(orjson.loads(line))
        except orjson.JSONDecodeError:
            break
    return lines


def format_of(lines: list[Any]) -> object:
    return lines[0].get("format") if isinstance(lines[0], dict) else None


def make_part(path: Path, lines: list[Any], kind: type[PartHeader] = PartHeader) -> StreamPart:
    try:
        if isinstance(found := format_of(lines), int) and found > FORMAT:
            raise DataError(f"its format {found} is newer than {FORMAT}; upgrade foreact")
        header = parse(kind, lines[0], error=DataError)
        remarks = [parse(Remark, line, error=DataError) for line in lines[1:]]
    except DataError as error:
        raise DataError(f"{path}: {error}") from None
    frames = path.with_suffix(".frames").resolve()
    count = frames.stat().st_size // header.row.itemsize if frames.is_file() else 0
    return StreamPart(frames, header, remarks, header.first + count)
