"""`AsyncClient`, and `Client`, which runs one on a thread."""

import asyncio
import uuid
import weakref
from collections.abc import Coroutine, Generator
from functools import partial
from typing import Any, Self, Unpack

from numpy.typing import ArrayLike

from foreact.clients.endpoint import Endpoint
from foreact.clients.link import Link
from foreact.clients.portal import Portal
from foreact.clients.rest import Rest
from foreact.clients.stream import AsyncStream, Stream
from foreact.core.errors import parse
from foreact.core.info import ModelInfo
from foreact.core.input.frames import Segments, observe_window
from foreact.core.input.intake import Intake
from foreact.core.input.labels import Labels
from foreact.core.prediction import Prediction
from foreact.core.question import Question, QuestionFields

DEFAULT_URL = "http://127.0.0.1:8000"
DEFAULT_TIMEOUT = 30.0


class Client:
    """A server's models. Threads may share one client.

    A call waits up to `timeout` seconds for a server that restarts, is busy or has gone away.
    """

    def __init__(
        self, url: str = DEFAULT_URL, *, key: str | None = None, timeout: float = DEFAULT_TIMEOUT
    ) -> None:
        self._async = AsyncClient(url, key=key, timeout=timeout)
        self._portal = Portal(self._async.close)
        weakref.finalize(self, self._portal.close)

    def models(self) -> list[ModelInfo]:
        return self._portal.run(self._async.models())

    def info(self, model: str | None = None) -> ModelInfo:
        """The model so named, or the server's default."""
        return self._portal.run(self._async.info(model))

    def anticipate(
        self,
        features: ArrayLike | None = None,
        *,
        labels: Labels | None = None,
        segments: Segments | None = None,
        fps: float | None = None,
        offset: int = 0,
        model: str | None = None,
        **question: Unpack[QuestionFields],
    ) -> Prediction:
        """Answer one question about one window of frames."""
        work = self._async.anticipate(
            features,
            labels=labels,
            segments=segments,
            fps=fps,
            offset=offset,
            model=model,
            **question,
        )
        return self._portal.run(work)

    def stream(
        self,
        *,
        fps: float | None = None,
        offset: int = 0,
        max_gap: float | None = None,
        model: str | None = None,
        stream: str | None = None,
        **question: Unpack[QuestionFields],
    ) -> Stream:
        """Open a stream with a standing question. A server that records files it as `stream`."""
        opened = self._portal.run(self._async._open(fps, offset, max_gap, model, stream, question))
        return Stream(*opened, self._portal, self)

    def close(self) -> None:
        """Close its connections, those of its streams too."""
        self._portal.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient:
    """`Client` for asyncio."""

    def __init__(
        self, url: str = DEFAULT_URL, *, key: str | None = None, timeout: float = DEFAULT_TIMEOUT
    ) -> None:
        self._rest = Rest(Endpoint.at(url, key=key, timeout=timeout))
        self._links: weakref.WeakSet[Link] = weakref.WeakSet()

    async def models(self) -> list[ModelInfo]:
        return (await self._rest.models()).models

    async def info(self, model: str | None = None) -> ModelInfo:
        return await self._rest.model(model)

    async def anticipate(
        self,
        features: ArrayLike | None = None,
        *,
        labels: Labels | None = None,
        segments: Segments | None = None,
        fps: float | None = None,
        offset: int = 0,
        model: str | None = None,
        **question: Unpack[QuestionFields],
    ) -> Prediction:
        observe = partial(
            observe_window,
            features=features,
            labels=labels,
            segments=segments,
            fps=fps,
            offset=offset,
        )
        return await self._rest.anticipate(model, observe, parse(Question, question))

    def stream(
        self,
        *,
        fps: float | None = None,
        offset: int = 0,
        max_gap: float | None = None,
        model: str | None = None,
        stream: str | None = None,
        **question: Unpack[QuestionFields],
    ) -> "Opening":
        """Use the result with `async with`, or await it."""
        return Opening(self._open(fps, offset, max_gap, model, stream, question))

    async def close(self) -> None:
        await asyncio.gather(self._rest.close(), *(link.retire() for link in self._links))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _open(
        self,
        fps: float | None,
        offset: int,
        max_gap: float | None,
        model: str | None,
        name: str | None,
        fields: QuestionFields,
    ) -> tuple[Link, Intake]:
        question = parse(Question, fields)
        info = await self.info(model)
        intake = Intake.start(info, fps=fps, offset=offset, max_gap=max_gap)
        first = intake.pooler.step_of(intake.pooler.frames)
        link = Link(self._rest.endpoint, info, question, name=name or uuid.uuid4().hex, first=first)
        await link.open()
        self._links.add(link)
        return link, intake


class Opening:
    """A stream that is about to open."""

    def __init__(self, opening: Coroutine[Any, Any, tuple[Link, Intake]]) -> None:
        self._opening = opening

    def __await__(self) -> Generator[Any, None, AsyncStream]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> AsyncStream:
        self._stream = AsyncStream(*await self._opening, asyncio.get_running_loop())
        return self._stream

    async def __aexit__(self, *_: object) -> None:
        await self._stream.close()
