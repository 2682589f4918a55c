"""One WebSocket to one replica, on which each message gets one reply."""

import asyncio
from contextlib import suppress
from typing import Any, Self, TypeAlias

import aiohttp
import orjson
from aiohttp import WSMsgType

from foreact.clients.endpoint import Endpoint, RefusedError, UnavailableError, explained
from foreact.core.protocol import Close

LARGEST_REPLY = 1 << 28

Reply: TypeAlias = dict[str, Any]


class Channel:
    def __init__(self, socket: aiohttp.ClientWebSocketResponse, timeout: float) -> None:
        self._socket = socket
        self._timeout = timeout
        self._reply: asyncio.Future[str | None] | None = None
        # It reads between messages too, to answer the server's pings.
        self._reader = asyncio.create_task(self._read())

    @classmethod
    async def open(cls, endpoint: Endpoint) -> Self:
        with explained:
            async with asyncio.timeout(endpoint.reply_timeout):
                socket = await endpoint.session.ws_connect(
                    f"{endpoint.url}/stream", max_msg_size=LARGEST_REPLY
                )
        return cls(socket, endpoint.reply_timeout)

    @property
    def closed(self) -> bool:
        return self._socket.closed

    async def exchange(self, data: bytes, *, text: bool) -> Reply:
        """After a failure or a cancelled wait, drop the channel: the reply may still come."""
        self._reply = waiting = asyncio.get_running_loop().create_future()
        with explained:
            async with asyncio.timeout(self._timeout):
                await self._socket.send_frame(data, WSMsgType.TEXT if text else WSMsgType.BINARY)
                received = await waiting
        if received is None:
            code = self._socket.close_code
            refused = code in (Close.REFUSED, Close.TOO_LARGE)
            raise (RefusedError if refused else UnavailableError)(
                f"the stream was closed with code {code}"
            )
        reply: Reply = orjson.loads(received)
        return reply

    def drop(self) -> None:
        self._reader.cancel()

    async def close(self) -> None:
        self.drop()
        await asyncio.wait([self._reader])

    async def _read(self) -> None:
        try:
            with suppress(aiohttp.ClientError, OSError):
                while (message := await self._socket.receive()).type is WSMsgType.TEXT:
                    self._answer(message.data)
        finally:
            self._answer(None)
            with suppress(TimeoutError):
                async with asyncio.timeout(1):
                    await self._socket.close()

    def _answer(self, received: str | None) -> None:
        if self._reply is not None and not self._reply.done():
            self._reply.set_result(received)
