"""`/models` and `/anticipate`, over connections that are kept."""

import io
from collections.abc import Callable
from functools import partial
from typing import Any
from urllib.parse import urlencode

import aiohttp
import numpy as np
import orjson

from foreact.clients.endpoint import Endpoint, RefusedError, UnavailableError, from_response, lost
from foreact.clients.wire import decode_prediction, encode, question_fields
from foreact.core.errors import InputError, parse, quoted
from foreact.core.info import ModelInfo
from foreact.core.input.steps import Observation
from foreact.core.prediction import Prediction
from foreact.core.protocol import NPY, Models
from foreact.core.question import Question
from foreact.core.rows import one_hot

# Proxies refuse request lines of 8 KB.
LONGEST_QUERY = 4000

Observe = Callable[[ModelInfo], Observation]


class Rest:
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self._session: aiohttp.ClientSession | None = None
        self._models: Models | None = None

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

    async def close(self) -> None:
        if self._session is not None:
            await self._session.close()
            self._session = None

    async def _ask(
        self, model: ModelInfo, observation: Observation, question: Question
    ) -> Prediction:
        steps = observation.steps
        if observation.partial is not None:
            # No later frame will finish it, so it can go as a step of its own.
            steps = np.concatenate([steps, observation.partial])
        fields = {"model": model.name, "fps": 1 / model.step, **question_fields(question)}
        path, kind = "/anticipate", "application/json"
        if steps.ndim == 1:
            body = encode({**fields, "labels": [model.actions[index] for index in steps.tolist()]})
        elif len(query := urlencode(fields, doseq=True)) > LONGEST_QUERY:
            body = encode({**fields, "features": one_hot(steps, model.feature_dim)})
        else:
            file = io.BytesIO()
            np.save(file, steps, allow_pickle=False)
            path, kind, body = f"{path}?{query}", NPY, file.getvalue()
        reply = await self.endpoint.persist(partial(self._request, "POST", path, body, kind))
        prediction = decode_prediction(reply)
        prediction.observed = observation.observed
        return prediction

    async def _request(self, method: str, path: str, body: bytes = b"", kind: str = "") -> Any:
        if self._session is None:
            wait = self.endpoint.reply_timeout
            self._session = aiohttp.ClientSession(
                headers=self.endpoint.headers,
                timeout=aiohttp.ClientTimeout(
                    self.endpoint.timeout, sock_connect=wait, sock_read=wait
                ),
                cookie_jar=aiohttp.DummyCookieJar(),
            )
        try:
            async with self._session.request(
                method,
                self.endpoint.url + path,
                data=aiohttp.BytesPayload(body, content_type=kind) if body else None,
                allow_redirects=False,
            ) as response:
                content = await response.read()
        except aiohttp.ClientSSLError as error:
            raise RefusedError(f"no TLS with {self.endpoint.url}: {error.os_error}") from None
        except (aiohttp.ClientError, OSError) as error:
            raise lost(error) from error
        if response.status != 200 or response.content_type != "application/json":
            raise from_response(response.status, content)
        return orjson.loads(content)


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
