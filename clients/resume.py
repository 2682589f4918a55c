"""A stream's steps, on whichever replica answers.

One message is in flight at a time, and only answered steps join the history. So to resume is to
replay the history and send that message again, and no prediction or alert is lost or comes twice.
Each method is one attempt, which changes nothing if it fails.
"""

import uuid
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from foreact.clients.channel import Channel, Reply
from foreact.clients.endpoint import (
    Endpoint,
    RefusedError,
    closed_client,
    encode,
    from_problem,
    question_fields,
)
from foreact.clients.vocabulary import with_new_actions
from foreact.core.errors import InputError, parse
from foreact.core.info import ModelInfo, Signature
from foreact.core.input.intake import Rewind, Update
from foreact.core.input.steps import Observation, widen
from foreact.core.input.timestamps import log
from foreact.core.prediction import Prediction, raised_after, read_prediction
from foreact.core.question import Question
from foreact.core.rows import Floats
from foreact.core.store.compatibility import input_changes

NUMBERS_A_MESSAGE = 1 << 16


class AnsweredSteps(NamedTuple):
    """All that a new replica must be told of an activity."""

    activity: int
    raised: frozenset[str]
    stop: int = 0
    """The number of the next step."""
    steps: tuple[bytes, ...] = ()

    def extended(self, steps: Floats, keep: int, raised: frozenset[str]) -> "AnsweredSteps":
        rows = (row.tobytes() for row in steps[-keep:])
        return AnsweredSteps(
            self.activity, raised, self.stop + len(steps), (*self.steps, *rows)[-keep:]
        )


