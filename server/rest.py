"""`POST /anticipate`: a window of frames, as a stream that is used once."""

import asyncio
from functools import lru_cache, partial
from typing import Any
from urllib.parse import parse_qsl

import orjson
from starlette.types import Receive

from foreact.core.errors import ForeactError, InputError, parse, quoted
from foreact.core.input.frames import observe_window
from foreact.core.protocol import NPY, Window
from foreact.core.question import Question
from foreact.server.bodies import Body, read_json, read_npy
from foreact.server.replica import Replica

# Checking more bytes than this is worth a thread: numpy lets go of the interpreter meanwhile.
LARGE_BYTES = 4 << 20
# Watching for a hang-up costs a task, which pays only if the request may wait or run for long.
LONG_WAIT_SECONDS = 0.05
MAX_QUERY_BYTES = 32 << 10

_NPY = NPY.encode()


async def anticipate(
    replica: Replica, headers: dict[bytes, bytes], query: bytes, receive: Receive
) -> bytes:
    """The JSON answer to one request."""
    replica.admit_request()
    upload = _Upload(replica)
    replica.requests += 1
    try:
        body = await upload.read(int(headers.get(b"content-length", 0)), receive)
        features: Any
        if headers.get(b"content-type", b"").lower().startswith(_NPY):
            window, question = _read_query(query)
            features = read_npy(body)
        elif query and not body.startswith(b"\x93"):
            raise InputError(f"expected no query parameters without Content-Type: {NPY}")
        else:
            window = parse(Window, await read_json(body))
            features, question = window.features, window.question

        served = replica.catalog.find(window.model)
        plan = served.plan(question)
        observe = partial(
            observe_window,
            served.info,
            features=served.fit(features),
            labels=window.labels,
            segments=window.segments,
            fps=window.fps,
            offset=window.offset,
        )
        observation = await asyncio.to_thread(observe) if len(body) > LARGE_BYTES else observe()

        work = replica.scheduler.submit(served, served.engine.empty, observation, plan, live=False)
        wait = max(replica.scheduler.bulk.lag, replica.scheduler.stalled_for)
        if len(plan.parts) > 1 or wait > LONG_WAIT_SECONDS:
            await _unless_departed(work, receive)
        prediction = (await work).prediction
        assert prediction is not None
        served.rest_predictions.inc()
        return orjson.dumps(prediction.fields())
    finally:
        replica.requests -= 1
        replica.body_bytes -= upload.size


class _Upload:
    """A request's body, counted against the replica's memory as it arrives."""

    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        self.size = 0

    async def read(self, declared: int, receive: Receive) -> Body:
        self._check(declared)
        seconds = self._replica.limits.transfer_seconds
        body = bytearray()
        try:
            async with asyncio.timeout(seconds):
                while True:
                    message = await receive()
                    if message["type"] != "http.request":
                        raise _departed()
                    chunk: bytes = message["body"]
                    self._check(len(chunk))
                    self.size += len(chunk)
                    self._replica.body_bytes += len(chunk)
                    if not body and not message["more_body"]:
                        return chunk
                    body += chunk
                    if not message["more_body"]:
                        return body
        except TimeoutError:
            raise ForeactError(
                f"expected the whole body within {seconds:g} s, got {self.size} bytes of it",
                code="timeout",
            ) from None

    def _check(self, more: int) -> None:
        most = self._replica.limits.max_body_bytes
        if self.size + more > most:
            raise ForeactError(
                f"expected a body of at most {most} bytes, got {self.size + more} or more; only "
                "the model's last `context` seconds matter: send those, with an offset",
                code="too_large",
            )
        self._replica.check_room(more)


@lru_cache(maxsize=128)
def _read_query(query: bytes) -> tuple[Window, Question]:
    """The fields beside a .npy body. A list repeats its parameter, or has commas if of numbers."""
    if len(query) > MAX_QUERY_BYTES:
        raise ForeactError(
            f"expected a query of at most {MAX_QUERY_BYTES} bytes, got {len(query)}",
            code="too_large",
        )
    fields: dict[str, Any] = {}
    for name, value in parse_qsl(query.decode(errors="replace"), keep_blank_values=True):
        if name in ("horizon", "exclude"):
            fields.setdefault(name, []).extend(value.split(",") if name == "horizon" else [value])
        elif name in ("features", "labels", "segments"):
            raise InputError(f"expected the frames in the .npy body, got {name} in the query")
        elif fields.setdefault(name, value) != value:
            raise InputError(f"expected {quoted(name)} once in the query, got it twice")
    if len(fields.get("horizon", ())) == 1:
        [fields["horizon"]] = fields["horizon"]
    window = parse(Window, fields)
    return window, window.question


async def _unless_departed(work: asyncio.Future[Any], receive: Receive) -> None:
    """Wait for `work`, and drop it if the client hangs up first."""
    hangup = asyncio.ensure_future(receive())
    try:
        await asyncio.wait((work, hangup), return_when=asyncio.FIRST_COMPLETED)
    finally:
        hangup.cancel()
        dropped = work.cancel()
    if dropped:
        raise _departed()


def _departed() -> ForeactError:
    return ForeactError("the client hung up before its answer", code="departed")
