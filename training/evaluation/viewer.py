"""Play a recording to a model, as a live stream would."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from foreact.core.dataset import UNLABELLED
from foreact.core.info import END
from foreact.core.input.steps import Observation, Pooler
from foreact.core.prediction import Prediction
from foreact.core.question import Question, Timing
from foreact.core.rows import Rows
from foreact.runtime.decode import Forecast
from foreact.runtime.job import Job
from foreact.training.evaluation.metrics import Array
from foreact.training.evaluation.trial import Trial, hold

BLOCK = 1024


class Viewer:
    """One recording's frames, as `Trial.frames` gives them. `<end>` is never predicted.

    Where a label is missing or unknown to the model, it goes on seeing the one before.
    """

    def __init__(self, trial: Trial, frames: Rows, fps: float) -> None:
        self._trial, self._engine = trial, trial.model.engine
        self._frames, self._labels = frames, None
        if frames.ndim == 1:
            self._labels = hold(frames, frames >= 0)
            self._frames = hold(frames, (frames >= 0) & (frames < trial.known))
        self._start = self._pooler = Pooler.of(trial.model.info, Timing(fps=fps))
        self._state = self._engine.empty

    def steps(self) -> Rows:
        """Every whole step of the recording."""
        return self._rows(self._start.push(self._frames)[1].steps)

    def sweep(self, horizons: Sequence[float]) -> Iterator[tuple[Array, Forecast]]:
        """In blocks: the numbers of steps [T], and the forecasts after them [T, ...]."""
        question = Question(horizon=tuple(horizons), output="at", exclude=(END,))
        forecasts, done = self._engine.sweep(self.steps(), question), 0
        while block := list(islice(forecasts, BLOCK)):
            outputs = (
                np.array(part)[..., : self._trial.known] for part in zip(*block, strict=True)
            )
            yield np.arange(done, done + len(block)), Forecast(*outputs)
            done += len(block)

    def watch(self, stop: int) -> None:
        """Take in the frames before `stop` that have not been taken in yet."""
        if len(frames := self._frames[self._pooler.frames : stop]):
            keep = self._trial.model.info.context_steps
            self._pooler, (steps, _, observed) = self._pooler.push(frames, keep=keep)
            job = Job(
                self._engine, self._state, Observation(self._rows(steps), None, observed), None
            )
            job.finish()
            self._state = job.state

    def ask(self, **question: Any) -> Prediction:
        """The answer as of the last frame watched."""
        plan = self._engine.plan(Question(exclude=(END,), **question))
        partial = self._pooler.partial
        partial = None if partial is None else self._rows(partial)
        now = Observation(self._frames[:0], partial, self._pooler.observed)
        prediction = Job(self._engine, self._state, now, plan).finish()
        assert prediction is not None
        return prediction

    def onsets(self, horizon: float) -> tuple[Array, int]:
        """The chance that each of `names` begins within `horizon`, and what "repeat" says."""
        prediction = self.ask(horizon=horizon, output="set", threshold=0)
        chances = np.zeros(len(self._trial.names))
        for onset in prediction.set or ():
            chances[self._trial.index[onset.action]] = onset.probability
        return chances, self.repeat(prediction)

    def repeat(self, prediction: Prediction) -> int:
        """The last label watched or, from features, the action that the model recognises."""
        if self._labels is None:
            return self._trial.index.get(prediction.current.action, UNLABELLED)
        return int(self._labels[self._pooler.frames - 1])

    def _rows(self, steps: Rows) -> Rows:
        if steps.ndim == 2 or steps.min(initial=0) >= 0:
            return steps
        # Before the first label there is no action to hold: every class scores 0.
        return np.eye(self._trial.known + 1, self._trial.known, dtype=np.float32)[steps]
