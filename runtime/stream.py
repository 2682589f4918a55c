"""One live stream, in process. The network streams have the same methods."""

from copy import copy
from typing import Self, Unpack

from numpy.typing import ArrayLike

from foreact.core.errors import parse
from foreact.core.input.frames import Segments
from foreact.core.input.intake import Intake, Rewind
from foreact.core.input.labels import Labels
from foreact.core.input.stream import LivePrediction, LiveStream
from foreact.core.question import Question, QuestionFields
from foreact.runtime.engine import Engine
from foreact.runtime.forecaster import Forecaster


class Stream(LiveStream):
    def __init__(
        self,
        engine: Engine,
        *,
        fps: float | None,
        offset: int,
        question: Question,
        max_gap: float | None,
    ) -> None:
        intake = Intake.start(engine.info, fps=fps, offset=offset, max_gap=max_gap)
        super().__init__(engine.info, intake)
        self._forecaster = Forecaster(engine, question)

    def send(
        self,
        features: ArrayLike | None = None,
        *,
        labels: Labels | None = None,
        times: ArrayLike | None = None,
    ) -> LivePrediction | None:
        """Take frames; if they complete a step, answer the standing question as of the last."""
        return self.latest() if self._take(features, labels, times) else None

    def push(
        self,
        features: ArrayLike | None = None,
        *,
        labels: Labels | None = None,
        times: ArrayLike | None = None,
    ) -> None:
        """Take frames, and leave any prediction for `latest`."""
        self._take(features, labels, times)

    def query(self, **question: Unpack[QuestionFields]) -> LivePrediction:
        """Answer a question at once. It becomes the standing one."""
        answer = self._forecaster.answer(self._intake.now(), parse(Question, question))
        return self._hand_over(*self._keep(answer, self._intake))

    def truth(self, segments: Segments) -> None:
        """Check what really happened, as a server would. Only a server scores it."""
        self._intake.check_truth(segments)

    def reset(self) -> None:
        """End the activity and begin a new one."""
        self._restart()
        self._forecaster.reset()

    def close(self) -> None:
        """In process there is nothing to release."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _take(
        self, features: ArrayLike | None, labels: Labels | None, times: ArrayLike | None
    ) -> bool:
        """Whether the frames brought a new prediction."""
        intake, updates = self._intake.push(features, labels, times, keep=self.info.context_steps)
        activity, observation = updates[-1]
        forecaster = self._forecaster
        rewound = isinstance(updates[0], Rewind) and updates[0].activity == activity
        if rewound or activity != self._intake.activity:
            # A copy, in case these frames fail. Its watches stay raised until an alert ends them.
            forecaster = copy(forecaster)
            forecaster.state = forecaster.engine.empty
            if rewound and len(updates[0].observation.steps):
                forecaster.take(updates[0].observation)
        answer = forecaster.answer(observation) if len(observation.steps) else None
        self._intake, self._forecaster = intake, forecaster
        if answer is not None:
            self._keep(answer, intake)
        return answer is not None
