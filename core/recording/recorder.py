"""`serve --record`: streams saved as they arrive, by a thread that the server never waits for.

A piece is consecutive frames of one activity, in two files that only ever grow: `.frames` has
float32 rows, and `.jsonl` has a `Header` and then `Event`s. Whatever a crash or a full disk cuts
off, the whole rows and lines before the cut are sound. `readers.recorded` puts pieces together.
"""

import errno
import logging
import os
import threading
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import AwareDatetime, BaseModel, Field

from foreact.core.errors import DataError
from foreact.core.files import atomic
from foreact.core.info import Backbone, ModelInfo, Signature
from foreact.core.question import Fps, Segment
from foreact.core.rows import Rows, one_hot

FORMAT = 1
STREAMS = "streams"
MAX_QUEUED_BYTES = 64 << 20
ENTRY_BYTES = 512
"""What a queued entry costs beside its content."""
GATHER_SECONDS = 0.25
RECOUNT_SECONDS = 10.0
FRAMES_SHARE = 0.98
"""Frames stop short of the cap, so that the truth about them still fits."""

log = logging.getLogger("foreact.recorder")


class Header(BaseModel):
    format: int = FORMAT
    stream: str
    connection: str
    activity: int = Field(description="How many resets came before it on its connection.")
    started: AwareDatetime
    fps: Fps
    first: int = Field(ge=0, description="The stream's number for the piece's first frame.")
    input: Literal["features", "labels"]
    width: int = Field(ge=1)
    actions: tuple[str, ...] = Field(description="What a label model's columns stand for.")
    backbone: Backbone | None = None


class Event(BaseModel):
    truth: list[Segment] = []
    ended: int | None = Field(default=None, description="The count of frames at a reset.")


@dataclass(eq=False)
class _Activity:
    """The writer thread alone touches `file` and `written`."""

    piece: "Piece"
    number: int
    file: Path | None = None
    written: int = 0
    """The number of the frame that `file` takes next."""


class _Entry(NamedTuple):
    frame: int
    at: float
    content: Rows | Event


class Piece:
    """One connection's way into the recorder. Its methods only queue: they never wait or raise."""

    def __init__(
        self, recorder: "Recorder", model: Signature, stream: str | None, fps: float, first: int
    ) -> None:
        self.model, self.fps, self.connection = model, fps, uuid.uuid4().hex[:12]
        self.stream = stream or f"stream-{self.connection}"
        self._recorder, self._frames, self._activity = recorder, first, _Activity(self, 0)

    def append(self, rows: Rows) -> None:
        """Accepted frames: numbers [T, D], or action indices [T]."""
        self._queue(rows.copy(), len(rows) * self.model.feature_dim * 4)
        self._frames += len(rows)

    def truth(self, segments: Sequence[Segment]) -> None:
        size = sum(ENTRY_BYTES + len(segment.action) for segment in segments)
        self._queue(Event(truth=list(segments)), size)

    def reset(self) -> None:
        """The activity is over; what follows is frame 0 of the next."""
        if self._frames:
            self._queue(Event(ended=self._frames), 0)
            self._frames, self._activity = 0, _Activity(self, self._activity.number + 1)

    def close(self) -> None:
        """The connection is gone, which says nothing about the activity."""
        self._recorder.hurry()

    def _queue(self, content: Rows | Event, size: int) -> None:
        self._recorder.queue(self._activity, _Entry(self._frames, time.time(), content), size)


