"""One live stream, in process."""

from collections.abc import Sequence

from numpy.typing import ArrayLike

from foreact.core.errors import parse
from foreact.core.frames import check_frames
from foreact.core.prediction import Prediction
from foreact.core.question import Question, Timing
from foreact.runtime.engine import Engine
from foreact.runtime.job import Job


class Stream:
    def __init__(self, engine: Engine, *, fps: float, offset: int, question: Question) -> None:
        self._engine = engine
        self._plan = engine.plan(question)
        self._pooler = engine.manifest.pooler(parse(Timing, {"fps": fps, "offset": offset}))
        self._state = engine.empty

    def send(
        self, features: ArrayLike | None = None, *, labels: Sequence[str] | None = None
    ) -> Prediction | None:
        """Take frames; if they complete a step, answer the standing question as of the last."""
        manifest = self._engine.manifest
        frames = check_frames(manifest, features, labels)
        pooler, observation = self._pooler.push(frames, keep=manifest.context_steps)
        plan = self._plan if len(observation.steps) else None
        job = Job(self._engine, self._state, observation, plan)
        prediction = job.finish()
        self._pooler, self._state = pooler, job.state
        return prediction
