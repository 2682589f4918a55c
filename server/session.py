"""One stream's state, and what each message does to it. It knows no socket.

Nothing is stored until a message has wholly succeeded.
"""

import numpy as np

from foreact.core.errors import InputError
from foreact.core.input.frames import check_frames
from foreact.core.input.steps import Observation, Pooler
from foreact.core.prediction import Prediction
from foreact.core.protocol import Partial, Start, Truth
from foreact.core.question import Question, Timing
from foreact.core.recording.recorder import Piece, Recorder
from foreact.core.rows import Rows
from foreact.server.accuracy import Scorecard
from foreact.server.bodies import matrix
from foreact.server.scheduler import Scheduler
from foreact.server.served import Served

_NO_STEPS = np.empty(0, np.intp)


class Session:
    def __init__(
        self, start: Start, served: Served, scheduler: Scheduler, recorder: Recorder | None
    ) -> None:
        self.served = served
        self._scheduler = scheduler
        self._plan = served.plan(start.question)
        self._begin(Timing(fps=start.fps, offset=start.offset), start.answer_from)
        self._recorder = recorder if start.record else None
        self._piece = self._record_as(start.stream)

    def _begin(self, timing: Timing, answer_from: int) -> None:
        self._pooler = Pooler.of(self.served.info, timing)
        self._state = self.served.engine.empty
        self._empty = True
        self._answer_from = max(answer_from, timing.offset)
        self._scorecard = Scorecard(self.served.info.name)

    def _record_as(self, stream: str | None) -> Piece | None:
        if self._recorder is None:
            return None
        fps, first = self._pooler.fps, self._answer_from
        return self._recorder.open(self.served.info, stream=stream, fps=fps, first=first)

    @property
    def frames(self) -> int:
        """The number of the next frame."""
        return self._pooler.frames

    async def push(self, frames: Rows, partial: Partial | None = None) -> Prediction | None:
        """Take checked frames, and answer if those that are not replay complete a step."""
        before = self._pooler
        pooler, observation = before.push(frames, keep=self.served.info.context_steps)
        if partial is not None:
            observation = self._with_partial(pooler, observation, partial)
        replayed = max(self._answer_from - before.frames, 0)
        prediction = None
        if len(observation.steps):
            replay = replayed and pooler.step_of(pooler.frames) <= pooler.step_of(self._answer_from)
            plan = None if replay else self._plan
            job = await self._scheduler.submit(
                self.served, self._state, observation, plan, live=plan is not None
            )
            self._state, prediction = job.state, job.prediction
        self._pooler, self._empty = pooler, False
        if prediction is not None:
            self._scorecard.note(prediction)
        if self._piece is not None and replayed < len(frames):
            self._piece.append(frames[replayed:])
        return prediction

    async def query(self, question: Question | None, partial: Partial | None) -> Prediction | None:
        plan = self._plan if question is None else self.served.plan(question)
        pooler = self._pooler
        observation = Observation(_NO_STEPS, pooler.partial, pooler.observed)
        if partial is not None:
            observation = self._with_partial(pooler, observation, partial)
        elif self._empty:
            raise InputError("expected frames before a query, got no frames yet", code="no_frames")
        job = await self._scheduler.submit(self.served, self._state, observation, plan, live=True)
        self._plan = plan
        if job.prediction is not None and pooler.frames >= self._answer_from:
            self._scorecard.note(job.prediction)
        return job.prediction

    def truth(self, truth: Truth) -> None:
        now = self._pooler.observed
        end = max((segment.end for segment in truth.segments), default=0)
        # A client that pools its own frames is ahead of the server by less than a step.
        if end >= now + self.served.info.step:
            raise InputError(f"truth: expected segments that end by now, {now:g} s, got {end:g}")
        self._scorecard.score(truth.segments)
        if self._piece is not None:
            self._piece.truth(truth.segments)

    def reset(self, stream: str | None) -> None:
        self._begin(Timing(fps=self._pooler.fps), 0)
        if self._piece is not None:
            self._piece.reset()
        if stream is not None:
            self._piece = self._record_as(stream)

    def close(self) -> None:
        if self._piece is not None:
            self._piece.close()

    def _with_partial(self, pooler: Pooler, seen: Observation, partial: Partial) -> Observation:
        info = self.served.info
        if pooler.total is not None:
            raise InputError("partial: expected the stream's frames to end on a step boundary")
        if partial.seconds > info.step:
            raise InputError(
                f"partial: expected at most one step of {info.step:g} s, got {partial.seconds:g}"
            )
        if partial.label is None:
            row = check_frames(info, self.served.fit(matrix([partial.features])))
        else:
            row = check_frames(info, labels=[partial.label])
        return Observation(seen.steps, row, seen.observed + partial.seconds)
