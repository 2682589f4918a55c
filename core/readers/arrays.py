"""One file of features: .npy, or rows of numbers as text."""

import re
from pathlib import Path

import numpy as np

from foreact.core.errors import DataError, quoted
from foreact.core.frames import MAX_MAGNITUDE
from foreact.core.readers.problems import at, read_lines
from foreact.core.steps import Rows

SUFFIXES = (".npy", ".csv", ".txt", ".tsv")
CHUNK = 1 << 20
INDEX_COLUMN = re.compile(r"|index|frame|seconds|time(stamp)?([\W_].*)?", re.IGNORECASE)
"""A first column of such a name counts the rows, and is no feature."""


def read_array(path: Path) -> Rows:
    """The file's finite numbers, in two dimensions as stored; memory-mapped if it is .npy."""
    return _read_npy(path) if path.suffix.lower() == ".npy" else _read_rows(path)


def _read_npy(path: Path) -> Rows:
    try:
        array = np.lib.format.open_memmap(path, "r")
    except (OSError, ValueError, EOFError) as error:
        raise DataError(f"{path}: expected a whole .npy array of numbers: {error}") from None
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


def _read_rows(path: Path) -> Rows:
    lines = [line for line in read_lines(path) if line[1].strip(",; \t") and line[1][0] != "#"]
    if not lines:
        raise DataError(f"{path}: expected rows of numbers, got an empty file")
    separator = next((mark for mark in ";\t," if mark in lines[-1][1]), None)
    if separator == "," and re.search(r"\d,\d+ +[-\d]", lines[-1][1]):
        separator = None
    texts = [text.replace('"', "") for _, text in lines]
    if separator != ",":
        texts = [text.replace(",", ".") for text in texts]
    top = _header_rows(texts, separator)
    indexed = top > 0 and INDEX_COLUMN.fullmatch(texts[top - 1].split(separator)[0].strip())
    lines, texts = lines[top:], [text.rstrip(separator) for text in texts[top:]]
    if indexed:
        texts = [text.split(separator, 1)[-1] for text in texts]
    try:
        rows = np.loadtxt(texts, np.float64, comments=None, delimiter=separator, ndmin=2)
    except ValueError as error:
        width = len(texts[0].split(separator))
        for (line, _), text in zip(lines, texts, strict=True):
            cells, numeric = text.split(separator), _numeric(text, separator)
            if len(cells) != width or not all(numeric):
                got = len(cells) if all(numeric) else quoted(cells[numeric.index(False)])
                raise DataError(f"{at(path, line)}: expected {width} numbers, got {got}") from None
        raise DataError(f"{path}: expected rows of numbers: {error}") from None
    if bad := _first_bad(rows):
        raise DataError(
            f"{at(path, lines[bad[0]][0])}: expected finite numbers, got {_spelled(rows[bad])}"
        )
    return rows.astype(np.float32)


def _header_rows(texts: list[str], separator: str | None) -> int:
    """Titles and column names have no number in them, but for the 0, 1, 2 that pandas writes."""
    top = next((row for row, text in enumerate(texts) if any(_numeric(text, separator))), 0)
    cells = texts[top].removeprefix(separator or "").split(separator)
    counted = cells == [str(column) for column in range(len(cells))]
    return top + (counted and len(cells) > 1 and "." in texts[-1])


def _numeric(text: str, separator: str | None) -> list[bool]:
    """Which cells of a line are numbers."""
    return [_is_number(cell) for cell in text.split(separator)]


def _is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True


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
