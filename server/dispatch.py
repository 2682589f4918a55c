"""Where every request and socket comes in: it is checked, sent to its route, counted and logged.

`/anticipate` and `/stream` are served from here, because FastAPI's routing alone would cost as much
as a prediction. Everything else goes on to it.
"""

import itertools
import os
import re
import time
from functools import cache
from typing import Any

import orjson
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from foreact.core.errors import ForeactError, quoted
from foreact.core.protocol import failure
from foreact.server import access, metrics, rest
from foreact.server.conversation import Conversation
from foreact.server.failures import error_head, reported
from foreact.server.logs import log
from foreact.server.replica import Replica
from foreact.server.routes import PROBES, make_routes, route_of
from foreact.server.websocket import WebSocket

_REQUEST_ID = re.compile(rb"[\w.:-]{1,64}")


class Dispatcher:
    def __init__(self, replica: Replica) -> None:
        self.conversations: dict[WebSocket, Conversation] = {}
        self._replica = replica
        self._routes: ASGIApp = make_routes(replica)
        self._ids = map(f"{os.urandom(4).hex()}-{{}}".format, itertools.count(1))

    async def request(self, scope: Scope, receive: Receive, send: Send) -> None:
        """The ASGI application."""
        began, settings = time.monotonic(), self._replica.settings
        headers, route = dict(scope["headers"]), route_of(scope["path"])
        response = _Response(send, self._request_id(headers))
        code = None
        try:
            if route not in PROBES:
                access.check_site(settings, headers)
                if settings.key is not None and route not in ("/", "/static"):
                    access.check_key(settings, access.bearer(headers))
            if route == "/anticipate" and scope["method"] == "POST":
                body = await rest.anticipate(self._replica, headers, scope["query_string"], receive)
                await response.json(200, body)
                metrics.REQUEST_SECONDS.observe(time.monotonic() - began)
            else:
                await self._routes(scope, receive, response.forward)
        except Exception as error:
            code = await response.fail(reported(error, response.id))
        _count(response.id, route, response.status, code, began)

    async def socket(self, socket: WebSocket) -> None:
        """The key is checked at `start`, where a browser can send one."""
        began, replica = time.monotonic(), self._replica
        path = socket.request.path.partition("?")[0]
        headers = {
            name.lower().encode(): value.encode(errors="replace")
            for name, value in socket.request.headers.raw_items()
        }
        request_id = self._request_id(headers)
        try:
            access.check_site(replica.settings, headers)
            if path != "/stream":
                raise ForeactError(f"expected /stream, got {quoted(path)}", code="not_found")
            replica.admission.check_socket()
        except ForeactError as error:
            status, extra = error_head(reported(error, request_id))
            socket.reject(status, [("x-request-id", request_id), *extra], _body(error))
            _count(request_id, route_of(path), status, error.code, began)
            return
        if socket.accept([("x-request-id", request_id)]):
            _requests("/stream", 101).inc()
            conversation = Conversation(replica, socket, request_id, access.bearer(headers))
            self.conversations[socket] = conversation
            replica.admission.sockets += 1
            try:
                await conversation.run()
            finally:
                replica.admission.sockets -= 1
                del self.conversations[socket]

    def _request_id(self, headers: dict[bytes, bytes]) -> str:
        offered = headers.get(b"x-request-id")
        return offered.decode() if offered and _REQUEST_ID.fullmatch(offered) else next(self._ids)


class _Response:
    __slots__ = ("_headers", "_send", "id", "status")

    def __init__(self, send: Send, request_id: str) -> None:
        self._send = send
        self._headers = [(b"x-request-id", request_id.encode())]
        self.id = request_id
        self.status = 0

    async def json(self, status: int, body: bytes) -> None:
        self.status = status
        headers = self._headers
        headers += (b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))
        await self._send({"type": "http.response.start", "status": status, "headers": headers})
        await self._send({"type": "http.response.body", "body": body})

    async def fail(self, error: ForeactError) -> str:
        if not self.status:
            status, extra = error_head(error)
            self._headers += [(name.encode(), value.encode()) for name, value in extra]
            await self.json(status, _body(error))
        return error.code

    async def forward(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.status = message["status"]
            message["headers"] = [*message["headers"], *self._headers]
        await self._send(message)


def _body(error: ForeactError) -> bytes:
    return orjson.dumps(failure(error.code, error.message))


def _count(request_id: str, route: str, status: int, code: str | None, began: float) -> None:
    _requests(route, status).inc()
    if code is not None or route not in (*PROBES, "/metrics"):
        log(
            "request",
            "info" if code is None else "warning",
            request_id=request_id,
            route=route,
            status=status,
            code=code,
            ms=round((time.monotonic() - began) * 1000, 2),
        )


@cache
def _requests(route: str, status: int) -> Any:
    return metrics.REQUESTS.labels(route, status)
