"""A WebSocket that uvicorn hands over after the upgrade, framed by the `websockets` library.

It replaces uvicorn's own, which puts no bound on what all sockets hold together, keeps each one's
last message, and stops and restarts reading for every message.
"""

import asyncio
import time
from collections import OrderedDict, deque
from collections.abc import Callable, Coroutine, Iterable
from itertools import cycle
from typing import Any, cast

from websockets.frames import CloseCode, Frame, Opcode
from websockets.http11 import Request
from websockets.protocol import State
from websockets.server import ServerProtocol

from foreact.core.protocol import MAX_MESSAGE_BYTES
from foreact.server import metrics
from foreact.server.plain_frames import read_plain, text_frame

SHARED_BYTES = 128 << 20
"""What all sockets may hold of unanswered messages, before they read only in turn."""
OWN_BYTES = 32 << 10
"""What any socket may hold, so that live frames never wait for others' large messages."""
TURNS = 8
PAUSE_SHARE = 0.1
"""While others wait, a large message may pause for this share of the time that it may take."""
FRAME_BYTES = 128
"""What a parsed frame costs beside its content."""
PING_SECONDS = 20.0
CLOSE_SECONDS = 10.0

# One socket reads at a time, so they all use the same buffer.
_LARGE_READ = memoryview(bytearray(32 << 10))
_SMALL_READ = _LARGE_READ[: 4 << 10]


class ReadBudget:
    """The bytes that all sockets hold. Past the limit a few may go on, so that messages finish."""

    def __init__(self) -> None:
        self.held = self._peak = 0
        self._turns: set[WebSocket] = set()
        self.waiting: OrderedDict[WebSocket, None] = OrderedDict()
        # Half of the turns go to the newest, so that they need not wait behind vanished clients.
        self._newest = cycle((True, False))
        metrics.MESSAGE_BYTES.set_function(lambda: self.held)

    def allows(self, socket: "WebSocket") -> bool:
        if self.held < SHARED_BYTES or socket in self._turns:
            return True
        if len(self._turns) < TURNS:
            self._turns.add(socket)
            return True
        self.waiting[socket] = None
        return False

    def burst_ended(self) -> bool:
        """True once, after much was held and nearly all of it was released."""
        if ended := self._peak > max(MAX_MESSAGE_BYTES * 2, 16 * self.held):
            self._peak = 0
        return ended

    def release(self, socket: "WebSocket", size: int) -> None:
        if self.held > self._peak:
            self._peak = self.held
        self.held -= size
        self._turns.discard(socket)
        while self.waiting and (self.held < SHARED_BYTES or len(self._turns) < TURNS):
            self.waiting.popitem(next(self._newest))[0].pace_reading()


