"""Whether a candidate may replace the current version."""

from collections.abc import Sequence
from statistics import fmean, median

import numpy as np

from foreact.core.dataset import Recording
from foreact.runtime import Model
from foreact.training.evaluation import Trial
from foreact.training.evaluation.outcomes import log_likelihood, play
from foreact.training.evaluation.scores import Frozen

HORIZONS = 5


class Comparison(Frozen):
    """Mean log-likelihoods over horizons, on the same held-out examples."""

    recordings: int
    examples: int
    horizons: tuple[float, ...]
    current: float | None
    candidate: float

    def passes(self, tolerance: float) -> bool:
        return self.current is None or self.candidate >= self.current - tolerance


def compare(
    candidate: Model, current: Model | None, recordings: Sequence[Recording], actions: Sequence[str]
) -> Comparison | None:
    """None if `recordings` hold nothing to score."""
    if not recordings:
        return None
    models = [candidate, *([current] if current else [])]
    trials = [Trial(model, recordings, actions, allow_seen=True) for model in models]
    # Further on than half a recording, a few examples would weigh as much as all the rest.
    half = median(recording.duration for recording in recordings) / 2
    reach = min(max(half, candidate.info.step), *(model.info.max_horizon for model in models))
    ladder = np.geomspace(min(candidate.info.step, reach), reach, HORIZONS)
    horizons = sorted({min(float(f"{horizon:.3g}"), reach) for horizon in ladder})

    means = []
    for trial in trials:
        played = play(trial, recordings, horizons)
        truth = np.concatenate([outcomes.truth for outcomes in played])
        chance = np.concatenate([outcomes.chance for outcomes in played])
        # Scored as 0, actions that a version cannot name would let any candidate win that can.
        # It is credited with a blind guess instead, so a candidate gains only what it has learned.
        chance[truth >= trial.known] = 1 / trials[0].known
        scored = truth >= 0
        columns = np.flatnonzero(scored.any(0))
        if not len(columns):
            return None
        means.append(fmean(log_likelihood(chance[scored[:, at], at]) for at in columns))
    return Comparison(
        recordings=len(recordings),
        examples=scored.sum(),
        horizons=tuple(horizons[column] for column in columns),
        current=means[1] if current else None,
        candidate=means[0],
    )
