"""The server's HTTP routes, over connections that are kept."""

import asyncio
import io
import weakref
from collections.abc import AsyncGenerator, Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import aiohttp
import numpy as np
import orjson

from foreact.clients.endpoint import (
    FIRST_PAUSE,
    Endpoint,
    RefusedError,
    UnavailableError,
    closed_client,
    encode,
    explained,
    from_response,
    question_fields,
)
from foreact.core.errors import InputError, parse, quoted
from foreact.core.info import ModelInfo
from foreact.core.input.steps import Observation
from foreact.core.prediction import Prediction, read_prediction
from foreact.core.protocol import NPY, ListedStream, Models, Streams
from foreact.core.question import Question
from foreact.core.rows import one_hot

# Proxies refuse request lines of 8 KB.
LONGEST_QUERY = 4000
MAX_REQUESTS = 100
# A server writes to a follower at least every 15 s.
LONGEST_SILENCE = 45.0

Observe = Callable[[ModelInfo], Observation]


class Rest:
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self._requests = asyncio.Semaphore(MAX_REQUESTS)
        wait = endpoint.reply_timeout
        self._timeout = aiohttp.ClientTimeout(endpoint.timeout, sock_connect=wait, sock_read=wait)
        self._models: Models | None = None
        self._followed: weakref.WeakSet[aiohttp.ClientResponse] = weakref.WeakSet()
        self._closed = False

    async def models(self) -> Models:
        attempt = partial(self._request, "GET", "/models")
        try:
            fields = await attempt()
        except UnavailableError as error:
            # Waiting helps a server that went away, not a mistyped address.
            if self._models is None and isinstance(error.__cause__, aiohttp.ClientConnectorError):
                raise UnavailableError(
                    f"found no server at {self.endpoint.url}: {error.__cause__.os_error}; "
                    "`foreact serve` starts one"
                ) from None
            fields = await self.endpoint.persist(attempt)
        self._models = parse(Models, fields, error=RefusedError)
        return self._models

    async def model(self, name: str | None) -> ModelInfo:
        """What the server says now of the model so named, or of its default."""
        return _choose(await self.models(), name)

    def vocabularies(self, model: ModelInfo) -> list[tuple[str, ...]]:
        """The actions that a label model takes, then those that its other versions took."""
        others = [] if self._models is None else self._models.vocabularies.get(model.name, [])
        return [model.vocabulary, *others]

    async def anticipate(
        self, name: str | None, observe: Observe, question: Question
    ) -> Prediction:
        """Frames are pooled by what was last heard of the model, and again if that was stale."""
        heard = self._models
        if heard is not None and heard.models:
            try:
                model = _choose(heard, name)
                prediction = await self._ask(model, observe(model), question)
                if prediction.version == model.version:
                    return prediction
            except InputError:
                if await self.models() == heard:
                    raise
        model = await self.model(name)
        return await self._ask(model, observe(model), question)

    async def streams(self) -> list[ListedStream]:
        fields = await self.endpoint.persist(partial(self._request, "GET", "/streams"))
        return parse(Streams, fields, error=RefusedError).streams

    async def follow(self, path: str) -> AsyncGenerator[Prediction, None]:
        """When it reconnects, the server first sends the alerts after the last id."""
        wait, query = self.endpoint.reply_timeout, ""
        timeout = aiohttp.ClientTimeout(sock_connect=wait, sock_read=LONGEST_SILENCE)

        async def connect() -> aiohttp.ClientResponse:
            if self._closed:
                raise closed_client()
            return await self._get(path + query, timeout)

        while True:
            self._followed.add(response := await self.endpoint.persist(connect))
            with suppress(UnavailableError), explained, closing(response):
                unread = b""
                async for chunk in response.content.iter_any():
                    *events, unread = (unread + chunk).split(b"\n\n")
                    for event in events:
                        fields = dict(line.partition(b": ")[::2] for line in event.split(b"\n"))
                        if b"id" in fields:
                            query = f"?after={int(fields[b'id'])}"
                        if b"data" in fields:
                            yield read_prediction(orjson.loads(fields[b"data"]))
            await asyncio.sleep(FIRST_PAUSE)

    async def download(self, path: str, target: Path) -> None:
        """It may take as long as it likes, while bytes keep coming."""
        timeout = self.endpoint.session.timeout
        with explained:
            async with await self.endpoint.persist(partial(self._get, path, timeout)) as response:
                with target.open("wb") as file:
                    async for chunk in response.content.iter_any():
                        file.write(chunk)

    async def close(self) -> None:
        """Closing the session alone would leave a follower waiting for ever."""
        self._closed = True
        for response in self._followed:
            response.close()
        await self.endpoint.close()

    async def _get(self, path: str, timeout: aiohttp.ClientTimeout) -> aiohttp.ClientResponse:
        """A good response, whose body is still to be read."""
        with explained:
            url = self.endpoint.url + path
            response = await self.endpoint.session.get(url, allow_redirects=False, timeout=timeout)
            if response.status != 200:
                raise from_response(response.status, await response.read())
        return response

    async def _ask(
        self, model: ModelInfo, observation: Observation, question: Question
    ) -> Prediction:
        steps = observation.steps
        if observation.partial is not None:
            # No later frame will finish it, so it can go as a step of its own.
            steps = np.concatenate([steps, observation.partial])
        fields = {"model": model.name, "fps": 1 / model.step, "pooled": True}
        fields |= question_fields(question)
        path, kind = "/anticipate", "application/json"
        if steps.ndim == 1:
            body = encode({**fields, "labels": [model.actions[index] for index in steps.tolist()]})
        elif (query := _query_string(fields)) is None:
            body = encode({**fields, "features": one_hot(steps, model.step_dim)})
        else:
            file = io.BytesIO()
            np.save(file, steps, allow_pickle=False)
            path, kind, body = f"{path}?{query}", NPY, file.getvalue()
        reply = await self.endpoint.persist(partial(self._request, "POST", path, body, kind))
        prediction = read_prediction(reply)
        prediction.observed = observation.observed
        return prediction

    async def _request(self, method: str, path: str, body: bytes = b"", kind: str = "") -> Any:
        with explained:
            async with (
                self._requests,
                self.endpoint.session.request(
                    method,
                    self.endpoint.url + path,
                    data=aiohttp.BytesPayload(body, content_type=kind) if body else None,
                    allow_redirects=False,
                    timeout=self._timeout,
                ) as response,
            ):
                content = await response.read()
        if response.status != 200 or response.content_type != "application/json":
            raise from_response(response.status, content)
        return orjson.loads(content)


def _query_string(fields: dict[str, Any]) -> str | None:
    """None for fields that a URL cannot hold."""
    if fields.get("output") == ():
        return None
    nested = {name: encode(fields[name]) for name in ("watch", "groups") if name in fields}
    query = urlencode(fields | nested, doseq=True)
    return query if len(query) <= LONGEST_QUERY else None


def _choose(models: Models, name: str | None) -> ModelInfo:
    for model in models.models:
        if model.name == (models.default if name is None else name):
            return model
    names = [model.name for model in models.models]
    if not names:
        raise UnavailableError("the server has no model yet", code="not_ready")
    asked = "none" if name is None else quoted(name)
    raise InputError(
        f"model: expected one of {', '.join(names)}, got {asked}", code="unknown_model"
    )
