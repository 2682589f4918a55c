"""A stream's steps, on whichever replica answers.

One message is in flight at a time, and only answered steps join the past. So to resume is to replay
the past and send that message again, and no prediction can be lost or come twice.
"""

import asyncio
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import orjson
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from foreact.clients.endpoint import (
    Endpoint,
    RefusedError,
    from_problem,
    from_response,
    lost,
)
from foreact.clients.wire import encode_message, partial_fields, question_fields
from foreact.core.errors import ForeactError, InputError, parse
from foreact.core.info import ModelInfo
from foreact.core.input.intake import Update, log
from foreact.core.input.steps import Observation
from foreact.core.protocol import Close
from foreact.core.question import Question
from foreact.core.rows import Floats, one_hot
from foreact.core.store.models_folder import input_changes

NUMBERS_A_MESSAGE = 1 << 16
LARGEST_REPLY = 1 << 28

Message: TypeAlias = dict[str, Any]
Reply: TypeAlias = dict[str, Any]


class Past(NamedTuple):
    """All that a new replica must be told of an activity."""

    activity: int
    stop: int = 0
    """The number of the next step."""
    steps: tuple[bytes, ...] = ()

    def extended(self, steps: Floats, keep: int) -> "Past":
        rows = (row.tobytes() for row in steps[-keep:])
        return Past(self.activity, self.stop + len(steps), (*self.steps, *rows)[-keep:])


