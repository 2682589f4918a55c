"""What annotation tools export, as the rows of an annotations table. A function a tool."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice, pairwise
from pathlib import Path
from typing import Any
from urllib.parse import unquote
from xml.etree import ElementTree

from foreact.core.errors import DataError, quoted
from foreact.core.readers import workbook
from foreact.core.readers.cells import CLOCK, NUMBER, seconds
from foreact.core.readers.labels import UNKNOWN, tidy
from foreact.core.readers.options import Options
from foreact.core.readers.problems import Problems, at, open_file, read_text
from foreact.core.readers.table import (
    MAX_TITLE_ROWS,
    NoHeader,
    Row,
    has_columns,
    read_table,
    readings,
    split,
)

SUFFIXES = (".eaf", ".json", ".txt", ".tab")

_VIA = {
    "files": ("file_list",),
    "start": ("temporal_segment_start",),
    "end": ("temporal_segment_end",),
    "labels": ("metadata",),
}
_BORIS = {"action": ("behavior",), "type": ("status", "behavior_type")}
_BORIS_MORE = {
    "media": ("media_file_name", "media_file_path", "media_file", "source"),
    "source": ("source",),
    "observation": ("observation_id",),
    "offset": ("time_offset",),
    **{column: (column,) for column in ("subject", "time", "start", "stop")},
}


def read_export(path: Path, options: Options, problems: Problems) -> list[Row]:
    """Raises `NoHeader` if the file is no export."""
    suffix = path.suffix.lower()
    try:
        if suffix == ".eaf":
            return list(_elan(path, options))
        if suffix == ".json":
            return list(_json(path, options))
        if has_columns(path, _VIA):
            return list(_via_table(path, problems))
        if has_columns(path, _BORIS):
            return list(_boris(path, read_table(path, _BORIS, _BORIS_MORE, problems).rows, options))
        if suffix in workbook.SUFFIXES:
            raise NoHeader(f"{path}: expected an export")
        return list(_headless(path, options))
    except (ElementTree.ParseError, ValueError, OverflowError, RecursionError) as error:
        raise DataError(f"{path}: the export is damaged: {error}") from None
    except (LookupError, TypeError, AttributeError) as error:
        got = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise DataError(f"{path}: expected the export as its tool wrote it, but {got}") from None


def _row(where: str, video: str, times: Iterable[object], action: object, **more: object) -> Row:
    """A stretch that was marked but not named is unlabelled."""
    # Six decimals cannot be taken for thousands.
    start, end = (f"{time:f}" if isinstance(time, float) else time for time in times)
    cells = {"video": video, "start": start, "end": end, "action": action, **more}
    row = {column: tidy(workbook.as_text(cell)) for column, cell in cells.items()}
    return where, row | {"action": row["action"] or UNKNOWN}


def _file_name(address: str) -> str:
    """The path is of the annotator's machine or server, so only its last part counts."""
    return re.split(r"[/\\]", address)[-1]


def _elan(path: Path, options: Options) -> Iterator[Row]:
    with open_file(path) as file:
        root = ElementTree.parse(file).getroot()
    media = next((each.attrib for each in root.iter("MEDIA_DESCRIPTOR")), {})
    video = _file_name(unquote(media.get("RELATIVE_MEDIA_URL") or media.get("MEDIA_URL", "")))
    # The file's own name goes first if there are features or a video of that name.
    folders = (place / name for place in path.parents[:2] for name in ("features", "videos"))
    if not video or any(file.stem == path.stem for each in folders for file in each.glob("*")):
        video = path.stem
    origin = int(media.get("TIME_ORIGIN", 0))
    slots = {each.get("TIME_SLOT_ID"): each.get("TIME_VALUE") for each in root.iter("TIME_SLOT")}
    marks = {each.get("ANNOTATION_ID"): each for each in root.iterfind("TIER/ANNOTATION/*")}
    for tier in root.iter("TIER"):
        more = {"subject": tier.get("PARTICIPANT"), "media": media.get("MEDIA_URL")}
        for mark in tier.iterfind("ANNOTATION/*"):
            timed, track = mark, tier.get("TIER_ID")
            for _ in root:  # It takes its parent's times, and no chain is longer than the tiers.
                timed = marks.get(timed.get("ANNOTATION_REF", ""), timed)
            start, end = (slots[timed.attrib[f"TIME_SLOT_REF{side}"]] for side in "12")
            if start is None or end is None:
                options.notes.append(f"annotations without times in {quoted(track)} are skipped")
                continue
            times = ((int(each) + origin) / 1000 for each in (start, end))
            where, text = f"{path}, {mark.get('ANNOTATION_ID')}", mark.findtext("ANNOTATION_VALUE")
            yield _row(where, video, times, text, track=track, **more)


