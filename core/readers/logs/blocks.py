"""A log's rows as numbers, a few megabytes at a time."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from foreact.core.errors import DataError
from foreact.core.input.frames import MAX_MAGNITUDE
from foreact.core.input.timestamps import Times
from foreact.core.readers.cells import MISSING, number
from foreact.core.readers.logs.clocks import named_numbers, stamp_seconds
from foreact.core.readers.logs.header import FLAGS, Header, kind, without_comments
from foreact.core.readers.logs.roles import Roles
from foreact.core.readers.problems import at, decode
from foreact.core.readers.table import split, too_wide
from foreact.core.rows import Floats

BLOCK_BYTES, AHEAD = 1 << 22, 2
MAX_CELL_LINES = 100
_TOTAL = re.compile(r"\W*(total|sum|mean|average)\W*", re.IGNORECASE)
_NULLS = sorted({form(each) for each in MISSING for form in (str, str.upper, str.title)} | {"NaN"})


class ParsedBlock(NamedTuple):
    lines: Sequence[int]
    features: Floats
    ticks: Times
    sources: list[Any]


def read_blocks(file: IO[bytes]) -> Iterator[bytes]:
    """Whole lines, and never half of a quoted cell."""
    while block := file.read(BLOCK_BYTES):
        parts = [block, file.readline()]
        quotes = sum(part.count(b'"') for part in parts if b'"' in part)
        while quotes % 2 and len(parts) < MAX_CELL_LINES:
            parts.append(file.readline())
            quotes += parts[-1].count(b'"')
        yield b"".join(parts)


class Parser:
    """One log's."""

    def __init__(self, header: Header, roles: Roles) -> None:
        self.header, self.roles, self.line = header, roles, header.line
        self.filled = set[int]()
        """The features that have had a number."""
        self.texts = set[int]()
        """Those that began empty, and then had text."""

    def parse(self, texts: Iterator[bytes]) -> Iterator[ParsedBlock]:
        """Arrow works ahead in other threads, while this one takes in what it has parsed."""
        with ThreadPoolExecutor(AHEAD) as pool:
            jobs = ((text, pool.submit(self._parse_plain, text)) for text in texts)
            waiting = deque(islice(jobs, AHEAD))
            while waiting:
                text, job = waiting.popleft()
                waiting.extend(islice(jobs, 1))
                if (table := job.result()) is None:
                    table, lines = self._parse_any(text)
                else:
                    lines = range(self.line, self.line + len(table))
                    self.line += len(table)
                if lines:
                    if not waiting:
                        self._refuse_totals(text, lines[-1])
                    yield self._block(table, lines)

    def _refuse_totals(self, text: bytes, line: int) -> None:
        """The word may stand in a column that is not otherwise read."""
        header, last = self.header, text.rstrip().rpartition(b"\n")[2].decode(errors="replace")
        for place, cell in enumerate(last.split(header.separator)[: len(header.names)]):
            if _TOTAL.fullmatch(cell) and all(row[place] != cell for row in header.sample[:-1]):
                raise header.fault(line, place, "a reading", cell)

    def _block(self, table: Any, lines: Sequence[int]) -> ParsedBlock:
        features = np.full((len(self.roles.features), len(lines)), np.nan, np.float32)
        for row, place in zip(features, self.roles.features, strict=True):
            if place not in self.texts and table[str(place)].null_count < len(lines):
                values = np.asarray(table[str(place)].cast(pa.float64()))
                if max(-np.fmin.reduce(values), np.fmax.reduce(values)) > MAX_MAGNITUDE:
                    bad = int((np.abs(values) > MAX_MAGNITUDE).argmax())
                    raise self.header.fault(
                        lines[bad], place, "a finite number", float(values[bad])
                    )
                row[:] = values
                self.filled.add(place)
        sources = [] if self.roles.source is None else table[str(self.roles.source)].chunks
        return ParsedBlock(
            lines, np.ascontiguousarray(features.T), self._ticks(table, lines), sources
        )

    def _ticks(self, table: Any, lines: Sequence[int]) -> Times:
        if (clock := self.roles.clock) is None:
            return np.empty(0)
        cells = table[str(clock.place)]
        readers = {"stamp": stamp_seconds, "text": named_numbers}
        ticks = readers.get(self.header.kinds[clock.place], np.asarray)(cells)
        for place, unit in clock.parts:
            ticks = ticks + np.asarray(table[str(place)]) * unit
        if not np.isfinite(ticks).all():
            bad = int(np.isfinite(ticks).argmin())
            raise self.header.fault(lines[bad], clock.place, "a time", cells[bad].as_py() or "")
        return ticks

    def _types(self) -> dict[int, Any]:
        """Of the columns that are needed."""
        roles, special = self.roles, {"flag": pa.bool_(), "stamp": pa.string(), "text": pa.string()}
        timing = roles.clock.places if roles.clock else ()
        types = {
            place: special.get(self.header.kinds[place], pa.float64())
            for place in (*roles.features, *timing)
            if place not in self.texts
        }
        return types if roles.source is None else types | {roles.source: pa.string()}

    def _parse_plain(self, text: bytes) -> Any:
        """Arrow's quick way, if every line is a sound row. It gives what `_parse_any` would."""
        separator, types, clock = self.header.separator, self._types(), self.roles.clock
        if separator == " " and (b"  " in text or b" " in (text[:1], text.rstrip(b"\r\n")[-1:])):
            text = b"\n".join(b" ".join(line.split()) for line in text.splitlines())
        # Rows may lack the empty cells at the header's end.
        width = text[: text.find(b"\n")].count(separator.encode()) + 1
        width = max(min(width, len(self.header.names)), max(types, default=0) + 1)
        conversion = pyarrow.csv.ConvertOptions(
            include_columns=list(map(str, types)),
            column_types={str(place): each for place, each in types.items()},
            null_values=_NULLS,
            strings_can_be_null=True,
            decimal_point=max(self.header.marks),
        )
        with suppress(pa.ArrowInvalid):
            table = pyarrow.csv.read_csv(
                pa.py_buffer(text),
                pyarrow.csv.ReadOptions(column_names=list(map(str, range(width)))),
                pyarrow.csv.ParseOptions(delimiter=separator),
                conversion,
            )
            count = np.count_nonzero(np.frombuffer(text, np.uint8)[:-1] == ord("\n")) + 1
            keys = (clock.place if clock else None, self.roles.source)
            blanks = any(table[str(key)].null_count for key in keys if key is not None)
            if len(table) == count and not blanks:
                return table
        return None

    def _parse_any(self, text: bytes) -> tuple[Any, Sequence[int]]:
        """Cell by cell, for a block with comments, odd spellings or faults."""
        path, names, separator = self.header.path, self.header.names, self.header.separator
        texts = decode(path, text, self.line).replace("\ufeff", "").split("\n")
        rows, lines = [], []
        for line, cells in split(path, without_comments(texts), separator, self.line):
            if any(cells[len(names) :]):
                raise DataError(f"{at(path, line)}: {too_wide(len(names), len(cells), separator)}")
            if any(cells) and not any(names) and any(self.header.sample[0][len(cells) :]):
                raise DataError(
                    f"{at(path, line)}: expected {len(names)} numbers, got {len(cells)}"
                )
            row = cells[: len(names)] + [""] * (len(names) - len(cells))
            # Without a clock, a row of empty cells is all that shows of a missing frame.
            blank = not (any(cells) if self.roles.clock else cells)
            if not blank and not (any(names) and row == names):
                rows.append(row)
                lines.append(line)
        self.line += len(texts) - 1
        columns = {}
        for place, wanted in self._types().items():
            cells = [row[place] for row in rows]
            if wanted == pa.string():
                columns[str(place)] = pa.array(cells, wanted)
            else:
                columns[str(place)] = pa.array(self._numbers(place, cells, lines), pa.float64())
        return pa.table(columns), lines

    def _numbers(self, place: int, cells: list[str], lines: list[int]) -> list[float | None]:
        values: list[float | None] = []
        for cell, line in zip(cells, lines, strict=True):
            try:
                word = (lower := cell.lower()) in MISSING or lower in FLAGS
                values.append(FLAGS.get(lower) if word else number(cell, self.header.marks))
            except ValueError as error:
                if self.header.kinds[place] or place in self.filled or "number" in map(kind, cells):
                    raise self.header.fault(line, place, str(error), cell) from None
                self.texts.add(place)
                return [None] * len(cells)
        return values
