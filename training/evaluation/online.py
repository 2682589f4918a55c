"""The online protocol: after every step, predict the action h seconds later."""

from collections.abc import Sequence
from statistics import fmean
from typing import Literal, NamedTuple

import numpy as np

from foreact.core.dataset import UNLABELLED, Recording
from foreact.core.errors import DataError, parse
from foreact.core.progress import Progress, silent
from foreact.core.question import Question
from foreact.runtime.decode import DEFAULT_THRESHOLD, Forecast
from foreact.training.evaluation.metrics import Accuracy, Array, Calibration, Confusion, Reliability
from foreact.training.evaluation.onsets import (
    Routine,
    Warnings,
    WarningTally,
    announced,
    in_progress,
    true_starts,
)
from foreact.training.evaluation.scores import Frozen, Scores, Table, percent
from foreact.training.evaluation.trial import Trial
from foreact.training.evaluation.viewer import Viewer

HORIZONS = (1.0, 5.0, 10.0, 30.0, 60.0)
SPARSE_HORIZONS = (1.0, 3.0, 5.0, 7.0, 10.0, 20.0, 30.0, 40.0, 50.0, 60.0)
SPARSE_AFTER = 30.0
# One confident mistake must not outweigh everything else in a mean of logarithms.
LEAST_CHANCE = 1e-6


class HorizonScores(Frozen):
    horizon: float
    examples: int
    model: Accuracy
    repeat: Accuracy
    top5: float
    log_likelihood: float
    """The mean natural logarithm of the probability given to the true action."""
    calibration: Calibration
    """Of the likeliest action."""
    warnings: Warnings


class Breakdown(Frozen):
    """Top-1 on the examples of one action or one recording, over all horizons."""

    name: str
    examples: int
    model: float
    repeat: float


class OnlineScores(Scores):
    protocol: Literal["online", "sparse"]
    top1: float
    """Like `repeat` and `log_likelihood`, the mean over horizons."""
    repeat: float
    log_likelihood: float
    horizons: tuple[HorizonScores, ...]
    by_action: tuple[Breakdown, ...]
    by_recording: tuple[Breakdown, ...]

    def tables(self) -> list[Table]:
        each, columns = self.horizons, [f"{row.horizon:g} s" for row in self.horizons]
        shares = {
            "top-1": [row.model.top1 for row in each],
            "top-1 of repeat": [row.repeat.top1 for row in each],
            "top-5": [row.top5 for row in each],
            "class precision": [row.model.precision for row in each],
            "class recall": [row.model.recall for row in each],
            "calibration error": [row.calibration.error or 0 for row in each],
        }
        at = {name: percent([*values, fmean(values)]) for name, values in shares.items()}
        methods = {"": [row.warnings.model for row in each]}
        if all(usual := [row.warnings.usual_successor for row in each]):
            methods["usual successor: "] = [alerts for alerts in usual if alerts]
        warnings = {}
        for method, alerts in methods.items():
            warnings[f"{method}precision"] = percent(row.precision for row in alerts)
            warnings[f"{method}recall"] = percent(row.recall for row in alerts)
            warnings[f"{method}F1"] = percent(row.f1 for row in alerts)
            warnings[f"{method}start error, s"] = [row.start_error for row in alerts]
            if not method:
                errors = (row.warnings.calibration.error for row in each)
                warnings["calibration error"] = percent(errors)
        warned = f"Warnings (threshold {each[0].warnings.threshold:g}) of actions that begin"
        return [
            Table("The action at each horizon, %", [*columns, "mean"], at),
            Table(f"{warned} within each horizon, %", columns, warnings),
        ]


class Outcomes(NamedTuple):
    """For each step of a recording and each horizon [T, H], what came of the prediction."""

    truth: Array
    """`UNLABELLED` where there is nothing to score."""
    guess: Array
    repeat: Array
    confidence: Array
    chance: Array
    """The probability given to the truth; 0 if the model cannot name it."""
    top5: Array


