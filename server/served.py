"""One loaded version of a model."""

import weakref
from pathlib import Path
from typing import Any

import numpy as np

from foreact.core.errors import BundleError, InputError
from foreact.core.question import Question
from foreact.runtime import load
from foreact.runtime.plan import Plan
from foreact.server import metrics
from foreact.server.settings import Settings

MAX_TIMELINE_STEPS = 20_000
MAX_GUESSES = 50_000


class Served:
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
        self.engine = model.engine
        self.info = info = model.info
        self.entry = info.model_dump(mode="json")
        try:
            frames = np.ones((2, info.feature_dim), np.float32) / info.feature_dim
            model.anticipate(frames, fps=info.fps, horizon=min(info.step, info.max_horizon))
        except Exception as error:  # The back ends' exceptions share no base class.
            raise BundleError(f"{bundle} loads but does not answer: {error}") from None
        self.rest_predictions = metrics.PREDICTIONS.labels(info.name, "rest")
        self.stream_predictions = metrics.PREDICTIONS.labels(info.name, "stream")
        self.earlier_widths: set[int] = set()
        self.pace: dict[str, float] = {}
        """For each lane of the scheduler, the CPU seconds of its slowest recent batch."""
        metrics.LOADED_VERSIONS.inc()
        weakref.finalize(self, metrics.LOADED_VERSIONS.dec)

    def fit(self, features: Any) -> Any:
        """Class scores from a client of an earlier version: the actions since added score zero."""
        if self.earlier_widths and np.ndim(features) == 2:
            width = features.shape[1]
            if width in self.earlier_widths and width < self.info.feature_dim:
                return np.pad(features, ((0, 0), (0, self.info.feature_dim - width)))
        return features

    def plan(self, question: Question) -> Plan:
        """Refuse a question whose answer would be huge, before any work is done on it."""
        info = self.info
        if question.exclude:  # Plans are cached, so repeats must not make them large.
            question = question.model_copy(update={"exclude": tuple(sorted(set(question.exclude)))})
        if question.output == "timeline":
            longest = MAX_TIMELINE_STEPS * info.step
            if longest < question.horizons[0] <= info.max_horizon:
                raise InputError(
                    f"horizon: expected a timeline of at most {longest:g} s, got "
                    f"{question.horizons[0]:g}; ask for output 'at' or 'set'"
                )
        elif question.top_k is not None:
            guesses = len(question.horizons) * min(question.top_k, len(info.actions))
            if guesses > MAX_GUESSES:
                raise InputError(
                    f"expected horizons times top_k of at most {MAX_GUESSES}, got {guesses}"
                )
        return self.engine.plan(question)
