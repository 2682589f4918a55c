"""The header of a features file, and the columns in it that only count or time the rows."""

import re
from pathlib import Path

import numpy as np

from foreact.core.errors import DataError, quoted
from foreact.core.readers.labels import tidy
from foreact.core.readers.problems import at

_CLOCK = re.compile(
    r"unnamed: 0|index|frame|seconds|time(_?stamp)?([\W_]+([mµun]?s|secs?|seconds|utc)\W*)?"
)


def find_headings(above: list[str], texts: list[str], separator: str | None) -> list[str]:
    """The names among the lines `above` the rows of numbers; the others are titles and units."""
    width = len(texts[0].split(separator))
    firsts = [text.split(separator, 1)[0] for text in texts] if above else []
    numbered = any(firsts == [str(row + first) for row in range(len(firsts))] for first in (0, 1))
    found = []
    for line in reversed(above):
        # numpy writes its header as a comment.
        cells = [tidy(cell).casefold() for cell in line.removeprefix("#").split(separator)]
        # R writes no heading over its row numbers, and between tabs pandas writes an invisible one.
        if numbered and len(cells) == width - 1 > 1 and not any(map(_CLOCK.fullmatch, cells)):
            cells.insert(0, "")
        timed = any(map(_CLOCK.fullmatch, cells))
        # Any sentence of the right length would pass for names between spaces.
        if abs(len(cells) - width) <= 1 and (separator or timed or not line.startswith("#")):
            found.append(((len({*cells} - {""}), timed), cells))
    return max(found, key=lambda each: each[0])[1] if found else []


def drop_clocks(
    path: Path, lines: list[int], columns: list[str], texts: list[str], separator: str | None
) -> tuple[list[str], list[str]]:
    """`columns` and `texts` without the columns that count or time the rows."""
    for place, name in reversed(list(enumerate(columns))):
        if _CLOCK.fullmatch(name) or (place == 0 and not name and any(columns)):
            rows = [text.split(separator, place + 1) for text in texts]
            clock = [row.pop(place) if place < len(row) else "" for row in rows]
            if (row := _first_break(clock)) is not None:
                raise DataError(
                    f"{at(path, lines[row])}: expected evenly spaced rows in the order of "
                    f"{quoted(name)}, got {clock[row]} after {clock[row - 1]}; sort or resample "
                    "them, or rename the column if it is a feature"
                )
            columns = columns[:place] + columns[place + 1 :]
            texts = [(separator or " ").join(row) for row in rows]
    return columns, texts


def _first_break(clock: list[str]) -> int | None:
    """The first row that goes back in time, or follows a hole. Dates are not judged."""
    try:
        steps = np.diff([float(cell.replace(",", ".")) for cell in clock])
    except ValueError:
        return None
    if not np.isfinite(steps).all() or not steps.any():
        return None
    # Sensors jitter, come in bursts and round their times; a hole shifts all that follows it.
    usual = max(np.median(np.abs(steps[steps != 0])), steps.mean())
    hole = usual * np.clip(len(steps) / 50, 5, 100)
    breaks = np.flatnonzero((steps < 0) | (steps > hole))
    return int(breaks[0]) + 1 if len(breaks) else None
