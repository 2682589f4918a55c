"""`POST /anticipate`: a window of frames, as a stream that is used once."""

import asyncio
from functools import lru_cache, partial
from typing import Any
from urllib.parse import parse_qsl

import orjson
from starlette.types import Receive

from foreact.core.errors import InputError, parse, quoted
from foreact.core.input.frames import observe_window
from foreact.core.protocol import NPY, Window
from foreact.core.question import Question
from foreact.runtime.forecaster import Forecaster
from foreact.server.bodies import SEND_LESS, read_json, read_npy
from foreact.server.replica import Replica
from foreact.server.upload import Upload, departed

# Checking more bytes than this is worth a thread: numpy lets go of the interpreter meanwhile.
LARGE_BYTES = 4 << 20
# Watching for a hang-up costs a task, which pays only if the request may wait or run for long.
LONG_WAIT_SECONDS = 0.05

_NPY = NPY.encode()
_WITH_COMMAS = ("horizon", "quantiles", "output")
_REPEATED = (*_WITH_COMMAS, "exclude", "actions", "raised", "vocabulary")


async def anticipate(
    replica: Replica, headers: dict[bytes, bytes], query: bytes, receive: Receive
) -> bytes:
    """The JSON answer to one request."""
    with Upload(replica, SEND_LESS) as upload:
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

        loaded, scheduler = replica.catalog.find(window.model), replica.scheduler
        vocabulary = loaded.vocabulary(window.vocabulary)
        forecaster = Forecaster(loaded.engine, loaded.asked(question, vocabulary))
        features, labels = loaded.named(features, window.labels, vocabulary)
        observe = partial(
            observe_window,
            loaded.info,
            features=features,
            labels=labels,
            segments=window.segments,
            fps=window.fps,
            offset=window.offset,
            pooled=window.pooled,
        )
        observation = await asyncio.to_thread(observe) if len(body) > LARGE_BYTES else observe()
        # At a low rate, a few frames stand for a whole context of steps.
        upload.hold(max(observation.steps.nbytes - len(body), 0))

        job = forecaster.job(observation)
        work = scheduler.submit(loaded, job, live=False)
        if job.weight >= 1 or max(scheduler.bulk.lag, scheduler.stalled_for) > LONG_WAIT_SECONDS:
            await _unless_departed(work, receive)
        prediction = forecaster.commit(await work)
        assert prediction is not None
        loaded.count(prediction, "rest")
        return orjson.dumps(prediction.fields())


@lru_cache(maxsize=128)
def _read_query(query: bytes) -> tuple[Window, Question]:
    """The fields beside a .npy body. A list repeats its parameter, or has commas if it cannot
    hold names. `watch` and `groups` are JSON."""
    fields: dict[str, Any] = {}
    for name, value in parse_qsl(query.decode(errors="replace"), keep_blank_values=True):
        if name in _REPEATED:
            fields.setdefault(name, []).extend(
                value.split(",") if name in _WITH_COMMAS else [value]
            )
        elif name in ("features", "labels", "segments"):
            raise InputError(f"expected the frames in the .npy body, got {name} in the query")
        elif fields.setdefault(name, value) != value:
            raise InputError(f"expected {quoted(name)} once in the query, got it twice")
    for name in ("horizon", "output"):
        if len(fields.get(name, ())) == 1:
            fields[name] = fields[name][0] or ()
    for name in fields.keys() & {"watch", "groups"}:
        try:
            fields[name] = orjson.loads(fields[name])
        except orjson.JSONDecodeError:
            raise InputError(f"{name}: expected JSON, got {quoted(fields[name])}") from None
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
        raise departed()