class Sweep:
    """Plays recordings through a model. It returns their outcomes and tallies their warnings."""

    def __init__(
        self,
        trial: Trial,
        horizons: Sequence[float],
        after: float = 0,
        threshold: float = DEFAULT_THRESHOLD,
    ) -> None:
        self._trial, self._horizons, self._after = trial, horizons, after
        self._routine = Routine(trial, max(horizons)) if trial.train else None
        self._announce = announced(trial)
        self.warnings = [WarningTally(threshold) for _ in horizons]

    def play(self, recording: Recording) -> Outcomes:
        trial, info = self._trial, self._trial.model.info
        frames, labels = trial.frames(recording), trial.renumber(recording.labels)
        viewer = Viewer(trial, frames, recording.fps)
        count = int(len(frames) / recording.fps / info.step + 1e-6) + 1
        now = (np.arange(count) + 1) * info.step
        # The last frame before each step's end, and before each horizon from there.
        times = now[:, None] + [0, *self._horizons]
        last = np.maximum(np.ceil(times * recording.fps - 1e-6).astype(np.intp) - 1, 0)
        within = np.minimum(last, len(labels) - 1)
        current = frames[within[:, 0]] if frames.ndim == 1 else np.zeros(count, np.intp)
        asked = ((now >= self._after) & (current >= 0))[:, None]
        exists = (last < len(labels))[:, 1:]
        truth = np.where(asked & exists, labels[within[:, 1:]], UNLABELLED)
        gaps = np.append(0, np.cumsum(labels < 0))
        # That nothing begins after the end is known only if the activity was over there.
        settled = exists | (recording.ended and not info.continuous)
        settled &= asked & (gaps[within[:, 1:] + 1] == gaps[within[:, :1] + 1])

        blocks = [_outcomes(truth[:0], current[:0], np.empty((0, truth.shape[1], trial.known)))]
        for steps, forecast in viewer.sweep(self._horizons):
            if frames.ndim == 2:
                current[steps] = forecast.current.argmax(1)
            blocks.append(_outcomes(truth[steps], current[steps], forecast.at))
            action, elapsed = in_progress(current, self._announce, info.step)
            starts = true_starts(trial, recording, now[steps])
            self._warn(forecast, starts, settled[steps], action[steps], elapsed[steps])
        return Outcomes(*map(np.concatenate, zip(*blocks, strict=True)))

    def _warn(
        self, forecast: Forecast, starts: Array, settled: Array, action: Array, elapsed: Array
    ) -> None:
        for column, horizon in enumerate(self._horizons):
            rows = settled[:, column]
            chances, expected = np.zeros((2, int(rows.sum()), len(self._trial.names)))
            chances[:, : self._trial.known] = forecast.begins[rows, column]
            expected[:, : self._trial.known] = forecast.start[rows, column]
            routine = self._routine
            usual = routine.starts(action[rows], elapsed[rows], horizon) if routine else None
            self.warnings[column].add(
                horizon, starts[rows], chances * self._announce, expected, usual
            )


def _outcomes(truth: Array, current: Array, at: Array) -> Outcomes:
    nameable = (truth >= 0) & (truth < at.shape[2])
    chance = np.take_along_axis(at, np.where(nameable, truth, 0)[..., None], 2)
    return Outcomes(
        truth=truth,
        guess=at.argmax(2),
        repeat=np.broadcast_to(current[:, None], truth.shape),
        confidence=at.max(2),
        chance=chance[..., 0] * nameable,
        top5=nameable & ((at >= chance).sum(2) <= 5),
    )


def reachable(horizons: Sequence[float], max_horizon: float) -> tuple[float, ...]:
    """Those of the default `horizons` that a model can answer, or else its furthest."""
    return tuple(horizon for horizon in horizons if horizon <= max_horizon) or (max_horizon,)


