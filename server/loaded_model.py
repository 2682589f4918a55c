"""One loaded version of a model."""

import weakref
from pathlib import Path
from typing import Any

import numpy as np

from foreact.core.errors import BundleError, InputError
from foreact.core.prediction import Prediction
from foreact.core.question import Question
from foreact.runtime import load
from foreact.server import metrics
from foreact.server.settings import Settings
from foreact.server.vocabulary import Vocabulary

MAX_TIMELINE_STEPS = 20_000
MAX_GUESSES = 50_000
UNFAMILIAR = 0.01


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
        self.published: dict[int, tuple[str, ...]] = {}
        """The input actions of the other versions published under its name, by their count."""
        self.pace: dict[str, float] = {}
        """For each lane of the scheduler, the CPU seconds of its slowest recent batch."""
        self._answers = {
            way: metrics.PREDICTIONS.labels(info.name, way) for way in ("rest", "stream")
        }
        self._unfamiliar = metrics.UNFAMILIAR.labels(info.name)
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
        if vocabulary is None:
            return features, labels
        return vocabulary.scores(features), vocabulary.labels(labels)

    def asked(self, question: Question, vocabulary: Vocabulary | None) -> Question:
        """Refuse a question whose answer would be huge, before any work is done on it."""
        info = self.info
        if "timeline" in question.outputs:
            longest, horizon = (
                MAX_TIMELINE_STEPS * info.step,
                max(question.horizons, default=info.max_horizon),
            )
            if longest < horizon <= info.max_horizon:
                raise InputError(
                    f"horizon: expected a timeline of at most {longest:g} s, got "
                    f"{horizon:g}; ask for output 'at' or 'set'"
                )
        if question.top_k is not None:
            guesses = len(question.horizons) * min(question.top_k, len(info.actions))
            if guesses > MAX_GUESSES:
                raise InputError(
                    f"expected horizons times top_k of at most {MAX_GUESSES}, got {guesses}"
                )
        return question if vocabulary is None else vocabulary.question(question)

    def count(self, prediction: Prediction, transport: str) -> None:
        self._answers[transport].inc()
        if prediction.familiar is not None and prediction.familiar < UNFAMILIAR:
            self._unfamiliar.inc()
        for alert in prediction.alerts or ():
            metrics.ALERTS.labels(self.info.name, alert.state).inc()
