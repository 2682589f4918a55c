"""The head of a log: its separator, its names, and where its numbers begin."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from foreact.core.errors import DataError, quoted
from foreact.core.readers.cells import GROUPED, MISSING, NUMBER, decimal_marks, respelled
from foreact.core.readers.labels import tidy
from foreact.core.readers.logs.clocks import PACKED, STAMP, is_clock_name
from foreact.core.readers.problems import at, decode
from foreact.core.readers.table import MAX_TITLE_ROWS, SEPARATORS, split, too_wide

FLAGS = {"true": 1.0, "false": 0.0}
HEAD_BYTES, HEAD_LINES = 1 << 15, MAX_TITLE_ROWS + 40

# But not a spreadsheet's #N/A or #DIV/0!, which stands for a number.
_COMMENT = re.compile(r'"?(//|#(?!N/A|[A-Z/0]+[!?]))')
_RATE = re.compile(r"(?:update|sampl\w+) (?:rate|frequency)\W*(\d+\.?\d*) ?Hz", re.IGNORECASE)
_SPOILED = re.compile(r"-?\d+[.,]\d+ ?[^\d\s.,;|][^\s,;|]{0,5}|#[A-Z/0]+[!?]")
"""A number with a unit, or a spreadsheet's error. It is refused, not left out as text."""
_STAMP, _PACKED = re.compile(STAMP), re.compile(PACKED)


class Header(NamedTuple):
    path: Path
    separator: str
    names: list[str]
    """As written, one a column; empty where a column has none."""
    kinds: list[str]
    """The `kind` of most of each column's first cells."""
    marks: set[str]
    fps: float | None
    """If a line above the table states it."""
    line: int
    """Of the first row."""
    sample: list[list[str]]
    """The first rows."""

    def name(self, place: int) -> str:
        return quoted(self.names[place] or place + 1)

    def fault(self, line: int, place: int, expected: str, got: object) -> DataError:
        where = f"{at(self.path, line)}, column {self.name(place)}"
        return DataError(f"{where}: expected {expected}, got {quoted(got)}")


