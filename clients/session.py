"""What a network stream does, written once: `stream.py` gives it a blocking and an async face."""

import asyncio
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import groupby

import numpy as np
from numpy.typing import ArrayLike

from foreact.clients.endpoint import UnavailableError
from foreact.clients.link import Link, Reply
from foreact.clients.wire import decode_prediction
from foreact.core.errors import ForeactError, parse
from foreact.core.input.frames import Segments
from foreact.core.input.intake import Intake, Update, log
from foreact.core.input.labels import Labels
from foreact.core.input.steps import Observation
from foreact.core.input.stream import LivePrediction, LiveStream
from foreact.core.question import Question, QuestionFields
from foreact.core.rows import one_hot

BACKLOG_BYTES = 256 << 20


class Session(LiveStream):
    """Frames are pooled on the caller's thread; only the coroutines run on the link's loop."""

    def __init__(self, link: Link, intake: Intake, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__(link.model, intake)
        self._link = link
        self._loop = loop
        self._closed = False
        self._turn = asyncio.Lock()
        self._guard = threading.Lock()
        self._backlog: list[Update] = []
        self._backlog_intake = intake
        self._backlog_bytes = 0
        self._sender: asyncio.Task[None] | None = None
        self._failure: ForeactError | None = None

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
        if self._backlog_bytes > BACKLOG_BYTES:
            raise UnavailableError("the server is too far behind to push more", code="busy")
        self._intake, updates = pooled
        with self._guard:
            idle = not self._backlog
            for activity, (steps, partial, observed) in updates:
                # A copy, since the caller may reuse its array before the steps are sent.
                steps = one_hot(steps, self._intake.model.feature_dim).copy()
                self._backlog.append(Update(activity, Observation(steps, partial, observed)))
                self._backlog_bytes += steps.nbytes
            self._backlog_intake = self._intake
        if idle:
            self._loop.call_soon_threadsafe(self._wake)

    def _pool(
        self, features: ArrayLike | None, labels: Labels | None, times: ArrayLike | None
    ) -> tuple[Intake, list[Update]] | None:
        """What must be sent for these frames. If that is nothing, they are taken here and now."""
        self._check()
        intake, updates = self._intake.push(features, labels, times)
        if any(len(update.observation.steps) for update in updates):
            return intake, updates
        self._intake = intake
        return None

    async def _send(self, intake: Intake, updates: list[Update]) -> LivePrediction | None:
        before, self._intake = self._intake, intake
        try:
            async with self._turn:
                await self._catch_up()
                reply = await self._link.extend(updates)
        except BaseException:
            self._intake = before
            raise
        if not len(updates[-1].observation.steps):
            return None
        return self._hand_over(*self._answer(reply, intake))

    async def _query(self, fields: QuestionFields) -> LivePrediction:
        question, intake = parse(Question, fields), self._intake
        async with self._caught_up() as link:
            reply = await link.query(question, intake.now())
        return self._hand_over(*self._answer(reply, intake))

    async def _truth(self, segments: Segments) -> None:
        checked = [segment.model_dump() for segment in self._intake.check_truth(segments)]
        async with self._caught_up() as link:
            await link.ask({"type": "truth", "segments": checked})

    async def _reset(self) -> None:
        async with self._caught_up() as link:
            await link.reset()
        self._intake = self._intake.restarted()

    async def _close(self) -> None:
        self._closed = True
        try:
            # Pushed frames get a moment to arrive, but leaving does not wait out an outage.
            async with asyncio.timeout(1), self._turn:
                await self._catch_up()
        except TimeoutError:
            pass
        finally:
            if self._sender is not None:
                self._sender.cancel()
            await self._link.close()

    @asynccontextmanager
    async def _caught_up(self) -> AsyncIterator[Link]:
        """The link, once it has all the frames taken so far."""
        self._check()
        activity = self._intake.activity
        async with self._turn:
            await self._catch_up()
            await self._link.enter(activity)
            yield self._link

    def _check(self) -> None:
        if self._closed:
            raise ForeactError("this stream is closed; open a new one", code="closed")
        self._link.check()
        if self._failure is not None:
            failure, self._failure = self._failure, None
            raise failure

    def _answer(self, reply: Reply, intake: Intake) -> tuple[int, LivePrediction]:
        self.info = self._link.model
        return self._keep(decode_prediction(reply), intake)

    def _wake(self) -> None:
        if not self._closed and (self._sender is None or self._sender.done()):
            self._sender = self._loop.create_task(self._send_pushed())

    async def _send_pushed(self) -> None:
        async with self._turn:
            await self._catch_up()

    async def _catch_up(self) -> None:
        """Send what was pushed, in as few messages as hold it, so only its end is answered."""
        while self._backlog:
            with self._guard:
                updates, intake = _merged(self._backlog), self._backlog_intake
                self._backlog, self._backlog_bytes = [], 0
            try:
                reply = await self._link.extend(updates)
            except UnavailableError as error:
                # A camera goes on through an outage of any length; `age` shows that there is one.
                log.warning("%s", error)
                self._link.pass_over(updates, replay=True)
            except ForeactError as error:
                self._link.pass_over(updates, replay=False)
                self._failure = error
            except asyncio.CancelledError:
                self._link.pass_over(updates, replay=True)
                raise
            else:
                if len(updates[-1].observation.steps):
                    self._answer(reply, intake)


def _merged(updates: list[Update]) -> list[Update]:
    merged = []
    for activity, group in groupby(updates, lambda update: update.activity):
        observations = [update.observation for update in group]
        steps = np.concatenate([observation.steps for observation in observations])
        merged.append(Update(activity, observations[-1]._replace(steps=steps)))
    return merged