def log_likelihood(chances: Array) -> float:
    return float(np.log(np.maximum(chances, LEAST_CHANCE)).mean())


def score_online(
    trial: Trial,
    *,
    horizons: Sequence[float] | None = None,
    after: float = 0,
    threshold: float | None = None,
    progress: Progress = silent,
) -> OnlineScores:
    """Score every step from `after` seconds on, wherever the action at the horizon is labelled."""
    notes, most = [], trial.model.info.max_horizon
    if horizons is None:
        horizons = reachable(HORIZONS, most)
        if horizons != HORIZONS:
            notes.append(f"horizons past the model's max_horizon of {most:g} s are left out")
    horizons = sorted(set(parse(Question, {"horizon": horizons, "output": "at"}).horizons))
    trial.check_reach("online", max(horizons))

    threshold = DEFAULT_THRESHOLD if threshold is None else threshold
    sweep, played = Sweep(trial, horizons, after, threshold), []
    for recording in trial.recordings:
        played.append(sweep.play(recording))
        progress("scoring", len(played), len(trial.recordings))
    outcomes = Outcomes(*map(np.concatenate, zip(*played, strict=True)))

    rows = []
    for column, (horizon, tally) in enumerate(zip(horizons, sweep.warnings, strict=True)):
        scored = outcomes.truth[:, column] >= 0
        if scored.any():
            own = Outcomes(*(field[scored, column] for field in outcomes))
            warnings = tally.warnings(baseline=bool(trial.train))
            rows.append(_score_horizon(trial, horizon, own, warnings))
        else:
            notes.append(f"{horizon:g} s is left out: no recording is labelled that far ahead")
    if not rows:
        raise DataError(
            f"nothing to score: no recording is labelled {horizons[0]:g} s after a step"
            + (f" from {after:g} s on" if after else "")
        )
    names = [recording.name for recording in trial.recordings]
    owners = np.repeat(np.arange(len(played)), [len(own.truth) for own in played])
    return OnlineScores(
        protocol="online",
        **trial.header(notes),
        top1=fmean(row.model.top1 for row in rows),
        repeat=fmean(row.repeat.top1 for row in rows),
        log_likelihood=fmean(row.log_likelihood for row in rows),
        horizons=tuple(rows),
        by_action=_break_down(outcomes, outcomes.truth, trial.names),
        by_recording=_break_down(outcomes, owners[:, None], names),
    )


def score_sparse(trial: Trial, *, progress: Progress = silent) -> OnlineScores:
    """Ke et al.'s variant: from 30 s on, at their ten horizons."""
    scores = score_online(trial, horizons=SPARSE_HORIZONS, after=SPARSE_AFTER, progress=progress)
    return scores.model_copy(update={"protocol": "sparse"})


def _score_horizon(trial: Trial, horizon: float, own: Outcomes, due: Warnings) -> HorizonScores:
    return HorizonScores(
        horizon=horizon,
        examples=len(own.truth),
        model=Accuracy.of(Confusion(len(trial.names)).add(own.truth, own.guess)),
        repeat=Accuracy.of(Confusion(len(trial.names)).add(own.truth, own.repeat)),
        top5=own.top5.mean(),
        log_likelihood=log_likelihood(own.chance),
        calibration=Reliability().add(own.confidence, own.guess == own.truth).calibration(),
        warnings=due,
    )


def _break_down(outcomes: Outcomes, groups: Array, names: Sequence[str]) -> tuple[Breakdown, ...]:
    scored = outcomes.truth >= 0
    groups = np.broadcast_to(groups, scored.shape)
    counts = (
        np.bincount(groups[scored & (guess == outcomes.truth)], minlength=len(names))
        for guess in (outcomes.truth, outcomes.guess, outcomes.repeat)
    )
    return tuple(
        Breakdown(name=name, examples=examples, model=model / examples, repeat=repeat / examples)
        for name, examples, model, repeat in zip(names, *counts, strict=True)
        if examples
    )
