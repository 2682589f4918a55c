"""One stream's state, and what each message does to it. It knows no socket.

Nothing is stored until a message has wholly succeeded.
"""

from typing import Any

import numpy as np

from foreact.core.errors import InputError
from foreact.core.input.frames import check_frames
from foreact.core.input.steps import Observation, Pooler
from foreact.core.prediction import Prediction
from foreact.core.protocol import Partial, Reset, Start, Truth
from foreact.core.question import Question, Timing
from foreact.runtime.forecaster import Forecaster
from foreact.server.accuracy import Scorecard
from foreact.server.bodies import matrix
from foreact.server.channels import Sender
from foreact.server.loaded_model import LIVE_STEPS, LoadedModel
from foreact.server.replica import Replica

LIGHT_NUMBERS = 1 << 14

_NO_STEPS = np.empty(0, np.intp)


class OpenStream:
    def __init__(self, replica: Replica, start: Start, loaded: LoadedModel) -> None:
        self.loaded = loaded
        self._info = info = loaded.info
        self._scheduler, self._channels = replica.scheduler, replica.channels
        self._vocabulary = loaded.vocabulary(start.vocabulary)
        self._forecaster = Forecaster(loaded.engine, loaded.asked(start.question, self._vocabulary))
        pooler = Pooler.of(info, Timing(fps=start.fps, offset=start.offset), pooled=start.pooled)
        self._pooled = start.pooled
        self.width = info.step_dim if start.pooled else info.feature_dim
        """The numbers in a binary frame."""
        if self._vocabulary is not None:
            self.width = self._vocabulary.width
        self.sender: Sender | None = None
        self._begin(pooler, start.answer_from, start.stream, start.activity)
        self._recording = None
        if replica.recorder is not None and start.record:
            self._recording = replica.recorder.open(
                info,
                stream=start.stream,
                activity=start.activity,
                fps=start.fps,
                offset=start.offset,
                answer_from=start.answer_from,
                pooled=start.pooled,
            )
        self.recorded = True
        """False if the recording could not keep the newest message."""

    @property
    def frames(self) -> int:
        """The number of the next frame."""
        return self._pooler.frames

    async def push(
        self, features: Any, labels: Any = None, partial: Partial | None = None
    ) -> Prediction | None:
        """Take frames, and answer if those that are not replay complete a step."""
        pooler, frames = self._pooler, features if labels is None else labels
        count = len(frames) if isinstance(frames, list | np.ndarray) else 0
        steps = pooler.step_of(pooler.frames + count) - pooler.step_of(pooler.frames)
        if steps <= LIVE_STEPS and (
            self._info.input == "features" or count * self._info.feature_dim <= LIGHT_NUMBERS
        ):
            return await self._push(features, labels, partial)
        # Its steps or rows can be far larger than the message, so only a few are made at a time.
        async with self._scheduler.long_pushes:
            return await self._push(features, labels, partial)

    async def query(self, question: Question | None, partial: Partial | None) -> Prediction | None:
        if question is not None:
            question = self.loaded.asked(question, self._vocabulary)
        pooler = self._pooler
        observation = Observation(_NO_STEPS, pooler.partial, pooler.observed)
        if partial is not None:
            observation = self._with_partial(pooler, observation, partial)
        elif self._empty:
            raise InputError("expected frames before a query, got no frames yet", code="no_frames")
        job = self._forecaster.job(observation, question)
        prediction = self._forecaster.commit(
            await self._scheduler.submit(self.loaded, job, live=True)
        )
        if prediction is not None and pooler.frames >= self._answer_from:
            self._scorecard.note(prediction)
        return prediction

    def truth(self, truth: Truth) -> None:
        now = self._pooler.observed
        end = max((segment.end for segment in truth.segments), default=0)
        # A client that pools its own frames is ahead of the server by less than a step.
        if end >= now + self._info.step:
            raise InputError(f"truth: expected segments that end by now, {now:g} s, got {end:g}")
        self._scorecard.score(truth.segments)
        if self._recording is not None:
            self.recorded = self._recording.truth(truth.segments)

    def reset(self, reset: Reset) -> None:
        self._forecaster.reset()
        stream = reset.stream or (None if self.sender is None else self.sender.stream)
        self._begin(self._pooler.at(0), 0, stream, reset.activity)
        if stream is not None:
            self._channels.tell_past(stream)
        if self._recording is not None:
            self.recorded = self._recording.reset(stream=reset.stream, activity=reset.activity)

    def close(self) -> None:
        if self.sender is not None:
            self._channels.close(self.sender)
        if self._recording is not None:
            self._recording.close()

    def _begin(
        self, pooler: Pooler, answer_from: int, stream: str | None, activity: str | None
    ) -> None:
        self._pooler, self._empty = pooler, True
        self._answer_from = max(answer_from, pooler.frames)
        self._scorecard = Scorecard(self._info.name)
        if stream is not None:
            before, answered = self.sender, self._answer_from / pooler.fps
            self.sender = Sender(stream, activity, self._forecaster, answered)
            self._channels.open(self.sender)
            if before is not None:
                self._channels.close(before)

    async def _push(self, features: Any, labels: Any, partial: Partial | None) -> Prediction | None:
        info, before = self._info, self._pooler
        features, labels = self.loaded.named(features, labels, self._vocabulary)
        frames = check_frames(info, features, labels, pooled=self._pooled)
        pooler, steps = before.take(frames, keep=info.context_steps, gaps=False)
        prediction = None
        if len(steps) or partial is not None:
            observation = Observation(steps, pooler.partial, pooler.observed)
            if partial is not None:
                observation = self._with_partial(pooler, observation, partial)
        if len(steps):
            stop = pooler.step_of(pooler.frames)
            answer = before.frames >= self._answer_from or stop > pooler.step_of(self._answer_from)
            job = self._forecaster.job(observation, answer=answer)
            await self._scheduler.submit(self.loaded, job, live=len(steps) <= LIVE_STEPS)
            if (prediction := self._forecaster.commit(job)) is not None:
                self._scorecard.note(prediction)
            if self.sender is not None and info.input == "labels":
                self.sender.note_labels(steps, stop)
        self._pooler, self._empty = pooler, False
        if self._recording is not None:
            self.recorded = self._recording.append(frames)
        return prediction

    def _with_partial(self, pooler: Pooler, seen: Observation, partial: Partial) -> Observation:
        info = self._info
        if pooler.held is not None:
            raise InputError("partial: expected the stream's frames to end on a step boundary")
        if partial.seconds > info.step:
            raise InputError(
                f"partial: expected at most one step of {info.step:g} s, got {partial.seconds:g}"
            )
        if partial.label is None:
            given = self.loaded.named(matrix([partial.features]), None, self._vocabulary)
        else:
            given = self.loaded.named(None, [partial.label], self._vocabulary)
        row = check_frames(info, *given, pooled=True)
        return Observation(seen.steps, row, seen.observed + partial.seconds)
