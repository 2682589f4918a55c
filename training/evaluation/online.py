"""The online protocol: after every step, predict the action h seconds later."""

from collections.abc import Sequence
from statistics import fmean
from typing import Literal

import numpy as np

from foreact.core.display import Table
from foreact.core.errors import DataError, parse
from foreact.core.progress import Progress, silent
from foreact.core.question import Question
from foreact.training.evaluation.metrics import Accuracy, Array, Calibration, Confusion, Reliability
from foreact.training.evaluation.onsets import Warnings, WarningTally
from foreact.training.evaluation.outcomes import Outcomes, log_likelihood, play
from foreact.training.evaluation.scores import Frozen, Scores, percent
from foreact.training.evaluation.trial import Trial

HORIZONS = (1.0, 5.0, 10.0, 30.0, 60.0)
SPARSE_HORIZONS = (1.0, 3.0, 5.0, 7.0, 10.0, 20.0, 30.0, 40.0, 50.0, 60.0)
SPARSE_AFTER = 30.0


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
        warnings = {"threshold": percent(row.warnings.threshold for row in each)}
        for method, alerts in methods.items():
            warnings[f"{method}precision"] = percent(row.precision for row in alerts)
            warnings[f"{method}recall"] = percent(row.recall for row in alerts)
            warnings[f"{method}F1"] = percent(row.f1 for row in alerts)
            warnings[f"{method}start error, s"] = [row.start_error for row in alerts]
            if not method:
                errors = (row.warnings.calibration.error for row in each)
                warnings["calibration error"] = percent(errors)
        return [
            Table("The action at each horizon, %", [*columns, "mean"], at),
            Table("Warnings of actions that begin within each horizon, %", columns, warnings),
        ]


def score_online(
    trial: Trial,
    *,
    horizons: Sequence[float] | None = None,
    after: float = 0,
    threshold: float | None = None,
    progress: Progress = silent,
) -> OnlineScores:
    """Score every step from `after` seconds on, wherever the action at the horizon is labelled."""
    notes, most = [], trial.info.max_horizon
    if horizons is None:
        horizons = tuple(horizon for horizon in HORIZONS if horizon <= most) or (most,)
        if horizons != HORIZONS:
            notes.append(f"horizons past the model's max_horizon of {most:g} s are left out")
    horizons = sorted(set(parse(Question, {"horizon": horizons, "output": "at"}).horizons))
    trial.check_reach("online", max(horizons))

    tally = WarningTally(trial, horizons, threshold or trial.model.calibration.set_threshold)
    played = play(trial, trial.recordings, horizons, after=after, warnings=tally, progress=progress)
    outcomes = Outcomes(*map(np.concatenate, zip(*played, strict=True)))

    rows = []
    for column, horizon in enumerate(horizons):
        scored = outcomes.truth[:, column] >= 0
        if scored.any():
            own = Outcomes(*(field[scored, column] for field in outcomes))
            rows.append(_score_horizon(trial, horizon, own, tally.warnings(column)))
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