def _json(path: Path, options: Options) -> Iterator[Row]:
    match json.loads(read_text(path)):
        case {"database": videos}:
            return _activitynet(path, videos)
        case {"metadata": _, "view": _} as project:
            return _via(path, project)
        case [{"data": _}, *_] as tasks:
            return _label_studio(path, tasks, options)
        case {"data": _, "annotations": _} as task:
            return _label_studio(path, [task], options)
    raise NoHeader(f"{path}: expected an export")


def _activitynet(path: Path, videos: dict[str, Any]) -> Iterator[Row]:
    for name, video in videos.items():
        for each in video.get("annotations", ()):
            times = (max(float(time), 0.0) for time in each["segment"])
            where = f"{path}, {quoted(name)}"
            yield _row(where, name, times, each["label"], split=video.get("subset"))


def _via(path: Path, project: dict[str, Any]) -> Iterator[Row]:
    for key, mark in project["metadata"].items():
        file = project["file"][str(project["view"][str(mark["vid"])]["fid_list"][0])]
        for number, value in mark["av"].items() if mark["z"] and not mark.get("xy") else ():
            timeline = project["attribute"][number]
            times = float(mark["z"][0]), float(mark["z"][-1])
            action = (timeline.get("options") or {}).get(value, value)
            where, video = f"{path}, {quoted(key)}", _file_name(file["fname"])
            yield _row(where, video, times, action, track=timeline["aname"], media=file["fname"])


def _via_table(path: Path, problems: Problems) -> Iterator[Row]:
    for where, row in read_table(path, _VIA, {}, problems).rows:
        video = _file_name(json.loads(row["files"])[0])
        for track, action in json.loads(row["labels"]).items():
            yield _row(
                where, video, (row["start"], row["end"] or row["start"]), action, track=track
            )


def _label_studio(path: Path, tasks: list[Any], options: Options) -> Iterator[Row]:
    """Ranges count frames from 1, at the project's rate, and include their end."""
    extracted = options.backbone or (path.parent / "videos").is_dir()
    if not (fps := options.label_fps or (None if extracted else options.fps)):
        raise DataError(
            f"{path}: Label Studio counts frames and does not say how many come a second; pass "
            "the project's frameRate as --label-fps"
        )
    if not options.label_fps:
        options.notes.append(f"Label Studio's frames are read at {fps:g} a second; see --label-fps")
    for task in tasks:
        data, where = task["data"], f"{path}, task {task.get('id')}"
        address = unquote(data.get("video") or data.get("video_url") or next(iter(data.values())))
        media = re.sub(r"\?(?!d=).*", "", address)
        video = _file_name(re.sub(r"(?<=/upload/)(\d+/)?[0-9a-f]{8}-", "", media))
        versions = [each for each in task["annotations"] if not each.get("was_cancelled")]
        if len(versions) > 1:
            options.notes.append("of a task's annotations, the ground truth or the last is used")
        for version in sorted(versions, key=lambda each: bool(each.get("ground_truth")))[-1:]:
            for item in (each for each in version["result"] if each["type"] == "timelinelabels"):
                for span in item["value"]["ranges"]:
                    times = max(int(span["start"]) - 1, 0) / fps, int(span["end"]) / fps
                    for action in item["value"].get("timelinelabels") or [""]:
                        yield _row(
                            where, video, times, action, track=item["from_name"], media=media
                        )


def _boris(path: Path, events: list[Row], options: Options) -> Iterator[Row]:
    """A row is a whole event, or an edge of one. Several subjects in a video are its tracks."""
    heads = (cells for _, lines in readings(path) for _, cells in islice(lines, MAX_TITLE_ROWS))
    above = {cells[0]: cells[1] for cells in heads if cells[1:]}
    media, subjects = defaultdict(set), defaultdict(set)
    for _, event in events:
        event.setdefault("observation", above.get("Observation id", path.stem))
        event.setdefault("offset", above.get("Time offset (s)", ""))
        event.setdefault("media", "")
        event["subject"] = event.get("subject", "")
        media[event["observation"]].add(event["media"])
        subjects[event["observation"], event["media"]].add(event["subject"])
    column = "track" if any(len(each) > 1 for each in subjects.values()) else "subject"
    begun: dict[tuple[str, str, str], tuple[str, float]] = {}
    for where, event in events:
        video, edge = _file_name(event["media"]), event["type"].upper()
        # Time runs on across an observation's files, so it belongs to none of them.
        joined = re.search(r"\.\w+[;|].", event.get("source") or event["media"])
        if joined or video in ("", "NA") or len(media[event["observation"]]) > 1:
            video = event["observation"]
        start, end = _boris_times(where, event, options)
        key = video, event["subject"], event["action"]
        if edge not in ("START", "STOP", "STATE", "POINT") or not key[2]:
            raise DataError(f"{where}: expected a behavior, and START, STOP, STATE or POINT")
        if edge == ("START" if key in begun else "STOP"):
            raise DataError(f"{where}: expected START and STOP of {quoted(key[2])} in turn")
        if edge == "START":
            begun[key] = where, start
            continue
        if edge == "STOP":
            where, start = begun.pop(key)
        who = "" if (column, key[1]) == ("subject", "No focal subject") else key[1]
        source = "" if video == event["observation"] else event["media"]
        yield _row(where, video, (start, end), event["action"], media=source, **{column: who})
    for (_, _, action), (where, _) in begun.items():
        raise DataError(f"{where}: {quoted(action)} has a START and no STOP")


