"""One loaded version of a model."""

import weakref
from pathlib import Path
from typing import Any

import numpy as np

from foreact.core.errors import BundleError
from foreact.core.prediction import Prediction
from foreact.core.question import Question
from foreact.runtime import load
from foreact.runtime.job import Job
from foreact.runtime.plan import check_size
from foreact.server import metrics
from foreact.server.bodies import too_large
from foreact.server.settings import Settings
from foreact.server.vocabulary import Vocabulary

UNFAMILIAR = 0.01
MAX_WIDENED = 4 << 20
LIVE_STEPS = 4
LIVE_WEIGHT = 0.25
ORDINARY_CELLS = 60


class LoadedModel:
    """It lives for as long as the catalog, a stream or a job refers to it."""

    def __init__(self, bundle: Path, settings: Settings, name: str | None = None) -> None:
        """Verify, load and warm `bundle`."""
        model = load(
            bundle,
            backend=settings.backend,
            device=settings.device,
            threads=settings.threads,
            name=name,
        )
        self.bundle, self.engine = bundle, model.engine
        self.info = info = model.info
        self.entry = info.model_dump(mode="json")
        try:
            frames = np.ones((2, info.feature_dim), np.float32) / info.feature_dim
            model.anticipate(frames, fps=info.fps, horizon=min(info.step, info.max_horizon))
        except Exception as error:  # The back ends' exceptions share no base class.
            raise BundleError(f"{bundle} loads but does not answer: {error}") from None
        ordinary = self.engine.plan(
            Question(horizon=min(ORDINARY_CELLS * info.step, info.max_horizon))
        )
        weight = LIVE_STEPS / self.engine.steps_a_call + ordinary.cost
        self._live_weight = max(2 * weight * len(ordinary.parts), LIVE_WEIGHT)
        self.published: dict[int, tuple[str, ...]] = {}
        """The input actions of the other versions published under its name, by their count."""
        self.pace: dict[str, float] = {}
        """For each lane of the scheduler, the CPU seconds of its slowest recent batch."""
        self._answers = {
            way: metrics.PREDICTIONS.labels(info.name, way) for way in ("rest", "stream")
        }
        self._unfamiliar = metrics.UNFAMILIAR.labels(info.name)
        self._alerts = {
            state: metrics.ALERTS.labels(info.name, state)
            for state in ("raised", "began", "cancelled")
        }
        metrics.LOADED_VERSIONS.inc()
        weakref.finalize(self, metrics.LOADED_VERSIONS.dec)

    def vocabulary(self, names: tuple[str, ...] | None) -> Vocabulary | None:
        """None if a caller's names need no matching."""
        if names is None or names == self.info.vocabulary:
            return None
        return Vocabulary(self.info, names)

    def named(self, features: Any, labels: Any, vocabulary: Vocabulary | None) -> tuple[Any, Any]:
        """A caller's frames in this version's terms. Class scores that come without names stand
        for the actions of the published version that had as many."""
        if (
            vocabulary is None
            and features is not None
            and features.shape[1] != self.info.feature_dim
        ):
            vocabulary = self.vocabulary(self.published.get(features.shape[1]))
        if vocabulary is not None:
            labels = vocabulary.labels(labels)
            if features is not None:
                self._check_widening(len(features), features.size)
                features = vocabulary.scores(features)
        if isinstance(labels, list) and (self.info.parallel or list in map(type, labels)):
            self._check_widening(len(labels), 0)
        return features, labels

    def asked(self, question: Question, vocabulary: Vocabulary | None) -> Question:
        check_size(self.info, question)
        return question if vocabulary is None else vocabulary.question(question)

    def is_light(self, job: Job, weight: float) -> bool:
        """Whether it takes a small share of a graph call, or little more than a usual timeline."""
        return job.plan is not None and weight * len(job.plan.parts) <= self._live_weight

    def count(self, prediction: Prediction, transport: str) -> None:
        self._answers[transport].inc()
        if prediction.familiar is not None and prediction.familiar < UNFAMILIAR:
            self._unfamiliar.inc()
        for alert in prediction.alerts or ():
            self._alerts[alert.state].inc()

    def _check_widening(self, frames: int, numbers: int) -> None:
        """Each frame is about to become a row of scores, however few `numbers` came."""
        width = self.info.feature_dim
        if frames * width > max(MAX_WIDENED, 2 * numbers):
            raise too_large(f"expected at most {MAX_WIDENED // width} such frames, got {frames}")
