"""`serve --record`: what a server calls to save its streams. Nothing here waits or raises."""

import secrets
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from foreact.core.dataset import Pooled
from foreact.core.info import ModelInfo
from foreact.core.question import Segment
from foreact.core.recording.folder import PartFiles, prepare
from foreact.core.recording.format import MAX_HOLE_SECONDS, PartHeader, Remark, line, new_id
from foreact.core.recording.writer import Writer
from foreact.core.rows import Rows


class Recorder:
    """At `max_bytes` it stops until there is room again; it never deletes a recording."""

    def __init__(self, folder: Path, *, max_bytes: int = 10 << 30) -> None:
        prepare(folder)
        self.folder, self.writer = folder, Writer(folder, max_bytes)
        self.dropped_frames = self.dropped_messages = 0

    @property
    def bytes_used(self) -> int:
        return self.writer.bytes_used

    def open(
        self,
        model: ModelInfo,
        *,
        stream: str | None,
        fps: float,
        activity: str | None = None,
        offset: int = 0,
        answer_from: int = 0,
        pooled: bool = False,
    ) -> "StreamRecorder":
        """For a connection, from the fields of its `start`."""
        means = not pooled or len(model.statistics) == 1
        header = PartHeader(
            stream=stream or "stream",
            id="",
            started=datetime.now(UTC),
            activity=activity or secrets.token_hex(8),
            from_client=activity is not None,
            first=offset,
            fps=fps,
            input=model.input,
            width=model.feature_dim,
            pooled=None if means else Pooled(model.statistics, model.fps),
            actions=model.actions,
            parallel=model.parallel,
            columns=model.columns,
            backbone=model.backbone,
        )
        return StreamRecorder(self, model, header, max(answer_from, offset))

    def close(self) -> None:
        self.writer.close()


class StreamRecorder:
    """One connection's activities. Each method says whether what it was given will be stored."""

    def __init__(
        self, recorder: Recorder, model: ModelInfo, header: PartHeader, answer_from: int
    ) -> None:
        self._recorder, self._model = recorder, model
        self._begin(header, answer_from)

    def _begin(self, header: PartHeader, answer_from: int) -> None:
        self._header, self._answer_from = header, answer_from
        self._next = self._stored = header.first
        """The numbers of the stream's next frame, and of the one that `_files` would take next."""
        self._files: PartFiles | None = None
        self._lost = False

    def append(self, frames: Rows) -> bool:
        """Accepted frames, as the model takes them.

        The end of a replay is stored too. It fills in what a killed replica lost, and it shows
        which activity a client goes on with if that client names none. Labels are small and much
        alike, so of them it takes more.
        """
        seconds = self._model.context if self._header.input == "labels" else MAX_HOLE_SECONDS
        wanted = self._answer_from - max(round(seconds * self._header.fps), 1)
        first, stop = max(self._next, wanted), self._next + len(frames)
        frames, self._next = frames[first - self._next :], stop
        if first >= stop:
            return True
        if self._offer(first, self._header.encode(frames), b""):
            self._stored = stop
            return True
        dropped = max(stop - max(first, self._answer_from), 0)
        self._recorder.dropped_frames += dropped
        self._lost |= dropped > 0
        return not dropped

    def truth(self, segments: Sequence[Segment]) -> bool:
        return not segments or self._note(Remark(truth=list(segments)))

    def reset(self, stream: str | None = None, activity: str | None = None) -> bool:
        """The activity is over; what follows is frame 0 of the next."""
        ended, before = max(self._next, self._answer_from), self._header
        noted = not ended or self._note(Remark(ended=ended))
        following = {
            "stream": stream or before.stream,
            "activity": activity or secrets.token_hex(8),
            "from_client": activity is not None,
            "first": 0,
        }
        self._begin(before.model_copy(update=following), 0)
        return noted

    def close(self) -> None:
        """The connection is gone, which says nothing about the activity."""
        self._recorder.writer.hurry()

    def _note(self, remark: Remark) -> bool:
        # The room that is kept for truth is for activities of which there are frames.
        frameless = self._lost and self._files is None and not self._answer_from
        first = self._stored if self._files else self._next
        noted = not frameless and self._offer(first, b"", line(remark))
        self._recorder.dropped_messages += not noted
        return noted

    def _offer(self, first: int, frames: bytes, remarks: bytes) -> bool:
        """Frames that do not go on from the last ones stored begin a new part."""
        writer = self._recorder.writer
        if self._files is not None and first == self._stored:
            return writer.offer(self._files, frames, remarks)
        now, replayed = datetime.now(UTC), max(self._answer_from - first, 0)
        place = {"id": new_id(now), "started": now, "first": first, "replayed": replayed}
        header = self._header.model_copy(update=place)
        files = PartFiles(self._recorder.folder, self._model.name, header)
        if taken := writer.offer(files, frames, remarks, header=len(line(header))):
            self._files, self._stored = files, first
        return taken