class Recorder:
    """At `max_bytes` it stops until there is room again; it never deletes a recording."""

    def __init__(self, folder: Path, *, max_bytes: int = 10 << 30) -> None:
        self._streams, self._max_bytes = folder / STREAMS, max_bytes
        _prepare(folder)
        self.dropped_frames = 0
        self._recount()
        self._lock = threading.Lock()
        self._queued: dict[_Activity, list[_Entry]] = {}
        self._queued_bytes, self._closed, self._complaint = 0, False, ""
        self._work, self._hurry = threading.Event(), threading.Event()
        self._writer = threading.Thread(target=self._run, name="recorder", daemon=True)
        self._writer.start()

    def open(self, model: Signature, *, stream: str | None, fps: float, first: int = 0) -> Piece:
        """`first` is the stream's number for the first frame that will be appended."""
        return Piece(self, model, stream, fps, first)

    def close(self) -> None:
        """Write what is queued, waiting at most five seconds for the disk."""
        self._closed = True
        self._hurry.set()
        self._work.set()
        self._writer.join(5)

    def hurry(self) -> None:
        self._hurry.set()

    def queue(self, activity: _Activity, entry: _Entry, size: int) -> None:
        with self._lock:
            if self._queued_bytes > MAX_QUEUED_BYTES:
                self.dropped_frames += _count_frames([entry])
                return
            self._queued_bytes += size + ENTRY_BYTES
            self._queued.setdefault(activity, []).append(entry)
        if not self._work.is_set():
            self._work.set()

    def _run(self) -> None:
        while not (self._closed and not self._queued):
            self._work.wait()
            # One write for many frames costs the event loop far fewer turns of the GIL.
            self._hurry.wait(GATHER_SECONDS)
            if not self._closed:
                self._work.clear()
                self._hurry.clear()
            with self._lock:
                queued, self._queued, self._queued_bytes = self._queued, {}, 0
            if time.monotonic() > self._counted + RECOUNT_SECONDS:
                self._recount()
            for activity, entries in queued.items():
                for run in _consecutive(entries):
                    try:
                        self._save(activity, run)
                    except Exception:  # One stream must not end the recording of the others.
                        log.exception("a stream could not be recorded")

    def _recount(self) -> None:
        """Other replicas add to the folder, and users take from it."""
        used = 0
        for parent, _, names in os.walk(self._streams):
            for name in names:
                with suppress(OSError):
                    used += Path(parent, name).stat().st_size
        self.bytes_used, self._counted = used, time.monotonic()

    def _save(self, activity: _Activity, entries: list[_Entry]) -> None:
        """As much of these consecutive entries as the cap allows."""
        first, width = entries[0], activity.piece.model.feature_dim
        file = activity.file if activity.written == first.frame else None
        header = b"" if file else _line(_header(activity, first))
        events = b"".join(_line(e.content) for e in entries if isinstance(e.content, Event))
        used = self.bytes_used + len(header) + len(events)
        wanted = _count_frames(entries)
        kept = min(wanted, max(int(self._max_bytes * FRAMES_SHARE) - used, 0) // (width * 4))
        if kept < wanted:
            self._drop(wanted - kept, f"{self._streams} is at its cap of {self._max_bytes:,} bytes")
        if not kept and (not events or used > self._max_bytes):
            return
        rows = (one_hot(e.content, width) for e in entries if not isinstance(e.content, Event))
        frames = b"".join(each.astype("<f4").tobytes() for each in rows)[: kept * width * 4]
        try:
            file = file or _create(self._new_file(activity, first), header)
            self.bytes_used = used + len(frames)
            _append(file.with_suffix(".frames"), frames)
            _append(file, events)
        except OSError as error:
            # The files may end in half a row, so nothing more goes into them.
            activity.file = None
            self._drop(kept, f"cannot write to {self._streams}: {error.strerror}")
        else:
            activity.file, activity.written = file, first.frame + kept

    def _new_file(self, activity: _Activity, first: _Entry) -> Path:
        """No part of the path comes from a client."""
        model = activity.piece.model
        folder = self._streams / (model.name if isinstance(model, ModelInfo) else model.family)
        started = datetime.fromtimestamp(first.at, UTC)
        return folder / f"{started:%Y%m%dT%H%M%SZ}-{uuid.uuid4().hex[:12]}.jsonl"

    def _drop(self, frames: int, why: str) -> None:
        with self._lock:
            self.dropped_frames += frames
        if why != self._complaint:
            self._complaint = why
            log.warning("frames are not being recorded: %s", why)


def check_own_folder(folder: Path) -> None:
    if other := next((name for name in ("features", "videos") if (folder / name).is_dir()), None):
        raise DataError(
            f"{folder}: expected recorded streams to have a folder of their own, found {other}/ "
            "in it; `foreact retrain` takes several folders"
        )


def _prepare(folder: Path) -> None:
    """A wrong folder stops the server from starting, but a full disk does not."""
    check_own_folder(folder)
    try:
        (folder / STREAMS).mkdir(parents=True, exist_ok=True)
        # From here on the table is the user's, who may have it open in a spreadsheet.
        if not any(folder.glob("annotations.*")):
            with atomic(folder / "annotations.csv") as draft:
                draft.write_text("video,start,end,action\n")
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise


def _header(activity: _Activity, first: _Entry) -> Header:
    piece, model = activity.piece, activity.piece.model
    return Header(
        stream=piece.stream,
        connection=piece.connection,
        activity=activity.number,
        started=datetime.fromtimestamp(first.at, UTC),
        fps=piece.fps,
        first=first.frame,
        input=model.input,
        width=model.feature_dim,
        actions=model.actions[: model.feature_dim] if model.input == "labels" else (),
        backbone=model.backbone,
    )


def _consecutive(entries: list[_Entry]) -> list[list[_Entry]]:
    """Cut wherever a full queue dropped frames."""
    runs, expected = list[list[_Entry]](), None
    for entry in entries:
        if entry.frame != expected:
            runs.append([])
        runs[-1].append(entry)
        expected = entry.frame + _count_frames([entry])
    return runs


def _count_frames(entries: list[_Entry]) -> int:
    return sum(len(each.content) for each in entries if not isinstance(each.content, Event))


def _line(fields: BaseModel) -> bytes:
    return fields.model_dump_json().encode() + b"\n"


def _create(file: Path, header: bytes) -> Path:
    file.parent.mkdir(parents=True, exist_ok=True)
    try:
        file.write_bytes(header)
        file.with_suffix(".frames").touch()
    except OSError:
        # A full disk would otherwise collect an empty file at every attempt.
        file.unlink(missing_ok=True)
        raise
    return file


def _append(path: Path, content: bytes) -> None:
    """Fails if the file was moved away, where mode `a` would begin it again without its start."""
    if content:
        with path.open("rb+") as file:
            file.seek(0, os.SEEK_END)
            file.write(content)
