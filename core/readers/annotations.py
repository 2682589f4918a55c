"""Who did what and when, in seconds: the one path for tables, exports and rows in memory."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from foreact.core.dataset import UNLABELLED
from foreact.core.errors import DataError, quoted
from foreact.core.info import END
from foreact.core.readers import exports, features, table
from foreact.core.readers.cells import decimal_marks, seconds
from foreact.core.readers.labels import UNKNOWN, tidy
from foreact.core.readers.options import Options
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
PEOPLE = (
    *("operator", "person", "worker", "performer", "actor", "volunteer"),
    *("employee", "assembler", "technician", "performed_by", "subj", "who"),
    *("surgeon", "nurse", "patient", "student", "child", "speaker"),
    *("athlete", "player", "driver", "user"),
)
"""Each stands for `subject`, if it has one value in a recording."""
OPTIONAL = {
    "subject": tuple(a + b for a in ("subject", "participant") for b in ("", "_id", "_name")),
    "track": ("track", "tier", "track_name", "tier_name", "tier_id"),
    "split": ("split", "subset", "fold"),
    **{person: (person, f"{person}_id", f"{person}_name") for person in PEOPLE},
}
SUFFIXES = (*table.SUFFIXES, *exports.SUFFIXES)
_MEDIA = (*VIDEO_SUFFIXES, *features.SUFFIXES, ".wav", ".mp3")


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

    def moved(self, seconds: float) -> "Annotation":
        return self._replace(start=self.start + seconds, end=self.end + seconds)


Annotations: TypeAlias = Mapping[str, list[Annotation]]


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


def find_annotations(path: Path) -> list[Path]:
    """The files that may hold a dataset's labels."""
    if found := find_table(path):
        return [found]
    folder = path / "annotations" if (path / "annotations").is_dir() else path
    files = sorted(folder.iterdir()) if folder.is_dir() else [path]
    return [each for each in files if each.suffix.lower() in SUFFIXES and each.name[0] not in ".~"]


def read_annotations(
    path: Path, problems: Problems, options: Options | None = None
) -> dict[str, list[Annotation]]:
    """From a file, or from a folder's files, of which each may be one recording's."""
    options, tables, others = options or Options(), [], {}
    for file in find_annotations(path):
        with problems.gather():
            try:
                tables.append(_read_file(file, options, problems))
            except table.NoHeader as error:
                others[file.name] = error
    if others and not tables:
        problems.check()
        raise next(iter(others.values()))
    if others:
        options.notes.append(f"found no annotations in {quoted(list(others))}")
    if not tables:
        problems.check()
    return check_rows(tables, options, problems)


def _read_file(file: Path, options: Options, problems: Problems) -> table.Records:
    with suppress(table.NoHeader):
        if file.suffix.lower() in (".eaf", ".json") or not table.has_columns(file, REQUIRED):
            return table.Records(exports.read_export(file, options, problems))
    if file.suffix.lower() == ".json":
        tools = "ActivityNet, VIA or Label Studio (not its JSON-MIN)"
        raise table.NoHeader(f"{file}: expected the JSON of {tools}")
    if file.stem.lower() == "annotations" or table.has_columns(file, {"video": REQUIRED["video"]}):
        return table.read_table(file, REQUIRED, OPTIONAL, problems)
    rows, separator = table.read_table(
        file, {**TIMES, "action": REQUIRED["action"]}, OPTIONAL, problems
    )
    return table.Records(
        [(where, row | {"video": tidy(file.stem)}) for where, row in rows], separator
    )


