"""One replica's life: bind, load, serve, look after itself, drain."""

import asyncio
import gc
import os
import re
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import islice
from types import FrameType
from typing import Any

import uvicorn
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

from foreact.core.errors import SetupError, quoted
from foreact.core.protocol import Close
from foreact.server import access, logs, metrics
from foreact.server.dispatch import Dispatcher
from foreact.server.heap import return_memory
from foreact.server.http import Http
from foreact.server.logs import log, log_exception
from foreact.server.replica import Replica
from foreact.server.settings import Settings
from foreact.server.websocket import ReadBudget, WebSocket

MAX_UNSENT_BYTES = 128 << 20
GARBAGE_OBJECTS = 20_000
REVIEW_SECONDS = 0.5
CALM_SHARE, CALM_FEW = 8, 256
"""A review takes in one calm socket of so many, but at least a few: all would stall the streams."""
FOLLOW_SECONDS = 0.5
# Above nginx's 60 s, so that the proxy never reuses a connection just as it closes.
KEEP_ALIVE_SECONDS = 75
FAREWELL_SECONDS = 1
# What a drain that ran out of time leaves for closing sockets and flushing recordings.
LAST_SECONDS = 8


def serve(settings: Settings) -> None:
    """Run until SIGTERM or Ctrl-C."""
    with _bind(settings) as listener, logs.writing():
        _allow_many_sockets()
        replica = Replica(settings)
        try:
            _Server(replica).run([listener])
        finally:
            if replica.recorder is not None:
                replica.recorder.close()
        log("stopped")


