"""Fixed-rate load on loopback. Latency counts from when a message was due, so a stall shows.

It speaks just enough HTTP and WebSocket to stay far cheaper than any server that it measures.
"""

import asyncio
import base64
import json
import os
import struct
import time
from collections import deque
from dataclasses import dataclass
from socket import SO_SNDBUF, SOL_SOCKET

import numpy as np
import psutil

WARM_UP = 0.5
PATIENCE = 3.0


@dataclass(frozen=True)
class Result:
    rate: float
    cpu_ms: float
    """Of all the server's processes, for each answer."""
    p50_ms: float
    p99_ms: float
    memory_mb: float

    def __str__(self):
        return (
            f"{self.rate:7.1f}/s  cpu {self.cpu_ms:8.3f} ms  p50 {self.p50_ms:7.1f} ms  "
            f"p99 {self.p99_ms:7.1f} ms  {self.memory_mb:5.0f} MB"
        )


class Socket(asyncio.Protocol):
    """Replies come in order, so each settles the oldest message that is due one."""

    def __init__(self):
        self.buffer, self.due, self.latencies, self.last = bytearray(), deque(), [], None
        self.upgraded, self.on_reply = False, None

    def connection_made(self, transport):
        self.transport = transport

    def send(self, data, due):
        self.due.append(due)
        self.transport.write(data)

    def limit_sending(self, size):
        self.transport.get_extra_info("socket").setsockopt(SOL_SOCKET, SO_SNDBUF, size)

    def data_received(self, data):
        self.buffer += data
        while (body := self._frame() if self.upgraded else self._response()) is not None:
            self.last = body
            due = self.due.popleft()
            self.latencies.append((due, time.perf_counter() - due, b'"current"' in body))
            if self.on_reply is not None:
                self.on_reply(self)

    def _response(self):
        head, found, rest = self.buffer.partition(b"\r\n\r\n")
        length = (
            int(head.lower().partition(b"content-length:")[2].split(b"\r")[0] or 0) if found else 0
        )
        if not found or len(rest) < length:
            return None
        self.upgraded, self.buffer = head.startswith(b"HTTP/1.1 101"), rest[length:]
        return rest[:length]

    def _frame(self):
        while len(self.buffer) >= 2:
            opcode, length = self.buffer[0] & 15, self.buffer[1]
            begin = {126: 4, 127: 10}.get(length, 2)
            length = int.from_bytes(self.buffer[2:begin]) if begin > 2 else length
            if len(self.buffer) < begin + length:
                break
            body = self.buffer[begin : begin + length]
            del self.buffer[: begin + length]
            if opcode == 1:
                return body
            if opcode == 9:
                self.transport.write(frame(body, opcode=10))
        return None


class Follower(asyncio.Protocol):
    events = 0

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self.events += data.count(b"data: ")