class Link:
    def __init__(
        self, endpoint: Endpoint, model: ModelInfo, question: Question, *, name: str, first: int
    ) -> None:
        self.model = model
        self.question = question
        self.past = Past(0, first)
        self._endpoint = endpoint
        self._name = name
        self._pooled_for = model
        self._steps_a_message = max(NUMBERS_A_MESSAGE // model.feature_dim, 1)
        self._socket: ClientConnection | None = None
        self._retired = False

    async def open(self) -> None:
        await self._endpoint.persist(partial(self._attempt, None))

    async def ask(self, message: Message) -> Reply:
        """The reply to `message`, after as many resumes as it takes."""
        return await self._endpoint.persist(partial(self._attempt, message))

    async def enter(self, activity: int) -> None:
        """A gap does not say that an activity was over, as a reset would, so it reconnects."""
        if activity != self.past.activity:
            await self.close()
            self.past = Past(activity)

    async def query(self, question: Question, now: Observation) -> Reply:
        """A resume meanwhile starts with `question`: a new version may refuse the one before."""
        before, socket = self.question, self._socket
        trailing = partial_fields(self._pooled_for, now, self.past.stop)
        self.question = question
        try:
            return await self.ask({"type": "query", **question_fields(question), **trailing})
        except BaseException:
            self.question = before
            if self._socket is not socket:
                self._drop()
            raise

    async def reset(self) -> None:
        """Keep the connection: a busy replica might not admit another."""
        following = self.past.activity + 1
        try:
            await self.ask({"type": "reset", "stream": self._name_of(following)})
        except InputError:
            # The version now served cannot take the past, which is about to be forgotten anyway.
            self._drop()
        self.past = Past(following)

    async def extend(self, updates: Sequence[Update]) -> Reply:
        """Send all the steps of `updates`, or else none. The last reply is as of their end."""
        model, before, reply = self._pooled_for, self.past, {}
        try:
            for activity, observation in updates:
                await self.enter(activity)
                steps, size = observation.steps, self._steps_a_message
                trailing = partial_fields(model, observation, self.past.stop + len(steps))
                for begin in range(0, len(steps), size):
                    rows = one_hot(steps[begin : begin + size], model.feature_dim)
                    rest = trailing if begin + size >= len(steps) else {}
                    reply = await self.ask({"type": "frames", "features": rows, **rest})
                    self.past = self.past.extended(rows, model.context_steps)
        except BaseException:
            if self.past is not before:
                self._drop()
                self.past = before
            raise
        return reply

    def pass_over(self, updates: Sequence[Update], *, replay: bool) -> None:
        """Count steps that got no answer and, with `replay`, keep them for the next connection."""
        self._drop()
        keep = self._pooled_for.context_steps
        for activity, (steps, _, _) in updates:
            past = self.past if activity == self.past.activity else Past(activity)
            rows = one_hot(steps[-keep:] if replay else steps[:0], self._pooled_for.feature_dim)
            self.past = past.extended(rows, keep)._replace(stop=past.stop + len(steps))

    async def close(self) -> None:
        socket, self._socket = self._socket, None
        if socket is not None:
            await socket.close()

    async def retire(self) -> None:
        """Close for good, as its client has."""
        self._retired = True
        await self.close()

    def check(self) -> None:
        if self._retired:
            raise ForeactError("this client is closed; make a new one", code="closed")

    async def _attempt(self, message: Message | None) -> Reply:
        self.check()
        try:
            socket = self._socket or await self._resume()
            reply = {} if message is None else await self._exchange(socket, message)
        except BaseException as error:
            # After a cancelled wait too: its reply would be taken for the next message's.
            self._drop()
            if isinstance(error, WebSocketException | OSError):
                raise _explain(error) from error
            raise
        if "error" not in reply:
            return reply
        problem = from_problem(reply["error"])
        if not isinstance(problem, InputError):
            self._drop()
        raise problem

    async def _resume(self) -> ClientConnection:
        endpoint, past = self._endpoint, self.past
        self._socket = socket = await connect(
            endpoint.stream_url,
            additional_headers=endpoint.headers,
            proxy=None,
            compression=None,
            ping_interval=None,
            open_timeout=endpoint.reply_timeout,
            close_timeout=1,
            max_size=LARGEST_REPLY,
        )
        start = {
            "type": "start",
            "model": self.model.name,
            "stream": self._name_of(past.activity),
            "fps": 1 / self.model.step,
            "offset": past.stop - len(past.steps),
            "answer_from": past.stop,
            **question_fields(self.question),
        }
        ready = _accepted(await self._exchange(socket, start))
        if ready["version"] != self.model.version:
            self.model = self._successor(parse(ModelInfo, ready, error=RefusedError))
        for begin in range(0, len(past.steps), self._steps_a_message):
            steps = past.steps[begin : begin + self._steps_a_message]
            rows = np.frombuffer(b"".join(steps), np.float32).reshape(len(steps), -1)
            _accepted(await self._exchange(socket, {"type": "frames", "features": rows}))
        if past.steps:
            log.info("resumed at step %d, on version %s", past.stop, self.model.version)
        return socket

    def _name_of(self, activity: int) -> str:
        """The name under which it is recorded."""
        return f"{self._name}-{activity}" if activity else self._name

    def _successor(self, new: ModelInfo) -> ModelInfo:
        old = self._pooled_for
        if input_changes(old, new):
            raise RefusedError(
                f"version {new.version} of {new.name} takes other input than {old.version}, on "
                "which this stream began; open a new stream",
                code="incompatible_bundle",
            )
        return new

    async def _exchange(self, socket: ClientConnection, message: Message) -> Reply:
        data, text = encode_message(message, self.model.feature_dim)
        async with asyncio.timeout(self._endpoint.reply_timeout):
            await socket.send(data, text=text)
            reply: Reply = orjson.loads(await socket.recv(decode=False))
        return reply

    def _drop(self) -> None:
        socket, self._socket = self._socket, None
        if socket is not None:
            socket.transport.abort()


def _accepted(reply: Reply) -> Reply:
    if "error" in reply:
        raise from_problem(reply["error"])
    return reply


def _explain(error: WebSocketException | OSError) -> Exception:
    if isinstance(error, InvalidStatus):
        return from_response(error.response.status_code, error.response.body)
    close = error.rcvd if isinstance(error, ConnectionClosed) else None
    if close is not None and close.code in (Close.REFUSED, Close.TOO_LARGE):
        return RefusedError(f"the server closed the stream: {close}")
    return lost(error)
