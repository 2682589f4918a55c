"""What a network stream does, written once: `stream.py` gives it a blocking and an async face."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import TypeVar

from numpy.typing import ArrayLike

from foreact.clients.backlog import Backlog
from foreact.clients.endpoint import UnavailableError
from foreact.clients.resume import ResumingConnection
from foreact.clients.vocabulary import fit_scores
from foreact.core.errors import ForeactError, parse
from foreact.core.input.frames import Segments
from foreact.core.input.intake import Intake, Rewind, Update
from foreact.core.input.labels import Labels
from foreact.core.input.stream import LivePrediction, LiveStream
from foreact.core.input.timestamps import log
from foreact.core.prediction import Prediction
from foreact.core.question import Question, QuestionFields

MAX_BACKLOG_BYTES = 256 << 20
OUTAGE_BACKLOG_BYTES = 64 << 20
"""In an outage, older steps than these are only counted."""

Result = TypeVar("Result")


class RemoteStream(LiveStream):
    """Frames are pooled on the caller's thread; only the coroutines run on `loop`."""

    def __init__(
        self, connection: ResumingConnection, intake: Intake, loop: asyncio.AbstractEventLoop
    ) -> None:
        super().__init__(connection.model, intake)
        self._connection = connection
        self._loop = loop
        self._closed = False
        self._turn = asyncio.Lock()
        self._backlog = Backlog()
        self._sender: asyncio.Task[None] | None = None
        self._failure: ForeactError | None = None

    @property
    def raised(self) -> frozenset[str]:
        """The names of the watches that stand raised, as of the newest answer."""
        return self._connection.raised

    def push(
        self,
        features: ArrayLike | None = None,
        *,
        labels: Labels | None = None,
        times: ArrayLike | None = None,
    ) -> None:
        """Take frames without waiting, even in an outage, and leave the answer for `latest`."""
        if (pooled := self._pool(features, labels, times)) is None:
            return
        if self._backlog.nbytes > MAX_BACKLOG_BYTES:
            raise UnavailableError("the server is too far behind to push more", code="busy")
        self._intake = pooled[0]
        if self._backlog.add(*pooled):
            self._loop.call_soon_threadsafe(self._wake)

    def _pool(
        self, features: ArrayLike | None, labels: Labels | None, times: ArrayLike | None
    ) -> tuple[Intake, list[Update]] | None:
        """What must be sent for these frames. If that is nothing, they are taken here and now."""
        self._check()
        intake, model = self._intake, self._connection.input
        if model is not intake.model:
            intake = intake.widened(model)
        features = fit_scores(features, model, self._connection.vocabularies)
        intake, updates = intake.push(features, labels, times)
        if any(len(it.observation.steps) or isinstance(it, Rewind) for it in updates):
            return intake, updates
        self._intake = intake
        return None

    async def _send(self, intake: Intake, updates: list[Update]) -> LivePrediction | None:
        before, self._intake = self._intake, intake
        try:
            answer = await self._call(partial(self._connection.extend, updates))
        except BaseException:
            self._intake = before
            raise
        newest = self._answered(answer, intake, updates)
        return None if newest is None else self._hand_over(*newest)

    async def _query(self, fields: QuestionFields) -> LivePrediction:
        self._check()
        question, intake = parse(Question, fields), self._intake
        answer = await self._call(partial(self._connection.query, question, intake.now()), intake)
        self.info = self._connection.model
        return self._hand_over(*self._keep(answer, intake))

    async def _truth(self, segments: Segments) -> None:
        self._check()
        checked = [segment.model_dump() for segment in self._intake.check_truth(segments)]
        message = {"type": "truth", "segments": checked}
        await self._call(partial(self._connection.ask, message), self._intake)

    async def _reset(self) -> None:
        self._check()
        following = self._intake.restarted().activity
        await self._call(partial(self._connection.reset, following), self._intake)
        self._restart()

    async def _close(self) -> None:
        self._wake()
        self._closed, left = True, 0
        try:
            # Pushed frames are sent while that makes progress: leaving does not wait out an outage.
            while self._sender is not None and len(self._backlog) not in (0, left):
                left = len(self._backlog)
                await asyncio.wait([self._sender], timeout=1)
        finally:
            if self._sender is not None:
                self._sender.cancel()
            await self._connection.close()

    def _check(self) -> None:
        if self._closed:
            raise ForeactError("this stream is closed; open a new one", code="closed")
        self._connection.check()
        if self._failure is not None:
            failure, self._failure = self._failure, None
            raise failure

    async def _call(
        self, work: Callable[[], Awaitable[Result]], as_of: Intake | None = None
    ) -> Result:
        """`work`, after all that was pushed, in as many attempts as it takes."""

        async def attempt() -> Result:
            async with self._turn:
                await self._catch_up()
                if as_of is not None:
                    self._connection.enter(as_of.activity)
                return await work()

        return await self._connection.endpoint.persist(attempt)

    def _answered(
        self, answer: Prediction | None, intake: Intake, updates: Sequence[Update]
    ) -> tuple[int, LivePrediction] | None:
        if answer is None:
            return None
        self.info = self._connection.model
        if len(updates[-1].observation.steps):
            return self._keep(answer, intake)
        # The answer is of an activity that is over. Only its alerts still count.
        self._keep_alerts(answer)
        return None

    def _wake(self) -> None:
        if self._backlog and not self._closed and (self._sender is None or self._sender.done()):
            self._sender = self._loop.create_task(self._send_pushed())

    async def _send_pushed(self) -> None:
        """A camera goes on through an outage of any length; `age` shows that there is one."""

        async def attempt() -> None:
            async with self._turn:
                await self._catch_up()

        while self._backlog:
            try:
                await self._connection.endpoint.persist(attempt)
            except UnavailableError as error:
                log.warning("%s; starting over", error)

    async def _catch_up(self) -> None:
        """Send what was pushed. Only its end is answered, unless an alert might lie before that."""
        backlog, connection = self._backlog, self._connection
        while backlog:
            count = 1 if connection.question.watch else len(backlog)
            intake, updates = backlog.oldest(count)
            try:
                self._answered(await connection.extend(updates), intake, updates)
            except UnavailableError:
                while backlog.nbytes > OUTAGE_BACKLOG_BYTES and len(backlog) > 1:
                    connection.pass_over(backlog.oldest(1).updates, replay=True)
                    backlog.remove(1)
                raise
            except ForeactError as error:
                connection.pass_over(updates, replay=False)
                self._failure = error
            backlog.remove(count)
