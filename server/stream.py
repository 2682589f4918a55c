"""The `/stream` socket: read a message, reply to it, and only then read the next."""

import asyncio
import time
from typing import Any

import orjson
from starlette.types import Message, Receive, Send

from foreact.core.errors import ForeactError, InputError, parse, quoted
from foreact.core.input.frames import check_frames
from foreact.core.prediction import Prediction
from foreact.core.protocol import Close, Frames, Partial, Query, Reset, Start, Truth, failure
from foreact.server import metrics
from foreact.server.bodies import read_float32, read_json
from foreact.server.failures import CLOSES, reported
from foreact.server.logs import log
from foreact.server.replica import Replica
from foreact.server.session import Session

START_SECONDS = 10.0
MESSAGES_A_TURN = 16
_TYPES = ("start", "frames", "query", "truth", "reset")


class Connection:
    def __init__(self, replica: Replica, request_id: str, key: bytes | None) -> None:
        self._replica = replica
        self._id = request_id
        self._key = key
        self._session: Session | None = None
        self._task = asyncio.current_task()
        self._opened = time.monotonic()
        self._reading_since: float | None = None
        self._dismissal: tuple[Close, str] | None = None

    async def run(self, receive: Receive, send: Send) -> None:
        await receive()
        self._replica.connections.add(self)
        try:
            await send(
                {"type": "websocket.accept", "headers": [(b"x-request-id", self._id.encode())]}
            )
            await self._converse(receive, send)
            if self._dismissal is not None:
                code, reason = self._dismissal
                await send({"type": "websocket.close", "code": int(code), "reason": reason})
        except (OSError, RuntimeError):
            pass  # How uvicorn says that the client left, or that it closed the socket itself.
        finally:
            self._replica.connections.remove(self)
            self._task = None
            if self._session is not None:
                self._replica.close_session(self._session)
            reason = self._dismissal[1] if self._dismissal else "disconnected"
            log("stream_closed", request_id=self._id, reason=reason, frames=self._frames)
            self._session = None

    def dismiss(self, code: Close, reason: str) -> None:
        """Close the stream, after the reply to any message in hand."""
        if self._dismissal is None:
            self._dismissal = code, reason
            if self._reading_since is not None and self._task is not None:
                self._task.cancel()

    def review(self, now: float) -> None:
        """Called now and then, in place of a timer for every message."""
        replica, session = self._replica, self._session
        if session is None:
            overdue = now - self._opened > min(START_SECONDS, replica.limits.idle_seconds)
        else:
            info = session.served.info
            if info.version in replica.catalog.rolled_back.get(info.name, ()):
                self.dismiss(Close.RECONNECT, "rolled_back")
            overdue = now - (self._reading_since or now) > replica.limits.idle_seconds
        if overdue and self._dismissal is None:
            metrics.REJECTIONS.labels("idle").inc()
            self.dismiss(Close.RECONNECT, "idle")

    @property
    def _frames(self) -> int:
        return 0 if self._session is None else self._session.frames

    async def _converse(self, receive: Receive, send: Send) -> None:
        count = 0
        while self._dismissal is None:
            self._reading_since = time.monotonic()
            try:
                message = await receive()
            except asyncio.CancelledError:
                if self._dismissal is None or self._task is None or self._task.uncancel():
                    raise
                return
            finally:
                self._reading_since = None
            if message["type"] != "websocket.receive":
                if message.get("code") == Close.TOO_LARGE:
                    metrics.REJECTIONS.labels("too_large").inc()
                return
            try:
                reply = await self._reply(message)
            except Exception as error:
                reply = self._refuse(reported(error, self._id))
            reply["frames"] = self._frames
            await send({"type": "websocket.send", "text": orjson.dumps(reply).decode()})
            del message, reply  # An idle stream must not hold its last message.
            count += 1
            if not count % MESSAGES_A_TURN:
                # Messages that need no inference never wait, so a backlog would hold the loop.
                await asyncio.sleep(0)

    def _refuse(self, error: ForeactError) -> dict[str, Any]:
        log("message_refused", "warning", request_id=self._id, code=error.code)
        if error.code in CLOSES:
            self.dismiss(CLOSES[error.code], error.code)
        return {"type": "error", **failure(error.code, error.message)}

    async def _reply(self, message: Message) -> dict[str, Any]:
        data = message.get("bytes")
        if data is not None:
            session = self._started("binary frames")
            info = session.served.info
            prediction = await session.push(
                check_frames(info, read_float32(data, info.feature_dim))
            )
        else:
            fields = await read_json(message["text"].encode())
            kind = fields.get("type")
            if kind not in _TYPES:
                raise InputError(f"type: expected one of {', '.join(_TYPES)}, got {quoted(kind)}")
            if kind == "start":
                return self._start(fields)
            session = self._started(kind)
            prediction = await _apply(session, kind, fields)
        if prediction is None:
            return {"type": "ack"}
        session.served.stream_predictions.inc()
        return {"type": "prediction", **prediction.fields()}

    def _start(self, fields: dict[str, Any]) -> dict[str, Any]:
        if self._session is not None:
            raise InputError(
                "expected one start a stream, got another; send reset to begin a new activity",
                code="already_started",
            )
        key = fields.get("key")
        self._replica.check_key(key.encode() if key and isinstance(key, str) else self._key)
        start = parse(Start, fields)
        self._session = self._replica.open_session(start)
        info = self._session.served.info
        log(
            "stream_started",
            request_id=self._id,
            stream=start.stream,
            model=info.name,
            version=info.version,
            offset=start.offset,
        )
        return {"type": "ready", **self._session.served.entry}

    def _started(self, kind: str) -> Session:
        if self._session is None:
            self._replica.check_key(self._key)
            raise InputError(f"expected a start message first, got {kind}", code="not_started")
        return self._session


async def _apply(session: Session, kind: str, fields: dict[str, Any]) -> Prediction | None:
    if kind == "frames":
        frames = parse(Frames, fields)
        served = session.served
        rows = check_frames(served.info, served.fit(frames.features), frames.labels)
        return await session.push(rows, frames.partial)
    if kind == "query":
        if fields.keys() <= {"type", "partial"}:
            partial = fields.get("partial")
            return await session.query(None, None if partial is None else parse(Partial, partial))
        query = parse(Query, fields)
        return await session.query(query.question, query.partial)
    if kind == "truth":
        session.truth(parse(Truth, fields))
    else:
        session.reset(parse(Reset, fields).stream)
    return None
