"""One file of features: .npy, or rows of numbers as text."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from foreact.core.errors import DataError, quoted
from foreact.core.input.frames import MAX_MAGNITUDE
from foreact.core.readers.headings import drop_clocks, find_headings
from foreact.core.readers.problems import at, read_lines
from foreact.core.rows import Rows

SUFFIXES = (".npy", ".csv", ".txt", ".tsv")
CHUNK = 1 << 20
# Empty rows and comments, but not a spreadsheet's #N/A or #DIV/0!, which stands for a number.
_SKIPPED = re.compile(r"[,;\s]*|#(?!N/A|[A-Z/0]+[!?]).*")


class Array(NamedTuple):
    rows: Rows
    """Finite numbers, in two dimensions as stored; memory-mapped if the file is .npy."""
    columns: tuple[str, ...] = ()
    """Their names, in lower case, if the file has a header that tells them apart."""


def read_array(path: Path) -> Array:
    return Array(_read_npy(path)) if path.suffix.lower() == ".npy" else _read_rows(path)


def _read_npy(path: Path) -> Rows:
    try:
        array = np.lib.format.open_memmap(path, "r")
    except (OSError, ValueError, EOFError) as error:
        raise DataError(f"{path}: expected a whole .npy array of numbers: {error}") from None
    return checked(path, array)


def checked(path: object, array: Rows) -> Rows:
    if array.dtype.kind not in "fiub" or array.ndim not in (1, 2) or not array.size:
        raise DataError(
            f"{path}: expected numbers of the shape [T, D], got {array.dtype} {list(array.shape)}"
        )
    rows: Rows = array.reshape(len(array), -1)
    if bad := _first_bad(rows):
        raise DataError(
            f"{path}: expected finite numbers, got {_spelled(rows[bad])} at {list(bad)}"
        )
    return rows


def _read_rows(path: Path) -> Array:
    everything = read_lines(path)
    lines = [each for each in everything if not _SKIPPED.fullmatch(each[1])]
    if not lines:
        raise DataError(f"{path}: expected rows of numbers, got an empty file")
    texts = [text.replace('"', "") for _, text in lines]
    separator = next((mark for mark in ";\t," if mark in texts[-1]), None)
    if separator == "," and re.search(r"\d,\d+ +[-\d]", texts[-1]):
        separator = None
    top = _header_rows(texts, separator)
    above = [text.replace('"', "") for line, text in everything if line < lines[top][0]]
    lines, texts = lines[top:], texts[top:]
    columns = find_headings(above, texts, separator)
    columns, texts = drop_clocks(path, [line for line, _ in lines], columns, texts, separator)
    if separator and all(text.endswith(separator) for text in texts):
        texts = [text.rstrip(separator) for text in texts]
    # Beside decimal points a comma could only mark thousands, and is refused.
    if separator != "," and not any("." in text for text in texts):
        texts = [text.replace(",", ".") for text in texts]
    if not all(texts):
        line = lines[texts.index("")][0]
        raise DataError(f"{at(path, line)}: expected features beside the time, got none")
    try:
        rows = np.loadtxt(texts, np.float64, comments=None, delimiter=separator, ndmin=2)
    except ValueError as error:
        width = len(texts[0].split(separator))
        for (line, _), text in zip(lines, texts, strict=True):
            cells = text.split(separator)
            if (wrong := [cell for cell in cells if not _is_number(cell)]) or len(cells) != width:
                got = quoted(wrong[0]) if wrong else len(cells)
                raise DataError(f"{at(path, line)}: expected {width} numbers, got {got}") from None
        raise DataError(f"{path}: expected rows of numbers: {error}") from None
    if bad := _first_bad(rows):
        raise DataError(
            f"{at(path, lines[bad[0]][0])}: expected finite numbers, got {_spelled(rows[bad])}"
        )
    named = tuple(name for name in columns if name and not name.isdecimal())
    distinct = len(named) == len(set(named)) == rows.shape[1]
    return Array(rows.astype(np.float32), named if distinct else ())


def _header_rows(texts: list[str], separator: str | None) -> int:
    """Titles and column names have no number in them, but for the 0, 1, 2 that pandas writes."""

    def has_number(text: str) -> bool:
        return any(_is_number(cell.replace(",", ".")) for cell in text.split(separator))

    top = next((row for row, text in enumerate(texts) if has_number(text)), 0)
    cells = texts[top].removeprefix(separator or "").split(separator)
    counted = cells == [str(column) for column in range(len(cells))]
    return top + (
        counted and len(cells) > 1 and all("." in text for text in texts[top + 1 :][:9] or [""])
    )


def _is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return cell.strip().isascii()


def _first_bad(rows: Rows) -> tuple[int, int] | None:
    """Where a number is NaN or too large. Works in chunks, since a file may exceed memory."""
    if rows.dtype.kind != "f":
        return None
    flat = rows.ravel("K")
    for start in range(0, len(flat), CHUNK):
        chunk = flat[start : start + CHUNK]
        fine = np.isfinite(chunk) if rows.itemsize == 2 else np.abs(chunk) <= MAX_MAGNITUDE
        if not fine.all():
            place = start + int(fine.argmin())
            row, column = np.unravel_index(place, rows.shape, "F" if np.isfortran(rows) else "C")
            return int(row), int(column)
    return None


def _spelled(value: float) -> str:
    return f"{value:g}".replace("nan", "NaN")
