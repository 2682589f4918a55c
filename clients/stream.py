"""Streams over the network. They resume by themselves, on any replica."""

from typing import Self, Unpack

from numpy.typing import ArrayLike

from foreact.clients.loop_thread import LoopThread
from foreact.clients.remote import RemoteStream
from foreact.clients.resume import ResumingConnection
from foreact.core.input.frames import Segments
from foreact.core.input.intake import Intake
from foreact.core.input.labels import Labels
from foreact.core.input.stream import LivePrediction
from foreact.core.question import QuestionFields


class Stream(RemoteStream):
    """Use it from one thread at a time; `latest` from any."""

    def __init__(
        self, connection: ResumingConnection, intake: Intake, thread: LoopThread, client: object
    ) -> None:
        super().__init__(connection, intake, thread.loop)
        self._thread = thread
        # A client that nothing refers to closes its thread.
        self._client = client

    def send(
        self,
        features: ArrayLike | None = None,
        *,
        labels: Labels | None = None,
        times: ArrayLike | None = None,
    ) -> LivePrediction | None:
        """Take frames; if they complete a step, wait for the answer as of the last of them."""
        pooled = self._pool(features, labels, times)
        return None if pooled is None else self._thread.run(self._send(*pooled))

    def query(self, **question: Unpack[QuestionFields]) -> LivePrediction:
        """Answer a question at once. It becomes the standing one."""
        return self._thread.run(self._query(question))

    def truth(self, segments: Segments) -> None:
        """Tell the server what really happened, in seconds from the start of the activity."""
        self._thread.run(self._truth(segments))

    def reset(self) -> None:
        """End the activity and begin a new one."""
        self._thread.run(self._reset())

    def close(self) -> None:
        if self._thread.open:
            self._thread.run(self._close())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _check(self) -> None:
        self._thread.check()
        super()._check()


class AsyncStream(RemoteStream):
    """`Stream`, with every method that waits as a coroutine."""

    async def send(
        self,
        features: ArrayLike | None = None,
        *,
        labels: Labels | None = None,
        times: ArrayLike | None = None,
    ) -> LivePrediction | None:
        pooled = self._pool(features, labels, times)
        return None if pooled is None else await self._send(*pooled)

    async def query(self, **question: Unpack[QuestionFields]) -> LivePrediction:
        return await self._query(question)

    async def truth(self, segments: Segments) -> None:
        await self._truth(segments)

    async def reset(self) -> None:
        await self._reset()

    async def close(self) -> None:
        await self._close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
