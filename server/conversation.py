"""The `/stream` socket: read a message, reply to it, and only then read the next."""

import asyncio
import time
from typing import Any

import orjson

from foreact.core.errors import InputError, parse, quoted
from foreact.core.prediction import Prediction
from foreact.core.protocol import Close, Frames, Partial, Query, Reset, Start, Truth, failure
from foreact.server import access, metrics
from foreact.server.bodies import Body, read_float32, read_json
from foreact.server.failures import CLOSES, reported
from foreact.server.logs import log
from foreact.server.open_stream import OpenStream
from foreact.server.replica import Replica
from foreact.server.websocket import WebSocket

START_SECONDS = 10.0
MESSAGES_A_TURN = 16
LARGE_BYTES = 8 << 10
PARSED_SIZE = 20
"""A question or a vocabulary takes at most about this many times the bytes of its JSON."""
NORMAL_CLOSE = 1000

_TYPES = ("start", "frames", "query", "truth", "reset")


class Conversation:
    def __init__(
        self, replica: Replica, socket: WebSocket, request_id: str, key: bytes | None
    ) -> None:
        self._replica, self._socket, self._id, self._key = replica, socket, request_id, key
        self._stream: OpenStream | None = None
        self._opened = time.monotonic()
        self._waiting_since: float | None = None
        self._dismissal: tuple[int, str] | None = None
        self._state_bytes = self._question_bytes = 0

    async def run(self) -> None:
        socket, count = self._socket, 0
        try:
            while True:
                self._waiting_since = time.monotonic()
                if (message := await socket.receive()) is None:
                    break
                self._waiting_since = None
                if message[1] and _is_large_text(message[0]):
                    async with self._replica.scheduler.large_text():
                        socket.send(await self._reply(*message))
                else:
                    socket.send(await self._reply(*message))
                del message  # An idle stream must not hold its last message.
                count += 1
                if not count % MESSAGES_A_TURN:
                    # Messages that need no inference never wait, so a backlog would hold the loop.
                    await asyncio.sleep(0)
        finally:
            code, reason = self._dismissal or (NORMAL_CLOSE, "disconnected")
            socket.close(code, reason)
            log("stream_closed", request_id=self._id, reason=reason, frames=self._frames)
            if self._stream is not None:
                self._replica.admission.streams -= 1
                self._replica.admission.state_bytes -= self._state_bytes + self._question_bytes
                self._stream.close()
                self._stream = None

    def dismiss(self, code: Close, reason: str) -> None:
        """Close the stream, after the reply to any message in hand."""
        if self._dismissal is None:
            self._dismissal = code, reason
            self._socket.end()

    def review(self, now: float) -> None:
        """Called now and then, in place of a timer for every message."""
        replica, stream = self._replica, self._stream
        if stream is None:
            overdue = now - self._opened > min(START_SECONDS, replica.limits.idle_seconds)
        else:
            info = stream.loaded.info
            if info.version in replica.catalog.rolled_back.get(info.name, ()):
                self.dismiss(Close.RECONNECT, "rolled_back")
            overdue = now - (self._waiting_since or now) > replica.limits.idle_seconds
        if overdue and self._dismissal is None and not self._socket.held_back:
            metrics.REJECTIONS.labels("idle").inc()
            self.dismiss(Close.RECONNECT, "idle")

    @property
    def _frames(self) -> int:
        return 0 if self._stream is None else self._stream.frames

    async def _reply(self, data: Body, text: bool) -> bytes:
        try:
            if not text:
                stream = self._stream or self._started("binary frames")
                prediction = await stream.push(read_float32(data, stream.width))
            else:
                fields = await read_json(data)
                kind = fields.get("type")
                if kind == "start":
                    return self._start(fields, len(data))
                if kind not in _TYPES:
                    expected = ", ".join(_TYPES)
                    raise InputError(f"type: expected one of {expected}, got {quoted(kind)}")
                stream = self._started(kind)
                prediction = await self._apply(stream, kind, fields, len(data))
        except Exception as error:
            return self._refuse(error)

        reply: dict[str, Any] = {"type": "ack", "frames": stream.frames}
        if not stream.recorded:
            reply["recorded"], stream.recorded = False, True
        if prediction is None:
            return orjson.dumps(reply)
        stream.loaded.count(prediction, "stream")
        reply["type"] = "prediction"
        encoded = orjson.dumps(reply | prediction.fields())
        if stream.sender is not None:
            delivery = self._replica.channels.publish(stream.sender, prediction, encoded)
            if delivery is not None:
                await delivery
        return encoded

    async def _apply(
        self, stream: OpenStream, kind: str, fields: dict[str, Any], size: int
    ) -> Prediction | None:
        if kind == "frames":
            frames = parse(Frames, fields)
            return await stream.push(frames.features, frames.labels, frames.partial)
        if kind == "truth":
            stream.truth(parse(Truth, fields))
        elif kind == "reset":
            stream.reset(parse(Reset, fields))
        elif fields.keys() <= {"type", "partial"}:
            partial = fields.get("partial")
            return await stream.query(None, None if partial is None else parse(Partial, partial))
        else:
            query = parse(Query, fields)
            if query.partial is not None:
                size = len(orjson.dumps(fields | {"partial": None}, default=str))
            if (more := PARSED_SIZE * size - self._question_bytes) > 0:
                self._replica.admission.check_state(more)
                self._replica.admission.state_bytes += more
                self._question_bytes += more
            return await stream.query(query.question, query.partial)
        return None

    def _refuse(self, raised: Exception) -> bytes:
        error = reported(raised, self._id)
        log("message_refused", "warning", request_id=self._id, code=error.code)
        if error.code in CLOSES:
            self.dismiss(CLOSES[error.code], error.code)
        problem = failure(error.code, error.message)
        return orjson.dumps({"type": "error", **problem, "frames": self._frames})

    def _start(self, fields: dict[str, Any], size: int) -> bytes:
        if self._stream is not None:
            raise InputError(
                "expected one start a stream, got another; send reset to begin a new activity",
                code="already_started",
            )
        replica, admission, key = self._replica, self._replica.admission, fields.get("key")
        access.check_key(
            replica.settings, key.encode() if key and isinstance(key, str) else self._key
        )
        start = parse(Start, fields)
        admission.check_stream()
        loaded = replica.catalog.find(start.model)
        self._state_bytes = loaded.engine.empty.nbytes + PARSED_SIZE * size
        admission.check_state(self._state_bytes)
        self._stream = OpenStream(replica, start, loaded)
        admission.streams += 1
        admission.state_bytes += self._state_bytes
        log(
            "stream_started",
            request_id=self._id,
            stream=start.stream,
            model=loaded.info.name,
            version=loaded.info.version,
            offset=start.offset,
        )
        return orjson.dumps({"type": "ready", **loaded.entry, "frames": self._frames})

    def _started(self, kind: str) -> OpenStream:
        if self._stream is None:
            access.check_key(self._replica.settings, self._key)
            raise InputError(f"expected a start message first, got {kind}", code="not_started")
        return self._stream


def _is_large_text(data: Body) -> bool:
    """Rows of features do not count: they are read into an array, a slice at a time."""
    return len(data) > LARGE_BYTES and (b'"labels"' in data or b'"features"' not in data)
