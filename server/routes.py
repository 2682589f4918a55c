"""The routes that are not on the hot path: models, followers, probes, metrics and the page."""

import mimetypes
import re
from functools import partial
from importlib import metadata, resources
from typing import Annotated

import prometheus_client
from fastapi import FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from foreact.core.errors import ForeactError, InputError, quoted
from foreact.core.manifest import BACKBONE
from foreact.core.protocol import Failure, FileOptions, Models, Streams
from foreact.server.events import EventStream
from foreact.server.failures import WrongMethod
from foreact.server.files import FileReader
from foreact.server.replica import Replica
from foreact.server.schema import with_anticipate

PROBES = ("/healthz", "/readyz")
POSTED = ("/anticipate", "/steps")
PLAIN = {*PROBES, *POSTED, "/", "/metrics", "/models", "/openapi.json", "/stream", "/streams"}
PATTERNS = {
    "/static": re.compile(r"/static/[^/]+"),
    "/streams/ID/events": re.compile(r"/streams/.+/events", re.DOTALL),
    "/models/NAME/backbone": re.compile(r"/models/[^/]+/backbone"),
}
PAGE_HEADERS = {
    "content-security-policy": "default-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; object-src 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "no-cache",
}


def route_of(path: str) -> str:
    """What logs and metrics call `path`, which is a client's text and may even hold a key."""
    if path in PLAIN:
        return path
    return next((name for name, pattern in PATTERNS.items() if pattern.fullmatch(path)), "other")


def make_routes(replica: Replica) -> ASGIApp:
    # FastAPI's own documentation pages load their scripts from the internet.
    api = FastAPI(
        title="foreact",
        summary="Online action anticipation: what will this person do, and when?",
        version=metadata.version("foreact"),
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        responses={"default": {"model": Failure, "description": "An error."}},
    )
    _add_models_and_streams(api, replica)
    _add_monitoring(api, replica)
    _add_page(api, replica)

    @api.exception_handler(Exception)
    async def leave_to_the_dispatcher(request: Request, error: Exception) -> Response:
        raise error

    @api.exception_handler(RequestValidationError)
    async def explain(request: Request, error: RequestValidationError) -> Response:
        problem = error.errors()[0]
        raise InputError(f"{problem['loc'][-1]}: {problem['msg']}, got {quoted(problem['input'])}")

    api.openapi = partial(with_anticipate, api.openapi)  # type: ignore[method-assign]

    async def routes(scope: Scope, receive: Receive, send: Send) -> None:
        route, method = route_of(scope["path"]), scope["method"]
        if route == "/stream":
            raise ForeactError("expected a WebSocket upgrade at /stream", code="not_found")
        if route == "other":
            raise _not_found(scope["path"])
        allowed = ("POST",) if route in POSTED else ("GET", "HEAD")
        if method not in allowed:
            raise WrongMethod(", ".join(allowed), method)
        if route == "/streams/ID/events":
            # Not through FastAPI's router, whose patterns stop at a line break in the id.
            return await EventStream(replica, scope).run(receive, send)
        return await api({**scope, "method": allowed[0]}, receive, send)

    return routes


def _add_models_and_streams(api: FastAPI, replica: Replica) -> None:
    catalog = replica.catalog

    @api.get("/models")
    async def models() -> Models:
        """The models that new requests and streams get."""
        loaded = catalog.models
        return Models(
            models=[each.info for each in loaded.values()],
            default=catalog.default,
            vocabularies={
                name: list(each.published.values())
                for name, each in loaded.items()
                if each.published
            },
        )

    @api.get("/models/{name}/backbone", response_class=FileResponse)
    async def backbone(name: str) -> Response:
        """The ONNX image network that turns pictures into this model's features."""
        loaded = catalog.find(name)
        if BACKBONE not in loaded.engine.manifest.files:
            raise ForeactError(f"the bundle of {name} holds no image network", code="not_found")
        return FileResponse(loaded.bundle / BACKBONE, media_type="application/octet-stream")

    @api.get("/streams")
    async def streams() -> Streams:
        """The open streams that have an id. `/streams/ID/events` follows one."""
        return Streams(streams=replica.channels.listed())


def _add_monitoring(api: FastAPI, replica: Replica) -> None:
    @api.get("/healthz")
    async def healthz() -> dict[str, str]:
        """Fails when work waits and none finishes."""
        if (seconds := replica.scheduler.stalled_for) > replica.limits.stall_seconds:
            raise ForeactError(f"no inference has finished for {seconds:.0f} s", code="stalled")
        return {"status": "ok"}

    @api.get("/readyz")
    async def readyz() -> dict[str, str]:
        """Fails also with no model, and while shutting down."""
        replica.admission.check_ready()
        return await healthz()

    @api.get("/metrics", response_class=PlainTextResponse)
    async def metrics() -> Response:
        """Prometheus metrics."""
        content = prometheus_client.generate_latest()
        return Response(content, media_type="text/plain; version=0.0.4; charset=utf-8")


def _add_page(api: FastAPI, replica: Replica) -> None:
    # Listed once, so that no name from a client ever becomes a path.
    folder = resources.files("foreact.server") / "page"
    files = {file.name: file for file in folder.iterdir() if file.is_file()}
    reader = FileReader(replica)

    @api.get("/", include_in_schema=False)
    async def page() -> Response:
        return await static("index.html")

    @api.get("/static/{name}", include_in_schema=False)
    async def static(name: str) -> Response:
        if name not in files:
            raise _not_found(f"/static/{name}")
        kind = "text/javascript" if name.endswith(".js") else mimetypes.guess_type(name)[0]
        return Response(files[name].read_bytes(), media_type=kind, headers=PAGE_HEADERS)

    @api.post("/steps", include_in_schema=False)
    async def steps(request: Request, options: Annotated[FileOptions, Query()]) -> Response:
        return Response(await reader.steps(options, request), media_type="application/json")


def _not_found(path: str) -> ForeactError:
    known = ", ".join(sorted({*PLAIN, *PATTERNS} - {"/static"}))
    return ForeactError(f"expected one of {known}, got {quoted(path)}", code="not_found")