class WebSocket(asyncio.BufferedProtocol):
    """`handle` runs as a task once the handshake has arrived, and must `accept` or `reject` it.

    It is in `calm` while it has no deadline nearer than a ping's, and needs a `review` only seldom.
    """

    transport: asyncio.Transport
    request: Request

    def __init__(
        self,
        handle: Callable[["WebSocket"], Coroutine[Any, Any, None]],
        budget: ReadBudget,
        calm: dict["WebSocket", None],
        *,
        server_state: Any,
        **_: object,
    ) -> None:
        self._handle, self._budget, self._calm, self._server = handle, budget, calm, server_state
        # No extension: each socket's compressor would hold more memory than its stream's state.
        self._framing = ServerProtocol(max_size=MAX_MESSAGE_BYTES)
        self._loop = asyncio.get_running_loop()
        self._inbox: deque[tuple[bytes | bytearray, bool, int]] = deque()
        self._fragments, self._text = bytearray(), False
        self._arriving = self._in_hand = self._held = 0
        self._wakeup: asyncio.Future[None] | None = None
        self._reading = self._writable = True
        self._ended = self._pinged = self._between_messages = False
        self._heard = self._reviewed = time.monotonic()
        self._waited = self._transferred = 0.0

    def accept(self, headers: Iterable[tuple[str, str]]) -> bool:
        """False if the handshake is malformed, which is then answered with the reason."""
        response = self._framing.accept(self.request)
        response.headers.update(headers)
        self._framing.send_response(response)
        self._flush()
        return response.status_code == 101

    def reject(self, status: int, headers: Iterable[tuple[str, str]], body: bytes) -> None:
        response = self._framing.reject(status, body.decode())
        del response.headers["Content-Type"]
        response.headers.update([("Content-Type", "application/json"), *headers])
        self._framing.send_response(response)
        self._flush()

    async def receive(self) -> tuple[bytes | bytearray, bool] | None:
        """The next message and whether it is text, or None at the end. It counts as held until
        the next call, and none comes while the client is behind in reading its replies."""
        self._release(self._in_hand)
        self._in_hand = 0
        if not self._reading:
            self.pace_reading()
        while not self._ended and not (self._inbox and self._writable):
            if self._framing.state is State.CLOSED:
                return None
            self._wakeup = self._loop.create_future()
            await self._wakeup
        if self._ended:
            return None
        data, text, self._in_hand = self._inbox.popleft()
        return data, text

    def send(self, text: bytes) -> None:
        if self._framing.state is State.OPEN and not self.transport.is_closing():
            self.transport.write(text_frame(text))

    @property
    def held_back(self) -> bool:
        """Whether it is the server that keeps a message from arriving."""
        return not self._reading

    def end(self) -> None:
        """Make `receive` return None from now on."""
        self._ended = True
        self._wake()

    def close(self, code: int, reason: str) -> None:
        """Read on until the client agrees: closing on unread input can destroy sent replies."""
        self.end()
        self._stir()
        self._inbox.clear()
        self._release(self._held - self._arriving)
        self._in_hand, self._heard = 0, time.monotonic()
        if self._framing.state is State.OPEN:
            self._framing.send_close(code, reason)
            self._flush()
            self.pace_reading()

    def review(self, now: float, transfer_seconds: float) -> None:
        """Called now and then, in place of timers: ping, and cut a client that has gone."""
        silent, passed, self._reviewed = now - self._heard, now - self._reviewed, now
        if self._framing.state is not State.OPEN:
            if silent > CLOSE_SECONDS:
                self.transport.abort()
        elif not self._reading:
            self._heard = now
            # Only reading shows whether a client is still there, so its wait has a deadline too.
            if self in self._budget.waiting:
                self._waited += passed
                if self._waited > transfer_seconds:
                    self._cut("busy")
        elif self._arriving >= OWN_BYTES:
            self._transferred += passed
            in_the_way = self._budget.waiting and silent > PAUSE_SHARE * transfer_seconds
            if in_the_way or self._transferred > transfer_seconds:
                self._cut("timeout")
        elif silent > PING_SECONDS and self._pinged:
            self.transport.abort()
        elif silent > PING_SECONDS:
            self._heard, self._pinged = now, True
            self._framing.send_ping(b"")
            self._flush()
        elif not self.transport.get_write_buffer_size():
            self._calm[self] = None

    def pace_reading(self) -> None:
        """Read unless a message is waiting, the client reads nothing, or there is no room."""
        if self.transport.is_closing():
            return
        whole = len(self._inbox) + bool(self._in_hand)
        wanted = self._writable and whole < 2
        if wanted and self._held >= OWN_BYTES:
            wanted = not whole and self._budget.allows(self)
        if wanted != self._reading:
            self._reading = wanted
            self._stir()
            (self.transport.resume_reading if wanted else self.transport.pause_reading)()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.transport.set_write_buffer_limits(OWN_BYTES)
        self._server.connections.add(self)

    def data_received(self, handshake: bytes) -> None:
        """Only uvicorn calls this. The loop uses `get_buffer` once reading has restarted."""
        self.transport.pause_reading()
        self._reading = False
        self._framing.receive_data(handshake)
        if not (events := self._framing.events_received()):
            self._flush()
            return
        self.request = cast(Request, events[0])
        self._server.tasks.add(task := self._loop.create_task(self._handle(self)))
        task.add_done_callback(self._server.tasks.discard)

    def get_buffer(self, sizehint: int) -> memoryview:
        roomy = self._budget.held < SHARED_BYTES or self._arriving >= OWN_BYTES
        return _LARGE_READ if roomy else _SMALL_READ

    def buffer_updated(self, nbytes: int) -> None:
        data = _LARGE_READ[:nbytes]
        if self._between_messages and (message := read_plain(data)) is not None:
            self._take(*message)
        else:
            # The last byte goes in alone, to learn whether a message ends with it.
            self._parse(data[:-1])
            self._between_messages = self._parse(data[-1:])
        if not self._ended:
            self._heard, self._pinged = time.monotonic(), False
        if self._held >= OWN_BYTES or self._in_hand or len(self._inbox) > 1:
            self.pace_reading()

    def pause_writing(self) -> None:
        self._writable = False
        self.pace_reading()

    def resume_writing(self) -> None:
        self._writable = True
        self.pace_reading()
        self._wake()

    def connection_lost(self, exc: Exception | None) -> None:
        self._server.connections.discard(self)
        self._stir()
        self._budget.waiting.pop(self, None)
        # What came before a proper close is still taken, though no reply can reach the client.
        if self._framing.close_rcvd is None:
            self.end()
        self._writable = True
        self._wake()
        # The parser is a cycle, so half a message would stay until a full garbage collection.
        self._framing.parser.close()
        self._framing.reader.discard()
        self._framing.state = State.CLOSED
        self._fragments.clear()
        self._release(self._arriving)
        self._arriving = 0

    def shutdown(self) -> None:
        """uvicorn is about to stop."""
        self.close(CloseCode.SERVICE_RESTART, "draining")
        self.transport.close()

    def _parse(self, data: memoryview) -> bool:
        """Whether `data` completed a message."""
        self._stir()
        framing, completed = self._framing, False
        framing.receive_data(data)  # type: ignore[arg-type]
        for frame in framing.events_received():
            completed |= self._take_frame(cast(Frame, frame))
        arriving = len(framing.reader.buffer) + len(self._fragments)
        self._hold(arriving - self._arriving)
        self._arriving = arriving
        if framing.writes:
            if framing.close_sent and framing.close_sent.code == CloseCode.MESSAGE_TOO_BIG:
                metrics.REJECTIONS.labels("too_large").inc()
            self._flush()
        return completed

    def _take_frame(self, frame: Frame) -> bool:
        # The parser keeps its last frame until the next one is whole.
        data, frame.data = cast(bytes, frame.data), b""
        if frame.opcode > Opcode.BINARY or self._ended:
            return False
        if frame.opcode is not Opcode.CONT:
            self._text = frame.opcode is Opcode.TEXT
        if self._fragments or not frame.fin:
            self._fragments += data
            if not frame.fin:
                return False
            data, self._fragments = cast(bytes, self._fragments), bytearray()
        self._take(data, self._text)
        return True

    def _take(self, data: bytes, text: bool) -> None:
        if not self._ended:
            self._inbox.append((data, text, size := len(data) + FRAME_BYTES))
            self._hold(size)
            self._waited = self._transferred = 0.0
            self._wake()

    def _stir(self) -> None:
        if self in self._calm:
            del self._calm[self]
            self._reviewed = time.monotonic()

    def _cut(self, reason: str) -> None:
        metrics.REJECTIONS.labels(reason).inc()
        self.transport.abort()

    def _hold(self, size: int) -> None:
        self._held += size
        self._budget.held += size

    def _release(self, size: int) -> None:
        self._held -= size
        self._budget.release(self, size)

    def _wake(self) -> None:
        if self._wakeup is not None and not self._wakeup.done():
            self._wakeup.set_result(None)

    def _flush(self) -> None:
        for data in self._framing.data_to_send():
            if self.transport.is_closing():
                break
            if data:
                self.transport.write(data)
            else:
                self.transport.close()