class ResumingConnection:
    def __init__(
        self,
        endpoint: Endpoint,
        model: ModelInfo,
        question: Question,
        *,
        name: str | None,
        first: int,
    ) -> None:
        self.endpoint = endpoint
        self.model = model
        """The version that answers now."""
        self.input: Signature = model
        """What its steps are made for: the first version, and the actions of later ones."""
        self.vocabularies = [model.vocabulary]
        self.question = question
        self._history = AnsweredSteps(0, frozenset(question.raised or ()), first)
        self._name, self._token = name, uuid.uuid4().hex
        self._channel: Channel | None = None
        self._retired = self._unrecorded = False

    @property
    def raised(self) -> frozenset[str]:
        return self._history.raised

    async def open(self) -> None:
        await self.ask(None)

    async def ask(self, message: dict[str, Any] | None) -> Reply:
        self.check()
        try:
            channel = self._channel
            if channel is None or channel.closed:
                channel = await self._resume()
            reply = {} if message is None else await self._exchange(channel, message)
        except BaseException:
            self._drop()
            raise
        if "error" in reply:
            problem = from_problem(reply["error"])
            if not isinstance(problem, InputError):
                self._drop()
            raise problem
        if "recorded" in reply and not self._unrecorded:
            self._unrecorded = True
            log.warning("the server cannot record all of this stream; its log says why")
        return reply

    def enter(self, activity: int) -> None:
        """A gap does not say that an activity was over, as a reset would, so it reconnects."""
        if activity != self._history.activity:
            self._drop()
            self._history = AnsweredSteps(activity, self._history.raised)

    async def query(self, question: Question, now: Observation) -> Prediction:
        """A resume meanwhile starts with `question`: a new version may refuse the one before."""
        standing, before, channel = self.question, self._history, self._channel
        kept = question.with_raised(before.raised) if question.raised is None else question
        raised = frozenset(kept.raised or ())
        self.question, self._history = question, before._replace(raised=raised)
        try:
            trailing = self._partial(now, before.stop)
            reply = await self.ask({"type": "query", **question_fields(question), **trailing})
        except BaseException:
            self.question, self._history = standing, before
            if self._channel is not channel:
                self._drop()
            raise
        prediction = read_prediction(reply)
        self._history = before._replace(raised=raised_after(raised, prediction.alerts))
        return prediction

    async def reset(self, following: int) -> None:
        """Keep the connection: a busy replica might not admit another."""
        await self.ask({"type": "reset", "activity": f"{self._token}-{following}"})
        self._history = AnsweredSteps(following, frozenset())

    async def extend(self, updates: Sequence[Update]) -> Prediction | None:
        """Send all the steps of `updates`. The last answer, with the alerts of all."""
        before, prediction, keep = self._history, None, self.input.context_steps
        size = max(NUMBERS_A_MESSAGE // self.input.step_dim, 1)
        try:
            for update in updates:
                if isinstance(update, Rewind):
                    self._rewind(update)
                    continue
                activity, observation = update
                self.enter(activity)
                steps = observation.steps
                trailing = self._partial(observation, self._history.stop + len(steps))
                for begin in range(0, len(steps), size):
                    rows = widen(steps[begin : begin + size], self.input.step_dim)
                    rest = trailing if begin + size >= len(steps) else {}
                    reply = await self.ask({"type": "frames", "features": rows, **rest})
                    earlier, prediction = prediction, read_prediction(reply)
                    raised = raised_after(self._history.raised, prediction.alerts)
                    self._history = self._history.extended(rows, keep, raised)
                    if earlier is not None and earlier.alerts:
                        prediction.alerts = [*earlier.alerts, *(prediction.alerts or ())]
        except BaseException:
            if self._history is not before:
                self._drop()
                self._history = before
            raise
        return prediction

    def pass_over(self, updates: Sequence[Update], *, replay: bool) -> None:
        """Count steps that got no answer and, with `replay`, keep them for the next connection."""
        self._drop()
        keep = self.input.context_steps
        for update in updates:
            if isinstance(update, Rewind):
                self._rewind(update)
                continue
            activity, (steps, _, _) = update
            self.enter(activity)
            history = self._history
            rows = widen(steps[-keep:] if replay else steps[:0], self.input.step_dim)
            extended = history.extended(rows, keep, history.raised)
            self._history = extended._replace(stop=history.stop + len(steps))

    async def close(self) -> None:
        """Close for good."""
        channel, self._channel, self._retired = self._channel, None, True
        if channel is not None:
            await channel.close()

    def check(self) -> None:
        if self._retired:
            raise closed_client()

    def _rewind(self, update: Rewind) -> None:
        self._drop()
        steps, _, observed = update.observation
        stop, rows = round(observed / self.input.step), tuple(row.tobytes() for row in steps)
        self._history = AnsweredSteps(update.activity, self.raised, stop, rows)

    async def _resume(self) -> Channel:
        self._drop()
        self._channel = channel = await Channel.open(self.endpoint)
        history, declared = self._history, self.input
        start = {
            "type": "start",
            "model": self.model.name,
            "stream": self._name,
            "activity": f"{self._token}-{history.activity}",
            "vocabulary": declared.vocabulary or None,
            "pooled": True,
            "fps": 1 / declared.step,
            "offset": history.stop - len(history.steps),
            "answer_from": history.stop,
            **question_fields(self.question.with_raised(history.raised)),
        }
        ready = _accepted(await self._exchange(channel, start))
        if ready["version"] != self.model.version:
            self._adopt(parse(ModelInfo, ready, error=RefusedError))
            if self.input is not declared:
                return await self._resume()
        size = max(NUMBERS_A_MESSAGE // declared.step_dim, 1)
        for begin in range(0, len(history.steps), size):
            steps = history.steps[begin : begin + size]
            data = b"".join(step.ljust(4 * declared.step_dim, b"\0") for step in steps)
            rows = np.frombuffer(data, np.float32).reshape(len(steps), -1)
            _accepted(await self._exchange(channel, {"type": "frames", "features": rows}))
        if history.steps:
            log.info("resumed at step %d, on version %s", history.stop, self.model.version)
        return channel

    def _adopt(self, version: ModelInfo) -> None:
        if input_changes(self.input, version):
            raise RefusedError(
                f"version {version.version} of {version.name} takes other input than "
                f"{self.model.version}, which this stream was on; open a new stream",
                code="incompatible_bundle",
            )
        self.vocabularies = [*self.vocabularies, version.vocabulary]
        self.model, self.input = version, with_new_actions(self.input, version)

    def _partial(self, observation: Observation, steps: int) -> dict[str, Any]:
        """The trailing part of a step, if there is one, after so many whole `steps`."""
        if observation.partial is None:
            return {}
        step = self.input.step
        seconds = min(max(observation.observed - steps * step, 1e-9), step)
        return {"partial": {"features": observation.partial, "seconds": seconds}}

    async def _exchange(self, channel: Channel, message: dict[str, Any]) -> Reply:
        """Rows get their width only now, since the resume before may have added actions."""
        width = self.input.step_dim
        if "features" in message:
            rows = widen(message["features"], width)
            if "partial" not in message:
                return await channel.exchange(rows.astype("<f4", copy=False).tobytes(), text=False)
            message = message | {"features": rows}
        if (partial := message.get("partial")) is not None:
            row = widen(partial["features"], width)[0]
            message = message | {"partial": partial | {"features": row}}
        return await channel.exchange(encode(message), text=True)

    def _drop(self) -> None:
        channel, self._channel = self._channel, None
        if channel is not None:
            channel.drop()


def _accepted(reply: Reply) -> Reply:
    if "error" in reply:
        raise from_problem(reply["error"])
    return reply
