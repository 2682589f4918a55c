"""How well a version predicts recordings, and how a candidate compares with it."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean, median

import numpy as np

from foreact.core.dataset import Dataset, Recording
from foreact.core.info import Signature
from foreact.runtime import Model
from foreact.training.evaluation import Trial
from foreact.training.evaluation.outcomes import log_likelihood, play
from foreact.training.evaluation.scores import Frozen

HORIZONS = 5


class Marks(Frozen):
    horizons: tuple[float, ...]
    recordings: dict[str, tuple[int, float]]
    """By key: the count of examples, and their mean log-likelihood."""

    def only(self, keys: Iterable[str]) -> "Marks":
        kept = {key: self.recordings[key] for key in keys if key in self.recordings}
        return Marks(horizons=self.horizons, recordings=kept)


class Comparison(Frozen):
    """Mean log-likelihoods on the same examples."""

    recordings: int
    examples: int
    horizons: tuple[float, ...]
    version: str | None
    """The version that scored `current`."""
    current: float | None
    candidate: float

    @property
    def loss(self) -> float:
        return 0 if self.current is None else self.current - self.candidate


def choose_horizons(model: Signature, recordings: Iterable[Recording]) -> tuple[float, ...]:
    """From one step to half the median recording: further on there are few examples."""
    half = median([recording.duration for recording in recordings] or [0]) / 2
    reach = min(max(half, model.step), model.max_horizon)
    ladder = np.geomspace(min(model.step, reach), reach, HORIZONS)
    return tuple(sorted({min(float(f"{horizon:.3g}"), reach) for horizon in ladder}))


def mark(
    model: Model, dataset: Dataset, keys: Mapping[Recording, str], horizons: Sequence[float]
) -> Marks:
    """For each recording in `keys` that has something to score. `dataset` names the actions."""
    marks = {}
    if keys:
        trial = Trial(
            model, list(keys), dataset.actions, parallel=dataset.parallel, allow_seen=True
        )
        for key, outcomes in zip(keys.values(), play(trial, list(keys), horizons), strict=True):
            # Scored as 0, actions that a version cannot name would let any candidate win that can.
            # It is credited with a blind guess instead, so a candidate gains only what it learns.
            chance = np.where(outcomes.truth >= trial.known, 1 / len(trial.names), outcomes.chance)
            if len(scored := chance[outcomes.truth >= 0]):
                marks[key] = len(scored), round(log_likelihood(scored), 5)
    return Marks(horizons=tuple(horizons), recordings=marks)


def compare(
    candidate: Marks, keys: Iterable[str], version: str | None = None, other: Marks | None = None
) -> Comparison | None:
    """On those of `keys` for which both have marks; None if there are none."""
    both = [each.recordings for each in (candidate, other) if each]
    if not (shared := [key for key in keys if all(key in marks for marks in both)]):
        return None
    examples = [candidate.recordings[key][0] for key in shared]
    means = [fmean([marks[key][1] for key in shared], examples) for marks in both]
    return Comparison(
        recordings=len(shared),
        examples=sum(examples),
        horizons=candidate.horizons,
        version=version,
        current=means[1] if other else None,
        candidate=means[0],
    )
