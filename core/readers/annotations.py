"""`annotations.csv`: who did what and when, in seconds."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from foreact.core.dataset import UNLABELLED
from foreact.core.errors import DataError, quoted
from foreact.core.info import END
from foreact.core.readers import arrays, table
from foreact.core.readers.labels import UNKNOWN
from foreact.core.readers.problems import Problems

VIDEO_SUFFIXES = (
    *(".mp4", ".mov", ".m4v", ".mkv", ".webm", ".avi"),
    *(".mpg", ".mpeg", ".mts", ".ts", ".wmv", ".flv"),
    *(".m2ts", ".3gp", ".3g2", ".mxf", ".ogv", ".vob", ".asf", ".dv", ".f4v", ".qt"),
    *(".m2v", ".h264", ".h265", ".mjpeg"),
)
TIMES = {
    "start": ("start", "start_time", "start_timestamp", "begin", "begin_time"),
    "end": ("end", "end_time", "stop", "stop_time", "stop_timestamp"),
}
REQUIRED = {
    "video": ("video", "video_id", "video_name", "recording", "file", "filename"),
    **TIMES,
    "action": ("action", "label", "verb_class"),
}
_PEOPLE = (
    *("subject", "participant", "operator", "person", "worker", "performer", "actor"),
    *("surgeon", "patient", "user", "athlete", "player", "driver", "volunteer"),
)
OPTIONAL = {
    "subject": tuple(person + end for person in _PEOPLE for end in ("", "_id", "_name")),
    "track": ("track", "tier", "track_name", "tier_name", "tier_id"),
    "split": ("split", "subset", "fold"),
}
MAX_SECONDS = 1e7

_CLOCK = re.compile(r"(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]?\d(?:[.,]\d*)?)")
_NUMBER = re.compile(r"\+?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_GROUPED = re.compile(r"[1-9]\d{0,2}([., '])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")


class Annotation(NamedTuple):
    start: float
    end: float
    action: str
    where: str = ""
    subject: str = ""
    track: str = ""
    split: str = ""

    def frames(self, fps: float) -> tuple[int, int]:
        """The first and the stop of those whose middles it covers; if none, of the next one."""
        first = frame_at(self.start, fps)
        return first, max(frame_at(self.end, fps), first + 1)


def find_table(path: Path) -> Path | None:
    """`path` itself if it is a table, or the annotations in that folder."""
    if not path.is_dir():
        return path if path.is_file() and path.suffix.lower() in table.SUFFIXES else None
    names = {f"annotations{suffix}" for suffix in table.SUFFIXES}
    found = sorted(file for file in path.iterdir() if file.name.lower() in names)
    if len(found) > 1:
        raise DataError(
            f"{path}: expected one table, found {found[0].name} and {found[1].name}; "
            "pass the file to read in place of the folder"
        )
    return found[0] if found else None


def read_annotations(path: Path, problems: Problems) -> dict[str, list[Annotation]]:
    rows, separator = table.read_table(path, REQUIRED, OPTIONAL, problems)
    return check_rows(rows, problems, separator)


def check_rows(
    rows: Sequence[table.Row], problems: Problems, separator: str = ""
) -> dict[str, list[Annotation]]:
    """Each recording's sound rows, in the order in which they cover one another.

    Where segments overlap the one that started last wins, and of two that start together the
    shorter.
    """
    marks = _decimal_marks((row.get(time, "") for _, row in rows for time in TIMES), separator)
    recordings: dict[str, list[Annotation]] = {}
    spellings: dict[tuple[str, str], str] = {}
    for where, row in rows:
        faults = [f"{column} is empty" for column in REQUIRED if not row.get(column)]
        times = []
        for column in filter(row.get, TIMES):
            try:
                times.append(_seconds(row[column], marks))
            except ValueError as error:
                faults.append(f"{column}: expected {error}, got {quoted(row[column])}")
        if len(times) == 2 and times[1] <= times[0]:
            faults.append(f"expected an end after the start {row['start']}, got {row['end']}")
        name = recording_name(row.get("video", ""))
        action, subject = row.get("action", ""), row.get("subject", "")
        if action == END:
            faults.append(f"{END} is learned from where a recording stops; remove this row")
        # A slip of case would split a recording or a class, or put one person on both sides.
        for column, text in (("video", name), ("action", action), ("subject", subject)):
            if (usual := spellings.setdefault((column, text.casefold()), text)) != text:
                faults.append(f"expected {quoted(usual)} as spelled above, got {quoted(text)}")
        if faults:
            problems.add(where, "; ".join(faults))
        else:
            annotation = Annotation(
                times[0],
                times[1],
                action,
                where,
                subject,
                row.get("track", ""),
                row.get("split", ""),
            )
            recordings.setdefault(name, []).append(annotation)
    return {name: in_order(recordings[name]) for name in sorted(recordings)}


def in_order(annotations: Iterable[Annotation]) -> list[Annotation]:
    return sorted(annotations, key=lambda each: (each.start, -each.end, each.action))


def recording_name(cell: str) -> str:
    r"""`videos\day 1\a.mp4` is `day 1/a`."""
    name = cell.replace("\\", "/")
    stem, dot, suffix = name.rpartition(".")
    if stem and (dot + suffix).lower() in VIDEO_SUFFIXES + arrays.SUFFIXES:
        return re.sub(r"^(\./)?((videos|features)/)?", "", stem)
    return name


def to_segments(
    annotations: Iterable[Annotation], index: Mapping[str, int], fps: float, frames: int
) -> NDArray[np.int64]:
    """[N, 3] of first frame, stop frame and action, cut to a recording of so many `frames`."""
    segments = []
    for each in annotations:
        first, stop = each.frames(fps)
        if (first := max(first, 0)) < (stop := min(stop, frames)):
            action = UNLABELLED if each.action == UNKNOWN else index[each.action]
            segments.append((first, stop, action))
    return np.array(segments, np.int64).reshape(-1, 3)


def frame_at(seconds: float, fps: float) -> int:
    """The first frame whose middle is not before `seconds`."""
    return math.ceil(seconds * fps - 0.5 - 1e-6)


def _decimal_marks(cells: Iterable[str], separator: str) -> set[str]:
    """The marks that the file plainly uses before decimals, going by all of its times."""
    marks = {
        match[1]
        for cell in cells
        if (match := re.search(r"([.,])\d+$", cell)) and not _could_be_thousands(cell)
    }
    return marks or ({"."} if separator in ("", ",") else {".", ","})


def _could_be_thousands(text: str) -> bool:
    return bool(re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", text))


def _seconds(text: str, marks: set[str]) -> float:
    """Raises a `ValueError` that says what was expected."""
    text = text.removesuffix("s").rstrip()
    if clock := _CLOCK.fullmatch(text):
        hours, minutes, seconds = (float(part.replace(",", ".")) for part in clock.groups("0"))
        value = hours * 3600 + minutes * 60 + seconds
    elif _could_be_thousands(text) and text[-4] not in marks:
        raise ValueError(f"a number in which {text[-4]!r} cannot be a thousands mark")
    elif _NUMBER.fullmatch(text):
        value = float(text.replace(",", "."))
    elif grouped := _GROUPED.fullmatch(text):
        value = float(text.replace(grouped[1], "").replace(",", "."))
    else:
        raise ValueError("seconds from 0 up, or h:mm:ss.f")
    if value > MAX_SECONDS:
        raise ValueError("a time since the start of the recording")
    return value
