"""The outermost application: it guards, counts and logs every request, then routes it.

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
from foreact.server import guard, metrics, rest
from foreact.server.failures import STATUSES, WrongMethod, reported
from foreact.server.logs import log
from foreact.server.replica import Replica, busy
from foreact.server.stream import Connection

PROBES = ("/healthz", "/readyz")
ROUTES = {*PROBES, "/", "/anticipate", "/metrics", "/models", "/openapi.json", "/stream"}
# Sockets that have not started a stream yet, beyond --max-streams.
SPARE_SOCKETS = 1024

_REQUEST_ID = re.compile(rb"[\w.:-]{1,64}")
_ERROR_HEADERS = {401: (b"www-authenticate", b"Bearer"), 503: (b"retry-after", b"1")}


class Gate:
    def __init__(self, replica: Replica, routes: ASGIApp) -> None:
        self._replica = replica
        self._routes = routes
        self._ids = map(f"{os.urandom(4).hex()}-{{}}".format, itertools.count(1))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began = time.monotonic()
        path, headers = scope["path"], dict(scope["headers"])
        offered = headers.get(b"x-request-id")
        request_id = (
            offered.decode() if offered and _REQUEST_ID.fullmatch(offered) else next(self._ids)
        )
        response = _Response(scope, send, request_id)
        code = None
        try:
            self._check(scope, headers)
            if scope["type"] == "websocket":
                _requests("/stream", 101).inc()
                connection = Connection(self._replica, request_id, guard.bearer(headers))
                return await connection.run(receive, send)
            if path == "/anticipate" and scope["method"] == "POST":
                body = await rest.anticipate(self._replica, headers, scope["query_string"], receive)
                await response.json(200, body)
                metrics.REQUEST_SECONDS.observe(time.monotonic() - began)
            else:
                await self._routes(scope, receive, response.forward)
        except Exception as error:
            code = await response.fail(reported(error, request_id))

        # Never the path itself: it is a client's text, and may hold anything, even a key.
        route = path if path in ROUTES else "/static" if path.startswith("/static/") else "other"
        _requests(route, response.status).inc()
        if code is not None or route not in (*PROBES, "/metrics"):
            log(
                "request",
                "info" if code is None else "warning",
                request_id=request_id,
                route=route,
                status=response.status,
                code=code,
                ms=round((time.monotonic() - began) * 1000, 2),
            )
        return None

    def _check(self, scope: Scope, headers: dict[bytes, bytes]) -> None:
        """Deny by default."""
        replica, path = self._replica, scope["path"]
        if scope["type"] == "websocket":
            # The key is checked at `start`, where a browser can send one.
            guard.check_site(replica.settings, headers)
            if path != "/stream":
                raise ForeactError(f"expected /stream, got {quoted(path)}", code="not_found")
            if len(replica.connections) >= replica.limits.max_streams + SPARE_SOCKETS:
                raise busy("too many sockets are open")
        elif path not in PROBES:
            guard.check_site(replica.settings, headers)
            if replica.settings.key is not None and path != "/" and not path.startswith("/static/"):
                replica.check_key(guard.bearer(headers))


class _Response:
    __slots__ = ("_headers", "_kind", "_send", "status")

    def __init__(self, scope: Scope, send: Send, request_id: str) -> None:
        self._kind = "http" if scope["type"] == "http" else "websocket.http"
        self._send = send
        self._headers = [(b"x-request-id", request_id.encode())]
        self.status = 0

    async def json(self, status: int, body: bytes) -> None:
        self.status = status
        headers = self._headers
        headers += (b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))
        await self._send(
            {"type": f"{self._kind}.response.start", "status": status, "headers": headers}
        )
        await self._send({"type": f"{self._kind}.response.body", "body": body})

    async def fail(self, error: ForeactError) -> str:
        if not self.status:
            status = STATUSES.get(error.code, 422)
            if status in _ERROR_HEADERS:
                self._headers.append(_ERROR_HEADERS[status])
            if isinstance(error, WrongMethod):
                self._headers.append((b"allow", error.allowed.encode()))
            await self.json(status, orjson.dumps(failure(error.code, error.message)))
        return error.code

    async def forward(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.status = message["status"]
            message["headers"] = [*message["headers"], *self._headers]
        await self._send(message)


@cache
def _requests(route: str, status: int) -> Any:
    return metrics.REQUESTS.labels(route, status)