class _Server(uvicorn.Server):
    def __init__(self, replica: Replica) -> None:
        self._dispatcher = dispatcher = Dispatcher(replica)
        self._budget = ReadBudget()
        self._calm: dict[WebSocket, None] = {}
        config = uvicorn.Config(
            _for_other_sites(dispatcher.request, replica.settings.allow_hosts),
            interface="asgi3",
            lifespan="off",
            http=Http,
            ws=partial(WebSocket, dispatcher.socket, self._budget, self._calm),  # type: ignore[arg-type]
            log_config=None,
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            backlog=4096,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=1,
        )
        super().__init__(config)
        self._replica = replica
        self._chores: list[asyncio.Task[None]] = []
        self._unsent: dict[Any, tuple[int, float]] = {}

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        chores = self._replica.scheduler.run(), self._review(), self._follow()
        self._chores = [asyncio.create_task(chore) for chore in chores]
        metrics.TASKS.set_function(lambda: len(asyncio.all_tasks()))
        await self._replica.channels.start()
        await super().startup(sockets)
        # A full collection would walk every imported object, and stall all streams meanwhile.
        gc.freeze()
        # What a stream holds between messages would age into the oldest generation, and set off
        # such collections over every socket. This many new objects come only from real garbage.
        gc.set_threshold(GARBAGE_OBJECTS)
        host, port = self.servers[0].sockets[0].getsockname()[:2]
        log("listening", url=f"http://{f'[{host}]' if ':' in host else host}:{port}")

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Unlike uvicorn's own, this does not raise the signal again: a drain exits with 0."""
        self.force_exit = self.should_exit and sig == signal.SIGINT
        self.should_exit = self._replica.admission.draining = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """uvicorn would close every stream at once, with replies still owed, so drain first."""
        admission, seconds = self._replica.admission, self._replica.limits.drain_seconds
        log("draining", streams=admission.streams, requests=admission.requests)
        # A thread that hangs in inference would keep the interpreter from ever exiting.
        last_resort = threading.Timer(seconds + LAST_SECONDS, os._exit, (1,))
        last_resort.daemon = True
        last_resort.start()
        await self._until(self._all_answered, seconds)
        # Closing a socket with unread input resets it, which can destroy replies on their way.
        await self._until(self._all_delivered, FAREWELL_SECONDS)
        for connection in list(self.server_state.connections):
            if connection.transport.get_write_buffer_size():
                connection.transport.abort()
        await super().shutdown(sockets)
        await self._replica.channels.stop()
        for chore in self._chores:
            chore.cancel()

    async def _until(self, condition: Callable[[], bool], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not condition() and time.monotonic() < deadline and not self.force_exit:
            await asyncio.sleep(0.02)

    def _all_answered(self) -> bool:
        for conversation in self._dispatcher.conversations.values():
            conversation.dismiss(Close.RECONNECT, "draining")
        admission = self._replica.admission
        return not (admission.sockets or admission.requests or admission.followers)

    def _all_delivered(self) -> bool:
        """A stream's socket is gone once its client has acknowledged the close."""
        return not any(
            isinstance(each, WebSocket) or each.transport.get_write_buffer_size()
            for each in self.server_state.connections
        )

    async def _review(self) -> None:
        while True:
            await asyncio.sleep(REVIEW_SECONDS)
            now, calm = time.monotonic(), self._calm
            for longest in list(islice(calm, max(len(calm) // CALM_SHARE, CALM_FEW))):
                del calm[longest]
            connections: set[Any] = self.server_state.connections.difference(calm)
            for each in connections:
                if conversation := self._dispatcher.conversations.get(each):
                    conversation.review(now)
                each.review(now, self._replica.limits.transfer_seconds)
            self._drop_slow_readers(connections, now)
            if self._budget.burst_ended():
                await asyncio.to_thread(return_memory)

    def _drop_slow_readers(self, connections: set[Any], now: float) -> None:
        """The deadline of every send, and the bound on all that is unsent. A polite close would
        wait behind the unsent bytes."""
        unsent = []
        for connection in connections:
            transport = connection.transport
            if size := transport.get_write_buffer_size():
                before, since = self._unsent.get(transport, (size, now))
                unsent.append((now if size < before else since, size, transport))
        self._unsent, room = {}, MAX_UNSENT_BYTES
        for since, size, transport in sorted(unsent, key=lambda each: (-each[0], each[1])):
            if now - since < self._replica.limits.transfer_seconds and size <= room:
                self._unsent[transport], room = (size, since), room - size
            else:
                metrics.REJECTIONS.labels("slow_reader").inc()
                transport.abort()

    async def _follow(self) -> None:
        while self._replica.catalog.folders:
            await asyncio.sleep(FOLLOW_SECONDS)
            try:
                await asyncio.to_thread(self._replica.catalog.refresh)
            except OSError:
                log_exception("models_folder_unreadable")


def _for_other_sites(app: ASGIApp, hosts: frozenset[str]) -> ASGIApp:
    if not hosts:
        return app
    return CORSMiddleware(
        app,
        allow_origin_regex=rf"https?://({'|'.join(map(re.escape, hosts))})(:\d+)?",
        allow_methods=("GET", "POST"),
        allow_headers=("authorization", "x-request-id"),
        expose_headers=("retry-after", "x-request-id"),
    )


def _bind(settings: Settings) -> socket.socket:
    """Before any model loads, so that a taken port fails at once."""
    try:
        choices = socket.getaddrinfo(settings.host, settings.port, type=socket.SOCK_STREAM)
        family, *_, address = min(choices, key=lambda choice: choice[0] != socket.AF_INET)
        access.check_binding(settings, str(address[0]))
        return socket.create_server(address, family=family)
    except UnicodeError:
        raise SetupError(
            f"--host: expected a name or an address, got {quoted(settings.host)}"
        ) from None
    except OSError as error:
        raise SetupError(
            f"cannot listen on {settings.host}:{settings.port}: {error.strerror}; "
            "choose another --host or --port"
        ) from None


def _allow_many_sockets() -> None:
    """A shell's usual limit of 1,024 open files is below --max-streams."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            most = 1 << 16 if hard == resource.RLIM_INFINITY else hard
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, most), hard))