def frame(payload, opcode=2):
    mask, size = os.urandom(4), len(payload)
    if size < 126:
        length = bytes([128 | size])
    else:
        length = struct.pack("!BH", 254, size) if size < 1 << 16 else struct.pack("!BQ", 255, size)
    masked = np.frombuffer(payload, np.uint8) ^ np.frombuffer(
        (mask * (size // 4 + 1))[:size], np.uint8
    )
    return bytes([128 | opcode]) + length + mask + masked.tobytes()


def text(**fields):
    return frame(json.dumps(fields).encode(), opcode=1)


def post(port, target, content_type, body):
    head = (
        f"POST {target} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nContent-Type: {content_type}\r\n"
        f"Content-Length: {len(body)}\r\n\r\n"
    )
    return head.encode() + body


async def connect(port):
    return (await asyncio.get_running_loop().create_connection(Socket, "127.0.0.1", port))[1]


async def follow(port, stream):
    _, follower = await asyncio.get_running_loop().create_connection(Follower, "127.0.0.1", port)
    request = f"GET /streams/{stream}/events HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\n\r\n"
    follower.transport.write(request.encode())
    return follower


async def settled(sockets, seconds=60.0):
    deadline = time.perf_counter() + seconds
    while any(socket.due for socket in sockets) and time.perf_counter() < deadline:
        await asyncio.sleep(0.002)


async def open_streams(port, count, start, *messages, named=False):
    """`count` streams that have each been started and sent `messages`."""
    handshake = (
        f"GET /stream HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nUpgrade: websocket\r\n"
        f"Connection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
        f"Sec-WebSocket-Key: {base64.b64encode(os.urandom(16)).decode()}\r\n\r\n"
    )
    sockets = []
    while len(sockets) < count:
        group = [await connect(port) for _ in range(min(200, count - len(sockets)))]
        for socket in group:
            socket.send(handshake.encode(), 0)
        await settled(group)
        for number, socket in enumerate(group, len(sockets)):
            socket.send(text(type="start", **start, **{"stream": str(number)} if named else {}), 0)
            for message in messages:
                socket.send(message, 0)
        await settled(group)
        assert not group[0].last.startswith(b'{"type":"error"'), group[0].last
        sockets += group
    return sockets


async def saturate(pid, sockets, message, seconds):
    """The CPU milliseconds of an answer, when each socket sends again as soon as it has one."""
    for socket in sockets:
        socket.latencies, socket.on_reply = [], lambda socket: socket.send(message, 0)
    before = cpu_seconds(pid)
    for socket in sockets:
        socket.send(message, 0)
    await asyncio.sleep(seconds)
    for socket in sockets:
        socket.on_reply = None
    await settled(sockets)
    return (cpu_seconds(pid) - before) * 1000 / sum(len(socket.latencies) for socket in sockets)


async def measure(pid, sockets, message, rate, seconds, *, shared=False):
    """Send `message` `rate` times a second: each sender once a second, at a phase of its own.

    Streams each keep their socket. With `shared`, a request takes any idle connection.
    """
    senders = max(round(rate), 1)
    phases = np.sort(np.random.default_rng(0).random(senders))
    rounds = int(np.ceil((WARM_UP + seconds) * rate / senders))
    dues = ((np.arange(rounds)[:, None] + phases) * senders / rate).ravel()
    idle = deque(sockets) if shared else None
    for socket in sockets:
        socket.latencies, socket.on_reply = [], idle.append if shared else None
    began, cpu_before, first = time.perf_counter(), None, int((dues < WARM_UP).sum())
    for number, due in enumerate((began + dues).tolist()):
        if (early := due - time.perf_counter()) > 0 or number % 32 == 0:
            await asyncio.sleep(max(early, 0))
        while shared and not idle and time.perf_counter() < due + PATIENCE:
            await asyncio.sleep(0.001)
        if shared and not idle:
            break
        if number == first:
            cpu_before, answered = cpu_seconds(pid), sum(len(s.latencies) for s in sockets)
        # The loop's timers are whole milliseconds, and its oversleeping is not the server's fault.
        due = time.perf_counter() if early > 0 else due
        (idle.pop() if shared else sockets[number % senders]).send(message, due)
    await settled(sockets)
    replies = [reply for socket in sockets for reply in socket.latencies]
    times = [
        seconds if good else np.inf for due, seconds, good in replies if due >= began + WARM_UP
    ]
    if cpu_before is None or not times:
        return Result(rate, np.nan, np.inf, np.inf, np.nan)
    p50, p99 = np.quantile(times, [0.5, 0.99], method="higher") * 1000
    cpu = (cpu_seconds(pid) - cpu_before) * 1000 / (len(replies) - answered)
    return Result(rate, cpu, p50, p99, memory_mb(pid))


def memory_mb(pid):
    return sum(each.memory_info().rss for each in _family(pid)) / 1e6


def cpu_seconds(pid):
    """By Linux's clock of each process, since its usual counters tick only 100 times a second."""
    return sum(time.clock_gettime(~each.pid << 3 | 2) for each in _family(pid))


def _family(pid):
    return psutil.Process(pid), *psutil.Process(pid).children(recursive=True)
