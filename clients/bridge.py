"""Messages on `foreact/ID/frames` become the streams of a server."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numpy as np
import orjson
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from foreact.clients.client import AsyncClient
from foreact.clients.endpoint import UnavailableError
from foreact.clients.stream import AsyncStream
from foreact.core import mqtt
from foreact.core.errors import ForeactError, InputError, parse, quoted
from foreact.core.input.intake import DEFAULT_GAP
from foreact.core.input.timestamps import check_times
from foreact.core.mqtt import ROOT, Broker, log, read_topic
from foreact.core.protocol import MAX_MESSAGE_BYTES, Segments, StreamId, failure
from foreact.core.question import Fps, Question, QuestionFields

MAX_STREAMS = 1024
MAX_WAITING_BYTES = 64 << 20
MAX_FRAMES = 10_000
MAX_STEPS = 10_000
IDLE_SECONDS = 600.0
DRAIN_SECONDS = 5.0
BOOKKEEPING_BYTES = 200

Result = TypeVar("Result")
_NAMES = TypeAdapter(frozenset[str])


class FramesMessage(BaseModel):
    """Its other fields are those of a question."""

    model_config = ConfigDict(frozen=True, extra="allow")

    stream: StreamId
    features: list[Any] | None = Field(default=None, max_length=MAX_FRAMES)
    labels: list[Any] | None = Field(default=None, max_length=MAX_FRAMES)
    times: Any = None
    fps: Fps | None = None
    model: str | None = None
    truth: Segments | None = None
    reset: bool = False


class Bridge:
    """`model`, `fps` and `question` hold for each stream whose messages say nothing else."""

    def __init__(
        self,
        broker: Broker,
        client: AsyncClient,
        *,
        model: str | None,
        fps: float | None,
        max_gap: float | None,
        question: QuestionFields,
    ) -> None:
        self.client, self.model, self.fps = client, model, fps
        self.max_gap, self.question = max_gap, question
        self.broker = broker
        self._inboxes: dict[str, asyncio.Queue[tuple[str, bytes]]] = {}
        self._waiting_bytes = 0
        self._stopping = False

    async def run(self) -> None:
        """Until it is cancelled."""
        async with asyncio.TaskGroup() as self._tasks:
            # In this order, so that what the last bridge left comes before any frame.
            for leaf in ("raised", "frames"):
                self.broker.subscribe(f"{ROOT}/+/{leaf}")
            self.broker.start(self._receive)
            try:
                await asyncio.Event().wait()
            finally:
                self._stopping = True
                with suppress(TimeoutError):
                    async with asyncio.timeout(DRAIN_SECONDS):
                        await asyncio.gather(*(inbox.join() for inbox in self._inboxes.values()))
                await self.broker.close()

    def _receive(self, topic: str, payload: bytes, retained: bool) -> None:
        (name, leaf), size = read_topic(topic), len(payload) + BOOKKEEPING_BYTES
        if self._stopping:
            return
        if leaf == "raised":
            if retained and name not in self._inboxes and len(self._inboxes) < MAX_STREAMS:
                with suppress(ValueError):
                    self._begin(name, _NAMES.validate_json(payload))
        elif retained:
            log.warning("the retained message on %s is old, and is passed over", quoted(topic))
        elif len(payload) > MAX_MESSAGE_BYTES:
            self._refuse(topic, "too_large", f"expected at most {MAX_MESSAGE_BYTES} bytes")
        elif self._waiting_bytes + size > MAX_WAITING_BYTES:
            self._refuse(topic, "busy", "too many frames wait for the server; these are dropped")
        elif name not in self._inboxes and len(self._inboxes) >= MAX_STREAMS:
            self._refuse(topic, "busy", f"the bridge has its limit of {MAX_STREAMS} streams")
        else:
            if name not in self._inboxes:
                self._begin(name, frozenset())
            self._waiting_bytes += size
            self._inboxes[name].put_nowait((topic, payload))

    def _begin(self, name: str, raised: frozenset[str]) -> None:
        self._inboxes[name] = asyncio.Queue()
        self._tasks.create_task(self._carry(name, raised))

    async def _carry(self, name: str, raised: frozenset[str]) -> None:
        """One stream's messages, in order, until it falls silent or has failed to open."""
        inbox, source = self._inboxes[name], BridgedStream(self, name, raised)
        try:
            while source.stream is not None or source.raised or not inbox.empty():
                try:
                    async with asyncio.timeout(max(IDLE_SECONDS, self.max_gap or 0)):
                        topic, payload = await inbox.get()
                except TimeoutError:
                    if inbox.empty():
                        source.note_raised(frozenset())
                        break
                    continue
                try:
                    await source.take(_read(name, payload))
                except ForeactError as error:
                    self._refuse(topic, error.code, error.message)
                except Exception:
                    log.exception("a message on %s failed", quoted(topic))
                    self._refuse(topic, "internal", "the bridge failed; its log says why")
                if source.stream is not None:
                    source.note_raised(source.stream.raised)
                self._waiting_bytes -= len(payload) + BOOKKEEPING_BYTES
                inbox.task_done()
        finally:
            del self._inboxes[name]
            await source.close()

    def _refuse(self, topic: str, code: str, message: str) -> None:
        answer_topic = topic.removesuffix("frames") + "error"
        self.broker.publish(answer_topic, orjson.dumps(failure(code, message)))


