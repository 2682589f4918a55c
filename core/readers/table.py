"""A table as people save it, CSV or Excel: find its header, and give the columns asked for."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import time, timedelta
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from foreact.core.errors import DataError, quoted
from foreact.core.readers.labels import tidy
from foreact.core.readers.problems import Problems, at, read_text

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

WORKBOOKS = (".xlsx", ".xls", ".ods")
SUFFIXES = (".csv", ".tsv", *WORKBOOKS)
MAX_TITLE_ROWS = 50

Columns: TypeAlias = Mapping[str, Sequence[str]]
"""The headings that each column may have, best first."""
Lines: TypeAlias = Iterator[tuple[int, list[str]]]
Row: TypeAlias = tuple[str, dict[str, str]]
"""Where it is, and its cells by column."""


class Table(NamedTuple):
    rows: list[Row]
    separator: str


def read_table(path: Path, required: Columns, optional: Columns, problems: Problems) -> Table:
    """The rows under the header, less blank ones."""
    reading, line, headings, lines = _find_header(path, required)
    places = _places(at(path, line), headings, {**required, **optional})
    rows = []
    with problems.gather():
        for line, cells in lines:
            if any(cells[len(headings) :]):
                problems.add(
                    at(path, line),
                    f"expected {len(headings)} cells like the header, got {len(cells)}; put quotes "
                    f"around a value that contains {quoted(reading)}",
                )
                continue
            cells += [""] * (len(headings) - len(cells))
            row = {column: cells[place] for column, place in places.items()}
            # Files that were joined end to end repeat their header.
            repeated = all(_heading(cells[place]) == headings[place] for place in places.values())
            if any(row.values()) and not repeated:
                rows.append((at(path, line), row))
    return Table(rows, "" if path.suffix.lower() in WORKBOOKS else reading)


def from_records(records: Iterable[Mapping[Any, object]], columns: Columns) -> list[Row]:
    """Rows that a program holds, as if they had been read from a file."""
    rows = []
    for number, record in enumerate(records):
        where, cells = f"annotations[{number}]", list(record.values())
        places = _places(where, [_heading(str(key)) for key in record], columns)
        rows.append((where, {column: _text(cells[place]) for column, place in places.items()}))
    return rows


def has_columns(path: Path, required: Columns) -> bool:
    try:
        _find_header(path, required)
    except DataError:
        return False
    return True


def _find_header(path: Path, required: Columns) -> tuple[str, int, list[str], Lines]:
    """The separator or sheet that has it, its line, its headings and the lines below it."""
    workbook = path.suffix.lower() in WORKBOOKS
    found, nearest = [], (-1, list[str]())
    for reading, lines in _sheets(path) if workbook else _separations(path):
        for line, cells in islice(lines, MAX_TITLE_ROWS):
            headings = [_heading(cell) for cell in cells]
            present = sum(not set(names).isdisjoint(headings) for names in required.values())
            if present == len(required):
                found.append((reading, line, headings, lines))
                break
            if present > nearest[0] and any(cells):
                nearest = present, cells
    if not found:
        raise DataError(
            f"{path}: expected a header with the columns {', '.join(required)}, "
            f"got {quoted(nearest[1]) if nearest[1] else 'an empty file'}"
        )
    if workbook and len(found) > 1:
        sheets = " and ".join(quoted(each[0]) for each in found)
        raise DataError(f"{path}: expected the table on one sheet, found it on {sheets}")
    return found[0]


def _heading(cell: str) -> str:
    """`Start time (s)` is start_time. Any other unit stays, so it is never taken for seconds."""
    words = "_".join(re.findall(r"[^\W_]+", cell.casefold()))
    return re.sub(r"_(s|secs?|seconds)$", "", words)


def _places(where: str, headings: list[str], columns: Columns) -> dict[str, int]:
    places = {}
    for column, names in columns.items():
        if name := next((name for name in names if name in headings), None):
            if headings.count(name) > 1:
                raise DataError(f"{where}: expected one column {quoted(name)}, got several")
            places[column] = headings.index(name)
    return places


def _separations(path: Path) -> Iterable[tuple[str, Lines]]:
    text = read_text(path)
    return [(separator, _split(path, text, separator)) for separator in ",;\t|"]


def _split(path: Path, text: str, separator: str) -> Lines:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            yield line, [tidy(cell) for cell in cells]
            if reader.line_num > line and _swallows_rows(cells, separator):
                raise csv.Error("a quote is never closed")
            line = reader.line_num + 1
    except csv.Error as error:
        raise DataError(f"{at(path, line)}: {error}") from None


def _swallows_rows(cells: list[str], separator: str) -> bool:
    """Whether a cell of several lines holds what looks like a row of its own."""
    inner = (line for cell in cells for line in cell.split("\n")[1:])
    row = re.compile(rf'[{separator}] *"?\d[\d.,:]*"? *[{separator}]')
    return any(row.search(line) for line in inner)


def _sheets(path: Path) -> Iterable[tuple[str, Lines]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            merges = path.suffix.lower() != ".ods"
            sheets = [
                book.get_sheet_by_name(name, load_merged_cells=merges) for name in book.sheet_names
            ]
    except (CalamineError, OSError) as error:
        raise DataError(f"{path}: expected a workbook: {error}") from None
    return [(sheet.name, enumerate(_cells(sheet), 1)) for sheet in sheets]


def _cells(sheet: "CalamineSheet") -> list[list[str]]:
    """A cell that is merged downwards, as a video's name often is, counts in each of its rows."""
    rows = [[_text(cell) for cell in row] for row in sheet.to_python(skip_empty_area=False)]
    for (top, column), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:
            row[column : column + 1] = rows[top][column : column + 1]
    return rows


def _text(cell: object) -> str:
    if cell is None or cell != cell:
        return ""
    if isinstance(cell, timedelta):
        cell = cell.total_seconds()
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    return cell.isoformat() if isinstance(cell, time) else tidy(str(cell))