def _boris_times(where: str, event: dict[str, str], options: Options) -> list[float]:
    if offset := float(event["offset"].replace(",", ".") or 0):
        options.notes.append("BORIS's time offset is taken off, so times count from the video's 0")
    cells = [event.get(time, event.get("time", "")) for time in ("start", "stop")]
    try:
        return [seconds(cell, ".,") - offset for cell in cells]
    except ValueError as error:
        raise DataError(f"{where}: expected {error}, got {quoted(cells)}") from None


def _headless(path: Path, options: Options) -> Iterator[Row]:
    """Tabs and no header: Audacity's labels, ELAN's text, or BORIS's older aggregated events."""
    lines = split(path, read_text(path).split("\n"), "\t")
    # Audacity puts a label's frequencies on a line of their own.
    rows = [(at(path, line), cells) for line, cells in lines if any(cells) and cells[0] != "\\"]
    top = rows[0][1] if rows else []
    if kind := next((n for n, cell in enumerate(top) if n > 9 and cell in ("STATE", "POINT")), 0):
        places = {"observation": 0, "media": 3, "subject": kind - 4, "action": kind - 3}
        places |= {"type": kind, "start": kind + 1, "stop": kind + 2}
        events = [(where, {c: cells[p] for c, p in places.items()}) for where, cells in rows]
        yield from _boris(path, events, options)
        return
    # A t is a time. Before them stand ELAN's tier and participant, and after them the text.
    width = max((n + 1 for _, cells in rows for n, cell in enumerate(cells) if cell), default=0)
    # ELAN can write each time twice: as h:mm:ss.f, and then as a number.
    again = [False, *(CLOCK.fullmatch(a) and NUMBER.fullmatch(b) for a, b in pairwise(top))]
    kept = [n for n in range(width) if n == width - 1 or not any(again[n : n + 1])]
    rows = [(where, [(cells + [""] * width)[n] for n in kept]) for where, cells in rows]
    columns = zip(*(cells for _, cells in rows), strict=True)
    shape = "".join("t" if 2 * sum(map(_is_time, each)) >= len(rows) else "-" for each in columns)
    form = re.fullmatch(r"(-.??)tt(t?).|tt.", shape)
    # A row with no time in it is a header.
    if not form or not any(map(_is_time, top)):
        raise NoHeader(f"{path}: expected an export")
    first = len(form[1] or "")
    ends = [cells[first + 1] for _, cells in rows]
    if first and all(map(str.isdecimal, ends)) and max(map(int, ends)) > 3600:
        raise DataError(f"{path}: its times look like milliseconds; export them as ss.msec")
    table = [cells for _, cells in rows if all(map(_is_time, cells[first : first + 3]))]
    # A start and a duration add up to the end in either order, so only the tiers can tell.
    if shape == "-ttt-" and not _are_tiers(table) and _are_tiers(cells[::-1] for cells in table):
        raise DataError(f"{path}: expected tier, start, end, duration and text, got them reversed")
    if first and table and not form[2] and all(_add_up(cells[first:]) for cells in table):
        raise DataError(f"{path}: expected each annotation's text after its duration, got none")
    for where, cells in rows:
        times = cells[first : first + (3 if form[2] else 2)]
        if form[2] and all(map(_is_time, times)) and not _add_up(times):
            raise DataError(f"{where}: expected a start, an end and a duration, got {times}")
        more = dict(zip(("track", "subject"), cells[:first], strict=False))
        yield _row(where, path.stem, times[:2], cells[-1], **more)


def _add_up(times: list[str]) -> bool:
    start, end, length = (seconds(each, ".,") for each in times)
    return abs(end - start - length) <= 0.01


def _are_tiers(rows: Iterable[list[str]]) -> bool:
    """In ELAN, every annotation lasts, and none overlaps another of its tier."""
    spans = sorted(
        (tier, seconds(start, ".,"), seconds(end, ".,")) for tier, start, end, *_ in rows
    )
    apart = (one[0] != other[0] or one[2] <= other[1] for one, other in pairwise(spans))
    return all(apart) and all(start < end for _, start, end in spans)


def _is_time(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell) or CLOCK.fullmatch(cell))