class BridgedStream:
    """What the messages on one topic have set, and the server's stream for them."""

    def __init__(self, bridge: Bridge, name: str, raised: frozenset[str]) -> None:
        self.stream: AsyncStream | None = None
        self.raised = raised
        self._bridge, self._name = bridge, name
        self._model, self._fps, self._question = bridge.model, bridge.fps, bridge.question

    async def take(self, message: FramesMessage) -> None:
        stream = await self._prepared(message)
        frames = message.labels if message.features is None else message.features
        if frames is not None or message.times is not None:
            self._check_length(stream, len(frames or ()), message.times)
            await patiently(
                lambda: stream.send(message.features, labels=message.labels, times=message.times)
            )
        if (truth := message.truth) is not None:
            await patiently(lambda: stream.truth(truth))
        if message.reset:
            await patiently(stream.reset)

    def note_raised(self, raised: frozenset[str]) -> None:
        """The broker keeps them for the next bridge, which must not raise them again."""
        if raised != self.raised:
            self.raised, names = raised, orjson.dumps(sorted(raised)) if raised else b""
            self._bridge.broker.deliver(mqtt.topic(self._name, "raised"), names, retain=True)

    async def close(self) -> None:
        stream, self.stream = self.stream, None
        if stream is not None:
            await stream.close()

    async def _prepared(self, message: FramesMessage) -> AsyncStream:
        """The stream, with the model, the rate and the question that `message` asks for."""
        bridge, stream = self._bridge, self.stream
        model, fps, question = (
            message.model or self._model,
            message.fps or self._fps,
            self._question,
        )
        if message.model_extra:
            question = cast(QuestionFields, {**bridge.question, **message.model_extra})
            parse(Question, question)
        same_input = (model, fps) == (self._model, self._fps)
        if stream is None or not same_input or (question != self._question and not stream.observed):
            options: dict[str, Any] = {"model": model, "fps": fps, "max_gap": bridge.max_gap}
            options |= {
                "raised": parse(Question, question).with_raised(self.raised).raised,
                **question,
            }
            stream = await patiently(lambda: bridge.client.stream(stream=self._name, **options))
            await self.close()
        elif question != self._question:
            await patiently(lambda: stream.query(**question))
        self.stream, self._model, self._fps, self._question = stream, model, fps, question
        return stream

    def _check_length(self, stream: AsyncStream, frames: int, times: Any) -> None:
        """A few frames far apart must not order a vast number of steps."""
        if times is None:
            seconds = frames / (self._fps or np.inf)
        else:
            longest = self._bridge.max_gap or max(stream.info.context, DEFAULT_GAP)
            seconds = np.diff(check_times(times, frames)).clip(0, longest).sum()
        if seconds > (most := MAX_STEPS * stream.info.step):
            raise InputError(f"expected at most {most:g} s of frames at once, got {seconds:g}")


def _read(name: str, payload: bytes) -> FramesMessage:
    try:
        fields = orjson.loads(payload)
    except orjson.JSONDecodeError as error:
        raise InputError(f"expected JSON, got {quoted(payload)}: {error.msg}") from None
    if not isinstance(fields, dict) or not fields:
        raise InputError(f"expected an object with labels or features, got {quoted(fields)}")
    return parse(FramesMessage, fields | {"stream": name})


async def patiently(call: Callable[[], Awaitable[Result]]) -> Result:
    """A call that found no server has taken nothing, so it can be made again."""
    while True:
        try:
            return await call()
        except UnavailableError as error:
            log.warning("%s; still trying", error)
            await asyncio.sleep(1)
