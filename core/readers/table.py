"""A table as people save it, in text or in a workbook: its rows, and the header among them.

Python's `csv` splits all text into cells. `logs` hands long runs of plain numbers to Arrow.
"""

import csv
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from foreact.core.errors import DataError, quoted
from foreact.core.readers import workbook
from foreact.core.readers.labels import tidy
from foreact.core.readers.problems import Problems, at, read_text

SUFFIXES = (".csv", ".tsv", *workbook.SUFFIXES)
SEPARATORS = "\t;|,"
MAX_TITLE_ROWS = 60

Columns: TypeAlias = Mapping[str, Sequence[str]]
"""The headings that each column may have, best first."""
Lines: TypeAlias = Iterator[tuple[int, list[str]]]
Row: TypeAlias = tuple[str, dict[str, str]]
"""Where it is, and its cells by column."""


class Records(NamedTuple):
    rows: list[Row]
    separator: str = ""


class NoHeader(DataError):
    """The file is not this kind of table."""


def read_table(path: Path, required: Columns, optional: Columns, problems: Problems) -> Records:
    """The rows under the header, less blank ones."""
    reading, line, headings, lines = _find_header(path, required)
    places = _places(at(path, line), headings, {**required, **optional})
    rows = []
    with problems.gather():
        for line, cells in lines:
            if any(cells[len(headings) :]):
                problems.add(at(path, line), too_wide(len(headings), len(cells), reading))
                continue
            cells += [""] * (len(headings) - len(cells))
            row = {column: tidy(cells[place]) for column, place in places.items()}
            # Files that were joined end to end repeat their header.
            repeated = all(heading(cells[place]) == headings[place] for place in places.values())
            if any(row.values()) and not repeated:
                rows.append((at(path, line), row))
    return Records(rows, "" if path.suffix.lower() in workbook.SUFFIXES else reading)


def from_records(records: Iterable[Mapping[Any, object]], columns: Columns) -> Records:
    """Rows that a program holds, as if they had been read from a file."""
    rows = []
    for number, record in enumerate(records):
        where, cells = f"row {number}", [tidy(workbook.as_text(cell)) for cell in record.values()]
        places = _places(where, [heading(str(key)) for key in record], columns)
        rows.append((where, {column: cells[place] for column, place in places.items()}))
    return Records(rows)


def has_columns(path: Path, required: Columns) -> bool:
    try:
        _find_header(path, required)
    except DataError:
        return False
    return True


def readings(path: Path) -> list[tuple[str, Lines]]:
    """A workbook's sheets by name, or a text's rows under each separator."""
    if path.suffix.lower() in workbook.SUFFIXES:
        return [(name, enumerate(rows, 1)) for name, rows in workbook.read_sheets(path).items()]
    lines = read_text(path).split("\n")
    return [(separator, split(path, lines, separator)) for separator in SEPARATORS]


def split(path: Path, lines: Iterable[str], separator: str, first: int = 1) -> Lines:
    """Each row's line number and cells. A space as `separator` stands for any number of them."""
    ended = (line.strip(" ") + "\n" for line in lines)
    reader = csv.reader(ended, delimiter=separator, skipinitialspace=True)
    done = 0
    try:
        for cells in reader:
            yield first + done, [cell.strip() for cell in cells]
            if reader.line_num > done + 1 and _swallows_rows(cells, separator):
                raise csv.Error("a quote is never closed")
            done = reader.line_num
    except csv.Error as error:
        raise DataError(f"{at(path, first + done)}: {error}") from None


def too_wide(expected: int, got: int, separator: str) -> str:
    return (
        f"expected {expected} cells like the header, got {got}; put quotes around a value that "
        f"contains {quoted(separator)}"
    )


def heading(cell: str) -> str:
    """`Start time (s)` is start_time. Any other unit stays, so it is never taken for seconds."""
    words = "_".join(re.findall(r"[^\W_]+", tidy(cell).casefold()))
    return re.sub(r"_(s|secs?|seconds)$", "", words)


def _find_header(path: Path, required: Columns) -> tuple[str, int, list[str], Lines]:
    """The separator or sheet that has it, its line, its headings and the lines below it."""
    found, nearest, lacking = [], list[str](), list(required)
    for reading, lines in readings(path):
        for line, cells in _head(lines):
            headings = [heading(cell) for cell in cells]
            absent = [column for column, names in required.items() if not {*names} & {*headings}]
            if not absent:
                found.append((reading, line, headings, lines))
                break
            if (-len(absent), len(cells)) > (-len(lacking), len(nearest)) and any(cells):
                nearest, lacking = cells, absent
    if not found:
        got = ", ".join(map(quoted, nearest[:MAX_TITLE_ROWS])) or "an empty file"
        columns = "column" if len(lacking) == 1 else "columns"
        raise NoHeader(
            f"{path}: expected a header with the {columns} {', '.join(lacking)}, got {got}"
        )
    if path.suffix.lower() in workbook.SUFFIXES and len(found) > 1:
        sheets = " and ".join(quoted(each[0]) for each in found)
        raise DataError(f"{path}: expected the table on one sheet, found it on {sheets}")
    return found[0]


def _head(lines: Lines) -> Lines:
    """Under the wrong separator, even sound text may fail to split."""
    try:
        for line in islice(lines, MAX_TITLE_ROWS):  # noqa: UP028 - `lines` must stay open
            yield line
    except DataError:
        return


def _places(where: str, headings: list[str], columns: Columns) -> dict[str, int]:
    places = {}
    for column, names in columns.items():
        if name := next((name for name in names if name in headings), None):
            if headings.count(name) > 1:
                raise DataError(f"{where}: expected one column {quoted(name)}, got several")
            places[column] = headings.index(name)
    return places


def _swallows_rows(cells: list[str], separator: str) -> bool:
    """Whether a cell of several lines holds what looks like a row of its own."""
    inner = (line for cell in cells for line in cell.split("\n")[1:])
    row = re.compile(rf'(^|[{separator}]) *"?-?\d[\d.,:]*"? *[{separator}]')
    return any(row.search(line) for line in inner)
