"""Warnings: which actions of the main track begin within a horizon, and when, by the `set` output
and by the usual successor."""

from collections.abc import Sequence

import numpy as np

from foreact.core.dataset import UNLABELLED
from foreact.training.evaluation.course import SLACK, Course
from foreact.training.evaluation.metrics import Array, Calibration, Reliability, hold, share
from foreact.training.evaluation.scores import Frozen
from foreact.training.evaluation.trial import Trial

# Nearly every action has nearly no chance of beginning, which would hide any miscalibration.
LEAST_CALIBRATED = 0.1
BLOCK = 1024


class WarningQuality(Frozen):
    precision: float | None
    recall: float | None
    f1: float | None
    start_error: float | None
    """The median seconds between the expected and the true start, over the right warnings."""


class Warnings(Frozen):
    threshold: float
    onsets: int
    """Pairs of a step and an action that begins within the horizon of it."""
    model: WarningQuality
    usual_successor: WarningQuality | None
    """None without training recordings to learn it from."""
    calibration: Calibration


class _Pairs:
    """One method's pairs of a step and an action, at one horizon."""

    def __init__(self) -> None:
        self.given = self.due = 0
        self._errors = [np.empty(0)]

    def add(self, warned: Array, expected: Array, waits: Array, horizon: float) -> None:
        """All are [T, C], but the method may know only the first of the actions in `waits`."""
        begins = waits < horizon - SLACK
        self.given += int(warned.sum())
        self.due += int(begins.sum())
        right = np.nonzero(warned & begins[:, : warned.shape[1]])
        self._errors.append(np.abs(np.minimum(expected[right], horizon) - waits[right]))

    def quality(self) -> WarningQuality:
        errors = np.concatenate(self._errors)
        return WarningQuality(
            precision=share(len(errors), self.given),
            recall=share(len(errors), self.due),
            f1=share(2 * len(errors), self.given + self.due),
            start_error=float(np.median(errors)) if len(errors) else None,
        )


class WarningTally:
    """The warnings at each horizon, as a client that asks with `threshold` would get them."""

    def __init__(self, trial: Trial, horizons: Sequence[float], threshold: float) -> None:
        self._trial, self._horizons, self._threshold = trial, horizons, threshold
        self._actions = np.array(trial.tracks["main"])
        self._model, self._usual = ([_Pairs() for _ in horizons] for _ in range(2))
        self._reliability = [Reliability() for _ in horizons]
        self._routine = trial.routine(trial.tracks["main"])
        if self._routine:
            self._later = self._routine.chain(max(horizons))[:, self._actions]

    def add_model(self, course: Course, now: Array, begins: Array, start: Array) -> None:
        """`begins` and `start` are [T, H, C], at the moments `now`."""
        known, labelled = self._trial.known, course.labelled_for(now)
        waits = course.waits(now[:, None], self._actions)
        for column, horizon in enumerate(self._horizons):
            rows = labelled >= horizon - SLACK
            chances = begins[rows, column, :known] * self._trial.can_begin[:known]
            warned, likely = chances >= self._threshold, chances >= LEAST_CALIBRATED
            self._model[column].add(warned, start[rows, column], waits[rows], horizon)
            began = waits[rows, :known][likely] < horizon - SLACK
            self._reliability[column].add(chances[likely], began)

    def add_baseline(self, course: Course, current: Array, asked: Array) -> None:
        """It observes the `current` action after every step, and is scored where `asked`."""
        if self._routine is None:
            return
        step, steps = self._trial.info.step, np.arange(len(current))
        usable = (current >= 0) & self._trial.can_begin[current]
        began = hold(steps, usable & (np.diff(current, prepend=UNLABELLED) != 0))
        action = hold(current, usable)
        left = self._routine.length[action] - (steps - began + 0.5) * step
        for block in np.array_split(steps[asked], len(steps) // BLOCK + 1):
            now = (block + 1) * step
            waits, labelled = course.waits(now[:, None], self._actions), course.labelled_for(now)
            for pairs, horizon in zip(self._usual, self._horizons, strict=True):
                own = block[rows := labelled >= horizon - SLACK]
                # Of a successor that is overdue, the middle of the horizon is the best blind guess.
                first = np.where(left[own] > 0, left[own], horizon / 2)
                starts = first[:, None] + self._later[action[own]]
                pairs.add(starts <= horizon, starts, waits[rows], horizon)

    def warnings(self, column: int) -> Warnings:
        return Warnings(
            threshold=self._threshold,
            onsets=self._model[column].due,
            model=self._model[column].quality(),
            usual_successor=self._usual[column].quality() if self._routine else None,
            calibration=self._reliability[column].calibration(),
        )
