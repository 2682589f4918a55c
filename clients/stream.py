"""Streams over the network. They resume by themselves, on any replica."""

from typing import Self, Unpack

from numpy.typing import ArrayLike

from foreact.clients.link import Link
from foreact.clients.portal import Portal
from foreact.clients.session import Session
from foreact.core.input.frames import Segments
from foreact.core.input.intake import Intake
from foreact.core.input.labels import Labels
from foreact.core.input.stream import LivePrediction
from foreact.core.question import QuestionFields


class Stream(Session):
    """Use it from one thread at a time; `latest` from any."""

    def __init__(self, link: Link, intake: Intake, portal: Portal, client: object) -> None:
        super().__init__(link, intake, portal.loop)
        self._portal = portal
        # A client that nothing refers to closes its portal.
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
        return None if pooled is None else self._portal.run(self._send(*pooled))

    def query(self, **question: Unpack[QuestionFields]) -> LivePrediction:
        """Answer a question at once. It becomes the standing one."""
        return self._portal.run(self._query(question))

    def truth(self, segments: Segments) -> None:
        """Tell the server what really happened, in seconds from the start of the activity."""
        self._portal.run(self._truth(segments))

    def reset(self) -> None:
        """End the activity and begin a new one."""
        self._portal.run(self._reset())

    def close(self) -> None:
        if self._portal.open:
            self._portal.run(self._close())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _check(self) -> None:
        self._portal.check()
        super()._check()


class AsyncStream(Session):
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