def read_header(path: Path, blocks: Iterator[bytes]) -> tuple[Header, Iterator[bytes]]:
    """Also gives the blocks below it."""
    top = next(blocks, b"")
    count = max(len(top[:HEAD_BYTES].splitlines()), HEAD_LINES)
    head = top.splitlines(keepends=True)[:count]
    lines = decode(path, b"".join(head)).split("\n")
    bare = list(without_comments(lines))
    separator = _separator(path, [line for line in bare[:HEAD_LINES] if line.strip()][-9:])
    numbered = [(line, cells) for line, cells in split(path, bare, separator) if cells]
    rows = [cells for _, cells in numbered]
    judged = [list(map(kind, cells)) for cells in rows[:HEAD_LINES]]
    if not any(map(any, judged)):
        raise DataError(f"{path}: expected rows of numbers, got an empty file")
    later = judged[len(judged) // 2 :]
    widths = Counter(map(len, [row for row in later if any(row)] or judged))
    width = max(widths, key=lambda each: (widths[each], each))
    first = _first_row(rows, judged, _kinds(later, width))
    line = numbered[first][0]
    names = _names(path, lines[: line - 1], separator, _padded(rows[first:], width))
    sample, kinds = _padded(rows[first:], len(names)), _kinds(judged[first:], len(names))
    numeric = [place for place, each in enumerate(kinds) if each == "number"]
    marks = decimal_marks((row[p] for row in sample[:HEAD_LINES] for p in numeric), separator)
    rate = _RATE.search("\n".join(lines[: line - 1]))
    fps = float(rate[1]) if rate and float(rate[1]) else None
    rest = top[sum(map(len, head[: line - 1])) :].removeprefix("\ufeff".encode())
    return Header(path, separator, names, kinds, marks, fps, line, sample), chain([rest], blocks)


def kind(cell: str) -> str:
    """`number`, `flag`, `stamp` (with a time of day), `text`, or nothing for a missing value."""
    cell = respelled(cell)
    if _PACKED.match(cell):
        return "stamp"
    if NUMBER.fullmatch(cell) or GROUPED.fullmatch(cell) or _SPOILED.fullmatch(cell):
        return "number"
    if cell.lower() in MISSING:
        return ""
    return "flag" if cell.lower() in FLAGS else "stamp" if _STAMP.search(cell) else "text"


def without_comments(lines: Iterable[str]) -> Iterator[str]:
    return ("" if _COMMENT.match(line) else line for line in lines)


def _separator(path: Path, lines: list[str]) -> str:
    """The first that cuts numbers out of most `lines`. A comma also stands before decimals, and a
    space also in dates and text, and after commas."""
    lines = [line for line in lines if any(map(str.isdigit, line))]
    for separator in (*SEPARATORS.replace(",", ""), " "):
        with suppress(DataError):
            rows = [cells for _, cells in split(path, lines, separator) if len(cells) > 1]
            if separator == " ":
                rows = [row for row in rows if not any(map(_has_separating_comma, row))]
            fitting = sum("number" in map(kind, row) for row in rows)
            if fitting and 2 * fitting >= len(lines):
                return separator
    return ","


def _has_separating_comma(cell: str) -> bool:
    decimal = NUMBER.fullmatch(cell) and not cell.endswith(",")
    return not decimal and bool(re.search(r"\d,|,-?\d", cell))


def _padded(rows: list[list[str]], width: int) -> list[list[str]]:
    return [row[:width] + [""] * (width - len(row)) for row in rows]


def _kinds(rows: list[list[str]], width: int) -> list[str]:
    counts = map(Counter, zip(*_padded(rows, width), strict=True))
    order = ("number", "flag", "stamp", "text")
    return [max(order, key=each.__getitem__) if each.keys() - {""} else "" for each in counts]


def _first_row(rows: list[list[str]], judged: list[list[str]], kinds: list[str]) -> int:
    """A row of mostly numbers is data. So are those above it, up to a title or a header."""
    valued = [place for place, each in enumerate(kinds) if each not in ("", "text")]
    valued = valued or list(range(len(kinds)))
    values = [[row[place] for place in valued if row[place]] for row in _padded(judged, len(kinds))]

    def heads(row: int) -> bool:
        """Whether it has names, units or a title."""
        if texts := values[row].count("text"):
            return 2 * texts >= len(values[row])
        short = len(rows[row]) < len(kinds) or not any(judged[row][1:])
        title = judged[row][0] == "text" and short and (kinds[0] != "text" or not values[row])
        return title or {*rows[row], ""} == {"-", ""}

    def counts(row: int) -> bool:
        """Whether it calls the columns 0, 1, 2, as pandas does."""
        cells, below = rows[row], rows[row + 1 : row + 10] or [[]]
        if judged[row][0] in ("", "text") and kinds[0] != "text":
            cells = cells[1:] if cells[1:2] == ["0"] else ["0", *cells[1:]]
        elif not all("." in "".join(each) for each in below):
            return False
        return len(cells) > 1 and cells == list(map(str, range(len(cells))))

    top = next((row for row, each in enumerate(values) if "number" in each), 0)
    counted = top if rows[top][1:] and counts(top) else None
    fullness = [0 if "text" in each or n == counted else len(each) for n, each in enumerate(values)]
    sure = next((row for row, each in enumerate(fullness) if 2 * each > max(fullness)), top + 1)
    before = reversed(range(min(sure, len(judged) - 1)))
    return next((row + 1 for row in before if row == counted or heads(row)), 0)


def _names(path: Path, above: list[str], separator: str, sample: list[list[str]]) -> list[str]:
    """Of the lines `above` the numbers, the one that tells most columns apart. The others are
    titles and units."""
    width, found = len(sample[0]), list[tuple[tuple[int, bool], list[str]]]()
    used = max((place + 1 for row in sample for place, cell in enumerate(row) if cell), default=0)
    numbered = all(row[0] == str(count) for count, row in enumerate(sample, 1))
    whole = separator == "," and all(cell.lstrip("-").isdecimal() for cell in sample[0])
    for line, text in reversed(list(enumerate(above, 1))):
        # numpy writes its header as a comment, but any sentence would pass for one between spaces.
        loose, comment = separator == " ", bool(_COMMENT.match(text))
        cells = [tidy(cell) for cell in next(split(path, [text.lstrip("#/")], separator))[1]]
        timed = any(map(is_clock_name, cells))
        if not any(cells) or (comment and loose and not timed):
            continue
        # R writes no heading over its row numbers.
        if numbered and len(cells) == used - 1 > 1:
            cells.insert(0, "")
        if used <= len(cells) and (len(cells) <= width + 1 or not (comment or loose)):
            found.append(((len({*cells} - {""}), timed), cells))
        # Decimal commas without quotes, or a date with a space in it, make too many cells.
        suspect = (whole and used == 2) or (len(cells) > 1 and (whole or timed))
        if suspect and len(cells) < used and not (found or comment):
            raise DataError(f"{at(path, line + 1)}: {too_wide(len(cells), used, separator)}")
    names = max(found, key=lambda each: each[0])[1] if found else []
    return names + [""] * (width - len(names))
