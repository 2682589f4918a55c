"""What came of predicting, after every step, the action some horizons later."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from foreact.core.dataset import UNLABELLED, Recording
from foreact.core.progress import Progress, silent
from foreact.training.evaluation.metrics import Array
from foreact.training.evaluation.onsets import WarningTally
from foreact.training.evaluation.trial import Trial

# One confident mistake must not outweigh everything else in a mean of logarithms.
LEAST_CHANCE = 1e-6


class Outcomes(NamedTuple):
    """For each step of a recording and each horizon [T, H]."""

    truth: Array
    """`UNLABELLED` where there is nothing to score."""
    guess: Array
    repeat: Array
    confidence: Array
    chance: Array
    """The probability given to the truth; 0 if the model cannot name it."""
    top5: Array


def play(
    trial: Trial,
    recordings: Sequence[Recording],
    horizons: Sequence[float],
    *,
    after: float = 0,
    warnings: WarningTally | None = None,
    progress: Progress = silent,
) -> list[Outcomes]:
    """One for each recording, from `after` seconds on. `warnings` is told of every forecast."""
    courses = [trial.course(recording) for recording in recordings]
    none = np.empty((0, len(horizons)), np.intp)
    parts = [[_outcomes(none, none[:, 0], np.empty((*none.shape, trial.known)))] for _ in courses]
    asked: list[list[Array]] = [[np.empty(0, bool)] for _ in courses]
    for outlook in trial.model.outlooks(trial.footages(recordings, progress), horizons):
        course, now = courses[outlook.recording], (outlook.steps + 1) * trial.info.step
        actions = course.actions[course.run_at(now[:, None] + [0, *horizons])]
        labelled = recordings[outlook.recording].features is None
        current = actions[:, 0] if labelled else outlook.current
        scored = (now >= after) & ((current >= 0) | (not labelled))
        truth = np.where(
            scored[:, None] & (actions[:, 1:] != trial.end), actions[:, 1:], UNLABELLED
        )
        parts[outlook.recording].append(_outcomes(truth, current, outlook.at[..., : trial.known]))
        asked[outlook.recording].append(scored)
        if warnings:
            warnings.add_model(course, now[scored], outlook.begins[scored], outlook.start[scored])
    played = [Outcomes(*map(np.concatenate, zip(*own, strict=True))) for own in parts]
    for course, outcomes, own in zip(courses, played, asked, strict=True):
        if warnings:
            warnings.add_baseline(course, outcomes.repeat[:, 0], np.concatenate(own))
    return played


def log_likelihood(chances: Array) -> float:
    return float(np.log(np.maximum(chances, LEAST_CHANCE)).mean())


def _outcomes(truth: Array, current: Array, at: Array) -> Outcomes:
    nameable = (truth >= 0) & (truth < at.shape[2])
    chance = np.take_along_axis(at, np.where(nameable, truth, 0)[..., None], 2)
    confidence = at.max(2)
    return Outcomes(
        truth=truth,
        guess=np.where(confidence > 0, at.argmax(2), UNLABELLED),
        repeat=np.broadcast_to(current[:, None], truth.shape),
        confidence=confidence,
        chance=chance[..., 0] * nameable,
        top5=nameable & (chance[..., 0] > 0) & ((at >= chance).sum(2) <= 5),
    )
