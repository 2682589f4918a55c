"""`AsyncClient`, and `Client`, which runs one on a thread."""

import asyncio
import weakref
from collections.abc import AsyncGenerator, Coroutine, Generator, Iterator
from pathlib import Path
from typing import Any, Self, Unpack
from urllib.parse import quote

from numpy.typing import ArrayLike

from foreact.clients.endpoint import Endpoint
from foreact.clients.loop_thread import LoopThread
from foreact.clients.rest import Rest
from foreact.clients.resume import ResumingConnection
from foreact.clients.stream import AsyncStream, Stream
from foreact.clients.vocabulary import fit_scores
from foreact.core.errors import parse
from foreact.core.info import ModelInfo
from foreact.core.input.frames import Segments, observe_window
from foreact.core.input.intake import Intake
from foreact.core.input.labels import Labels
from foreact.core.input.steps import Observation
from foreact.core.prediction import Prediction
from foreact.core.protocol import ListedStream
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
        self._thread = LoopThread(self._async.close)
        weakref.finalize(self, self._thread.close)

    def models(self) -> list[ModelInfo]:
        return self._thread.run(self._async.models())

    def info(self, model: str | None = None) -> ModelInfo:
        """The model so named, or the server's default."""
        return self._thread.run(self._async.info(model))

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
        return self._thread.run(work)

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
        """Open a stream with a standing question. `stream` is its name for others."""
        opened = self._thread.run(self._async._open(fps, offset, max_gap, model, stream, question))
        return Stream(*opened, self._thread, self)

    def streams(self) -> list[ListedStream]:
        """The open streams that have a name."""
        return self._thread.run(self._async.streams())

    def follow(self, stream: str) -> Iterator[Prediction]:
        """The predictions of the stream so named, whoever sends it, from the loop's start on."""
        predictions = self._async.follow(stream)

        async def receive() -> Prediction:
            return await anext(predictions)

        while True:
            yield self._thread.run(receive())

    def download_backbone(self, model: str, target: Path) -> None:
        """Write the image network of a model that was trained on video to the file `target`."""
        self._thread.run(self._async.download_backbone(model, target))

    def close(self) -> None:
        """Close its connections, those of its streams too."""
        self._thread.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient:
    """`Client` for asyncio."""

    def __init__(
        self, url: str = DEFAULT_URL, *, key: str | None = None, timeout: float = DEFAULT_TIMEOUT
    ) -> None:
        self._rest = Rest(Endpoint(url, key=key, timeout=timeout))
        self._connections: weakref.WeakSet[ResumingConnection] = weakref.WeakSet()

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
        def observe(info: ModelInfo) -> Observation:
            scores = fit_scores(features, info, self._rest.vocabularies(info))
            return observe_window(
                info, features=scores, labels=labels, segments=segments, fps=fps, offset=offset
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
    ) -> "PendingStream":
        """Use the result with `async with`, or await it."""
        return PendingStream(self._open(fps, offset, max_gap, model, stream, question))

    async def streams(self) -> list[ListedStream]:
        return await self._rest.streams()

    def follow(self, stream: str) -> AsyncGenerator[Prediction, None]:
        return self._rest.follow(f"/streams/{quote(stream, safe='')}/events")

    async def download_backbone(self, model: str, target: Path) -> None:
        await self._rest.download(f"/models/{quote(model, safe='')}/backbone", target)

    async def close(self) -> None:
        await asyncio.gather(*(connection.close() for connection in self._connections))
        await self._rest.close()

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
    ) -> tuple[ResumingConnection, Intake]:
        question = parse(Question, fields)
        info = await self.info(model)
        intake = Intake.start(info, fps=fps, offset=offset, max_gap=max_gap)
        first = intake.pooler.step_of(intake.pooler.frames)
        connection = ResumingConnection(
            self._rest.endpoint, info, question, name=name or None, first=first
        )
        connection.vocabularies = self._rest.vocabularies(info)
        await connection.endpoint.persist(connection.open)
        self._connections.add(connection)
        return connection, intake


class PendingStream:
    """A stream that is about to open."""

    def __init__(self, opening: Coroutine[Any, Any, tuple[ResumingConnection, Intake]]) -> None:
        self._opening = opening

    def __await__(self) -> Generator[Any, None, AsyncStream]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> AsyncStream:
        self._stream = AsyncStream(*await self._opening, asyncio.get_running_loop())
        return self._stream

    async def __aexit__(self, *_: object) -> None:
        await self._stream.close()
