"""The routes that are not on the hot path: models, probes, metrics, the schema and the page."""

import mimetypes
import re
from functools import partial
from importlib import metadata, resources
from importlib.resources.abc import Traversable

import prometheus_client
from fastapi import FastAPI, Request, Response
from fastapi.responses import PlainTextResponse
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from foreact.core.errors import ForeactError, quoted
from foreact.core.protocol import Failure, Models
from foreact.server.failures import WrongMethod
from foreact.server.gate import ROUTES, Gate
from foreact.server.replica import Replica
from foreact.server.schema import with_anticipate

PAGE_HEADERS = {
    "content-security-policy": "default-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; object-src 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "no-cache",
}


def make_app(replica: Replica) -> ASGIApp:
    app: ASGIApp = Gate(replica, _routes(replica))
    if hosts := replica.settings.allow_hosts:
        app = CORSMiddleware(
            app,
            allow_origin_regex=rf"https?://({'|'.join(map(re.escape, hosts))})(:\d+)?",
            allow_methods=("GET", "POST"),
            allow_headers=("authorization", "x-request-id"),
            expose_headers=("retry-after", "x-request-id"),
        )
    return app


def _routes(replica: Replica) -> ASGIApp:
    # FastAPI's own documentation pages load their scripts from the internet.
    api = FastAPI(
        title="foreact",
        summary="Online action anticipation: what will this person be doing in t seconds?",
        version=metadata.version("foreact"),
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        responses={"default": {"model": Failure, "description": "An error."}},
    )

    @api.get("/models")
    async def models() -> Models:
        """The models that new requests and streams get."""
        catalog = replica.catalog
        return Models(
            models=[each.info for each in catalog.models.values()], default=catalog.default
        )

    @api.get("/healthz")
    async def healthz() -> dict[str, str]:
        """Fails when work waits and none finishes."""
        if (seconds := replica.scheduler.stalled_for) > replica.limits.stall_seconds:
            raise ForeactError(f"no inference has finished for {seconds:.0f} s", code="stalled")
        return {"status": "ok"}

    @api.get("/readyz")
    async def readyz() -> dict[str, str]:
        """Fails also with no model, and while shutting down."""
        replica.check_ready()
        return await healthz()

    @api.get("/metrics", response_class=PlainTextResponse)
    async def metrics() -> Response:
        """Prometheus metrics."""
        content = prometheus_client.generate_latest()
        return Response(content, media_type="text/plain; version=0.0.4; charset=utf-8")

    files = _page_files()

    @api.get("/", include_in_schema=False)
    async def page() -> Response:
        return await static("index.html")

    @api.get("/static/{name}", include_in_schema=False)
    async def static(name: str) -> Response:
        kind = "text/javascript" if name.endswith(".js") else mimetypes.guess_type(name)[0]
        return Response(files[name].read_bytes(), media_type=kind, headers=PAGE_HEADERS)

    @api.exception_handler(Exception)
    async def leave_to_the_gate(request: Request, error: Exception) -> Response:
        raise error

    api.openapi = partial(with_anticipate, api.openapi)  # type: ignore[method-assign]

    async def routes(scope: Scope, receive: Receive, send: Send) -> None:
        path, method = scope["path"], scope["method"]
        if path == "/stream":
            raise ForeactError("expected a WebSocket upgrade at /stream", code="not_found")
        if path not in ROUTES and path.removeprefix("/static/") not in files:
            raise ForeactError(
                f"expected one of {', '.join(sorted(ROUTES))}, got {quoted(path)}", code="not_found"
            )
        if path == "/anticipate" or method not in ("GET", "HEAD"):
            raise WrongMethod("POST" if path == "/anticipate" else "GET, HEAD", method)
        await api({**scope, "method": "GET"}, receive, send)

    return routes


def _page_files() -> dict[str, Traversable]:
    """Listed once, so that no name from a client ever becomes a path."""
    files = [*(resources.files("foreact.server") / "page").iterdir()]
    files.append(resources.files("foreact.clients") / "foreact.js")
    return {file.name: file for file in files if file.is_file()}
