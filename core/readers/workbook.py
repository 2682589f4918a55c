"""A spreadsheet's cells as the text that they show."""

from datetime import time, timedelta
from pathlib import Path
from typing import Any

from foreact.core.errors import DataError

SUFFIXES = (".xlsx", ".xls", ".ods")


def read_sheets(path: Path) -> dict[str, list[list[str]]]:
    """A cell that is merged downwards, as a video's name often is, counts in each of its rows."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            merges = path.suffix.lower() != ".ods"
            sheets = [
                book.get_sheet_by_name(name, load_merged_cells=merges) for name in book.sheet_names
            ]
    except (CalamineError, OSError) as error:
        raise DataError(f"{path}: expected a workbook: {error}") from None
    tables = {}
    for sheet in sheets:
        rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)
        _times_as_typed(path, sheet.name, rows)
        for (top, column), (bottom, _) in sheet.merged_cell_ranges or ():
            for row in rows[top + 1 : bottom + 1]:
                row[column : column + 1] = rows[top][column : column + 1]
        tables[sheet.name] = [[as_text(cell) for cell in row] for row in rows]
    return tables


def as_text(cell: object) -> str:
    if isinstance(cell, timedelta):
        cell = cell.total_seconds()
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    return "" if cell is None or cell != cell else str(cell)


def _times_as_typed(path: Path, sheet: str, rows: list[list[Any]]) -> None:
    """A spreadsheet takes 1:30 for an hour and a half. Only the cell's format shows what was typed:
    it has no seconds or, from 24:00 up, always 00."""
    times = {
        (row, column): divmod(cell.total_seconds(), 60)
        if isinstance(cell, timedelta)
        else (cell.hour * 60 + cell.minute, cell.second + cell.microsecond / 1e6)
        for row, cells in enumerate(rows)
        for column, cell in enumerate(cells)
        if isinstance(cell, time | timedelta)
    }
    whole = {place: int(minutes) for place, (minutes, rest) in times.items() if not rest}
    if any(whole.values()) and path.suffix.lower() == ".xlsx":
        from openpyxl import load_workbook

        formats = load_workbook(path, data_only=True)[sheet]
        for (row, column), minutes in whole.items():
            if "s" not in formats.cell(row + 1, column + 1).number_format.lower():
                rows[row][column] = f"{minutes // 60}:{minutes % 60:02}"
            else:
                rows[row][column] = f"{minutes // 60}:{minutes % 60:02}:00"
    elif any(whole.values()) and len(whole) == len(times):
        raise DataError(
            f"{path}: its times are all whole minutes, so 1:30 may have been taken for an hour and "
            "a half; save it as .xlsx or CSV"
        )