def check_rows(
    tables: Iterable[table.Records], options: Options, problems: Problems
) -> dict[str, list[Annotation]]:
    """Each recording's sound rows, in the order in which they cover one another.

    Where segments overlap the one that started last wins, and of two that start together the
    shorter.
    """
    recordings: dict[str, dict[object, Annotation]] = {}
    spellings: dict[tuple[str, str], str] = {}
    media: dict[tuple[str, str], str] = {}
    skipped: dict[str, list[str]] = {"point events": [], "repeated rows": []}
    rows = [each for one in tables for each in _timed(one)]
    _find_subjects([row for _, row, _, _ in rows], options)
    for where, row, times, faults in rows:
        row["video"] = recording_name(row["video"])
        if row["action"] == END:
            faults.append(f"{END} is learned from where a recording stops; remove this row")
        # A slip of case would split a recording or a class, or put one person on both sides.
        for column in ("video", "action", "subject", "track"):
            scope = f"action of {row['track']}" if column == "action" else column
            usual = spellings.setdefault((scope, row[column].casefold()), row[column])
            if usual != row[column]:
                faults.append(
                    f"expected {quoted(usual)} as spelled above, got {quoted(row[column])}"
                )
        if (other := media.setdefault((row["video"], row["track"]), row["media"])) != row["media"]:
            faults.append(
                f"{quoted(other)} and {quoted(row['media'])} would both be the recording "
                f"{quoted(row['video'])}; give them different names, or one path if they are one"
            )
        if faults:
            problems.add(where, "; ".join(faults))
        elif times[0] == times[1]:
            skipped["point events"].append(where)
        else:
            own = recordings.setdefault(row["video"], {})
            if (key := (*times, row["action"], row["track"])) in own:
                skipped["repeated rows"].append(where)
            more = row["subject"], row["track"], row["split"].removesuffix(".0")
            own.setdefault(key, Annotation(times[0], times[1], row["action"], where, *more))
    for what, places in skipped.items():
        if places:
            options.notes.append(f"{what} are skipped: {len(places)}, the first at {places[0]}")
    return {name: in_order(recordings[name].values()) for name in sorted(recordings)}


def _find_subjects(rows: list[dict[str, str]], options: Options) -> None:
    for column in () if any(row["subject"] for row in rows) else PEOPLE:
        pairs = {(row["video"], row[column]) for row in rows if row[column]}
        if pairs and len(pairs) == len(dict(pairs)):
            options.notes.append(f"the column {column} names the subjects")
            for row in rows:
                row["subject"] = row[column]
            return


def _timed(given: table.Records) -> Iterator[tuple[str, dict[str, str], list[float], list[str]]]:
    """Each row with all columns, its start and end, and its faults."""
    cells = [row.get(time, "") for _, row in given.rows for time in TIMES]
    marks = decimal_marks(cells, given.separator)
    typed = any(re.fullmatch(r"\d+:\d\d", cell) for cell in cells)
    blank = dict.fromkeys([*REQUIRED, *OPTIONAL, "media"], "")
    for where, row in given.rows:
        row = blank | row
        faults, times = [f"{column} is empty" for column in REQUIRED if not row[column]], []
        for column in filter(row.get, TIMES):
            # Among times typed as m:ss, a spreadsheet makes 25:30:00 of 25:30.
            text = (
                re.sub(r"^((2[4-9]|[3-9]\d|\d{3}):\d\d):00$", r"\1", row[column])
                if typed
                else row[column]
            )
            try:
                times.append(seconds(text, marks))
            except ValueError as error:
                faults.append(f"{column}: expected {error}, got {quoted(row[column])}")
        if len(times) == 2 and times[1] < times[0]:
            faults.append(f"expected an end after the start {row['start']}, got {row['end']}")
        yield where, row, times, faults


def in_order(annotations: Iterable[Annotation]) -> list[Annotation]:
    return sorted(annotations, key=lambda each: (each.start, -each.end, each.action))


def recording_name(cell: str) -> str:
    r"""`videos\day 1\a.mp4` is `day 1/a`."""
    name = cell.replace("\\", "/")
    stem, dot, suffix = name.rpartition(".")
    if stem and (dot + suffix).lower() in _MEDIA:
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
