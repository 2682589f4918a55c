"""A table of features as text, such as a sensor's log, read into frames."""

import io
import tempfile
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute
import pyarrow.csv

from foreact.core.errors import DataError
from foreact.core.input.steps import Numbers
from foreact.core.readers.arrays import CHUNK, Features, Scratch
from foreact.core.readers.logs.blocks import Parser, read_blocks
from foreact.core.readers.logs.header import read_header
from foreact.core.readers.logs.placement import Group, Placement, place
from foreact.core.readers.logs.roles import Roles, assign_roles
from foreact.core.readers.options import Labelled, Options
from foreact.core.readers.problems import at
from foreact.core.rows import Floats

MAX_SOURCES = 1000


def read_log(
    path: Path,
    file: IO[bytes],
    scratch: Scratch,
    options: Options,
    labelled: Labelled | None,
) -> Features:
    header, blocks = read_header(path, read_blocks(file))
    roles = assign_roles(header, options)
    parser, clock = Parser(header, roles), roles.clock
    with tempfile.TemporaryFile() as spool:
        rows = _Rows(parser, blocks, spool)
        kept = [place for place in roles.features if place in parser.filled]
        if not kept:
            raise DataError(f"{at(path, header.line)}: expected features, got none")
        notes = _left_out(parser, roles)
        columns = [header.names[place].casefold() for place in kept]
        if not all(columns) or any(map(str.isdecimal, columns)) or len({*columns}) < len(kept):
            columns = []
        groups: Sequence[Group] = [slice(None)]
        if clock is None:
            placed = Placement([np.arange(rows.count_to_last_number())], None, 0.0, [])
        else:
            if roles.source is not None:
                sources, groups = rows.by_source(roles.source)
                columns = [f"{source} {column}" for source in sources for column in columns]
            options = replace(options, fps=options.fps or header.fps) if clock.counts else options
            placed = place(rows.where, clock, np.frombuffer(rows.ticks), groups, options, labelled)
            notes.append(f"rows are placed by the column {header.name(clock.place)}")
        picked = [roles.features.index(place) for place in kept]
        features = scratch.keep(path, rows.frames(groups, placed.numbers, picked))
    return replace(
        features,
        columns=tuple(columns),
        fps=placed.fps or (header.fps and (options.fps or header.fps)),
        start=placed.start,
        notes=(*notes, *placed.notes),
    )


def as_text(frame: Any) -> bytes:
    """A data frame as the CSV file that it would be saved as."""
    index = getattr(frame, "index", None)
    if index is not None and (index.name or index.dtype.kind in "Mm"):
        frame = frame.reset_index(names=index.name or "time")
    table = pa.table({str(name): pa.array(frame[name]) for name in frame.columns})
    pyarrow.csv.write_csv(table, text := io.BytesIO())
    return text.getvalue()


def _left_out(parser: Parser, roles: Roles) -> list[str]:
    header = parser.header
    unused = {place: "empty" for place in roles.features if place not in parser.filled}
    unused = {place: why for place, why in unused.items() if header.names[place]}
    unused |= dict.fromkeys(parser.texts, "text") | roles.left_out
    listed = ", ".join(f"{header.name(place)} ({unused[place]})" for place in sorted(unused))
    return [f"left out the columns {listed}"] if listed else []


class _Rows:
    """All of a log. Its numbers wait in `spool` until the whole clock is known."""

    def __init__(self, parser: Parser, blocks: Iterator[bytes], spool: IO[bytes]) -> None:
        self.parser, self.spool = parser, spool
        self.firsts, self.lines = [0], list[Sequence[int]]()
        self.ticks, self.sources = bytearray(), list[Any]()
        for block in parser.parse(blocks):
            spool.write(block.features.data)
            self.firsts.append(self.firsts[-1] + len(block.lines))
            self.lines.append(block.lines)
            self.ticks += block.ticks.tobytes()
            self.sources += block.sources
        spool.flush()

    def where(self, row: int) -> str:
        block = bisect_right(self.firsts, row) - 1
        return at(self.parser.header.path, self.lines[block][row - self.firsts[block]])

    def count_to_last_number(self) -> int:
        """Spreadsheets leave empty rows below a table."""
        rows, stop = self._map(), self.firsts[-1]
        while np.isnan(rows[stop - 1]).all():
            stop -= 1
        return stop

    def by_source(self, place: int) -> tuple[list[str], list[Numbers]]:
        """The landmarks or sensors that take turns, and the rows of each."""
        names = pa.compute.utf8_trim_whitespace(pa.concat_arrays(self.sources)).dictionary_encode()
        found, codes = names.dictionary.to_pylist(), names.indices.to_numpy()
        if len(found) > MAX_SOURCES:
            header = self.parser.header
            raise header.fault(header.line, place, f"at most {MAX_SOURCES} values", len(found))
        rows = np.split(codes.argsort(kind="stable"), np.bincount(codes).cumsum()[:-1])
        order = sorted(range(len(found)), key=lambda code: (len(found[code]), found[code]))
        return [found[code].casefold() for code in order], [rows[code] for code in order]

    def frames(
        self, groups: Sequence[Group], numbers: list[Numbers], columns: list[int]
    ) -> Iterator[Floats]:
        """Each group's `columns` side by side, in the frames that `numbers` give."""
        total, width = max(int(each[-1]) for each in numbers) + 1, len(columns)
        size = max(CHUNK // (width * len(groups)), 1)
        for first in range(0, total, size):
            frames = np.full((min(size, total - first), len(groups), width), np.nan, np.float32)
            for source, (group, own) in enumerate(zip(groups, numbers, strict=True)):
                part = slice(*own.searchsorted([first, first + size]))
                rows = self._map()[part if isinstance(group, slice) else group[part]]
                rows = rows if rows.shape[1] == width else rows[:, columns]
                frames[own[part] - first, source] = rows
            yield frames.reshape(len(frames), -1)

    def _map(self) -> Floats:
        """Anew for each use, so that its pages do not add up in memory."""
        shape = self.firsts[-1], len(self.parser.roles.features)
        return np.memmap(self.spool, np.float32, "r", 0, shape)
