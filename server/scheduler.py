"""One batch at a time, of whatever queued while the last one ran.

A batch is far cheaper than its jobs alone, so it waits a moment to be as large as those before it.
A lone caller never waits, and nor do callers who all send again as soon as they are answered.

A batch that is known to be short runs on the event loop, where it needs no hand-off. Any other runs
in a thread, so that pings and probes go on.
"""

import asyncio
import math
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

import orjson

from foreact.core.prediction import Prediction
from foreact.runtime.job import Job, run_round
from foreact.server import metrics
from foreact.server.loaded_model import LoadedModel

MAX_BATCH = 128
MAX_BEGUN = 16
"""Jobs hold their parts until they finish, so only this many take turns. The rest wait."""
MAX_PARSED = 4
SHORT_SECONDS = 0.02
DECAY = 0.9
GATHER_SECONDS = 0.002
"""For each job of a batch, the next may wait so long from its start, up to the most."""
MOST_GATHER_SECONDS = 0.01


@dataclass(slots=True)
class Ticket:
    loaded: LoadedModel
    job: Job
    weight: float
    queued: float
    """When it came, put back by the time that its own batches ran."""
    future: asyncio.Future[Job]


class Lane:
    """A round-robin queue. Each turn takes about `calls` graph calls' worth of it."""

    def __init__(self, name: str, calls: float) -> None:
        self.name = name
        self.calls = calls
        self.tickets: deque[Ticket] = deque()
        self.usual = 0
        """The jobs in its largest recent batch."""
        self.due = 0.0
        """When it stops waiting for as many."""
        self.waited = metrics.QUEUE_SECONDS.labels(name).observe
        self.ran = metrics.INFERENCE_SECONDS.labels(name).observe
        self.batched = metrics.BATCH_SIZE.labels(name).observe

    @property
    def lag(self) -> float:
        """How long the next job has waited, over all its turns."""
        return time.monotonic() - self.tickets[0].queued if self.tickets else 0

    def take(self) -> list[Ticket]:
        batch: list[Ticket] = []
        room = self.calls
        while self.tickets and room > 0 and len(batch) < MAX_BATCH:
            ticket = self.tickets.popleft()
            if not ticket.future.cancelled():
                batch.append(ticket)
                room -= ticket.weight
        self.usual = max(len(batch), int(self.usual * DECAY))
        self.due = time.monotonic() + min(len(batch) * GATHER_SECONDS, MOST_GATHER_SECONDS)
        return batch


class Scheduler:
    def __init__(self) -> None:
        # The lanes take turns, so neither starves, and a live step waits for one bulk call at most.
        self.live = Lane("live", calls=8)
        self.bulk = Lane("bulk", calls=1)
        self.long_pushes = asyncio.Semaphore(MAX_BEGUN)
        self._parsed, self._parsing = asyncio.Semaphore(MAX_PARSED), asyncio.Lock()
        self._running = 0
        self._progressed = math.inf
        self._work = asyncio.Event()
        self._alarm: asyncio.TimerHandle | None = None

    @property
    def depth(self) -> int:
        return len(self.live.tickets) + len(self.bulk.tickets) + self._running

    @property
    def stalled_for(self) -> float:
        """For how long work has waited while no batch finished."""
        return max(time.monotonic() - self._progressed, 0)

    def submit(self, loaded: LoadedModel, job: Job, *, live: bool) -> asyncio.Future[Job]:
        """The finished job, or its error. Cancelling the future drops the work that is left."""
        future: asyncio.Future[Job] = asyncio.Future()
        now, weight = time.monotonic(), job.weight
        lane = self.live if live and loaded.is_light(job, weight) else self.bulk
        lane.tickets.append(Ticket(loaded, job, weight, now, future))
        if now < self._progressed:
            self._progressed = now
        if len(lane.tickets) >= lane.usual or now >= lane.due:
            self._work.set()
        elif self._alarm is None:
            self._alarm = future.get_loop().call_later(lane.due - now, self._work.set)
        return future

    @asynccontextmanager
    async def large_text(self) -> AsyncIterator[None]:
        """Parsed JSON is many times its text, so only a few large messages are in that form at
        once. They are parsed apart, so that live steps go between."""
        async with self._parsed:
            async with self._parsing:
                await _let_sockets_in()
            yield

    async def run(self) -> None:
        live, bulk = self.live, self.bulk
        while True:
            await self._work.wait()
            while live.tickets or bulk.tickets:
                for lane in (live, bulk):
                    if lane.tickets:
                        await self._turn(lane)
                        if live.tickets or bulk.tickets:
                            await _let_sockets_in()
            if self._alarm is not None:
                self._alarm.cancel()
            self._progressed, self._alarm = math.inf, None
            self._work.clear()

    async def _turn(self, lane: Lane) -> None:
        if not (batch := lane.take()):
            return
        self._running = len(batch)
        # A model's first batches go to the thread, until they prove to be short.
        models = {ticket.loaded for ticket in batch}
        paces = {loaded: loaded.pace.get(lane.name, 2 * SHORT_SECONDS) for loaded in models}
        began = time.monotonic()
        try:
            if max(paces.values()) < SHORT_SECONDS:
                seconds = _run(batch)
            else:
                seconds = await asyncio.to_thread(_run, batch)
            for loaded, pace in paces.items():
                loaded.pace[lane.name] = max(seconds, pace * DECAY)
        except Exception:
            await self._isolate(batch)
        self._running = 0
        self._progressed = now = time.monotonic()
        lane.waited(began - batch[0].queued)
        lane.ran(now - began)
        lane.batched(len(batch))
        for ticket in batch:
            job = ticket.job
            if ticket.future.done():
                continue
            if not job.done:
                ticket.queued += now - began
                lane.tickets.insert(MAX_BEGUN, ticket)
            elif job.error is not None:
                ticket.future.set_exception(job.error)
            else:
                ticket.future.set_result(job)

    async def _isolate(self, batch: list[Ticket]) -> None:
        """Something in the batch broke the back end: run each job alone, so only that one fails."""
        for ticket in batch:
            ticket.job.restart()
            try:
                await asyncio.to_thread(ticket.job.run)
            except Exception as error:
                if not ticket.future.done():
                    ticket.future.set_exception(error)


async def _let_sockets_in() -> None:
    """One pass of the loop sends replies, the next reads, and the third queues what was read."""
    for _ in range(3):
        await asyncio.sleep(0)


def _run(batch: list[Ticket]) -> float:
    """One round, which is all that a live step needs. Returns its CPU seconds."""
    began = time.thread_time()
    run_round([ticket.job for ticket in batch])
    if (last := batch[-1]).weight > 1 and last.job.prediction is not None:
        _encode_guesses(last.job.prediction)
    return time.thread_time() - began


def _encode_guesses(prediction: Prediction) -> None:
    """Replace the newest round's guesses by their JSON, but for each moment's likeliest.

    All of a large answer's guesses together would stall the server, in orjson and in the garbage
    collector.
    """
    for moment in reversed(prediction.at or ()):
        guesses: list[Any] = moment.actions
        if len(guesses) < 2 or isinstance(guesses[1], orjson.Fragment):
            break
        guesses[1:] = [orjson.Fragment(orjson.dumps(guesses[1:])[1:-1])]
