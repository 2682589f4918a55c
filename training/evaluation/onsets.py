"""Warnings: which actions begin within a horizon, and when, against the usual successor."""

from collections import Counter, defaultdict
from statistics import median

import numpy as np

from foreact.core.dataset import UNLABELLED, Recording
from foreact.training.evaluation.metrics import Array, Calibration, Reliability, share
from foreact.training.evaluation.scores import Frozen
from foreact.training.evaluation.trial import Trial, hold

# Nearly every action has nearly no chance of beginning, which would hide any miscalibration.
LEAST_CALIBRATED = 0.1


class Alerts(Frozen):
    precision: float | None
    recall: float | None
    f1: float | None
    start_error: float | None
    """The median seconds between the expected and the true start, over the right warnings."""


class Warnings(Frozen):
    threshold: float
    onsets: int
    """Pairs of a step and an action that begins within the horizon of it."""
    model: Alerts
    usual_successor: Alerts | None
    """None without training recordings to learn it from."""
    calibration: Calibration


class Routine:
    """The baseline: each action is followed by its usual successor, after its median time."""

    def __init__(self, trial: Trial, reach: float) -> None:
        followers: defaultdict[int, Counter[int]] = defaultdict(Counter)
        waits = defaultdict(list)
        for recording in trial.train:
            firsts, actions = recording.segments[:, 0], trial.renumber(recording.segments[:, 2])
            for position, action in enumerate(actions.tolist()):
                if position + 1 == len(actions):
                    followers[action][UNLABELLED] += recording.ended
                elif (recording.labels[firsts[position] : firsts[position + 1]] >= 0).all():
                    successor = int(actions[position + 1])
                    followers[action][successor] += 1
                    frames = firsts[position + 1] - firsts[position]
                    waits[action, successor].append(frames / recording.fps)
        usual = {action: counts.most_common(1)[0][0] for action, counts in followers.items()}
        wait = {action: median(waits[action, then]) for action, then in usual.items() if then >= 0}

        # The last row is for `UNLABELLED`, which nothing follows.
        self._first = np.full(len(trial.names) + 1, np.inf)
        self._later = np.full((len(trial.names) + 1, len(trial.names)), np.inf)
        """From the start of an action's successor to that of each action down the chain."""
        for action, seconds in wait.items():
            self._first[action] = seconds
            then, delay = usual[action], 0.0
            while then >= 0 and delay <= reach and np.isinf(self._later[action, then]):
                self._later[action, then] = delay
                then, delay = usual.get(then, UNLABELLED), delay + wait.get(then, 0)

    def starts(self, action: Array, elapsed: Array, horizon: float) -> Array:
        """[T, C] seconds until each action begins, `elapsed` seconds into `action` [T]."""
        left = self._first[action] - elapsed
        # Of a successor that is overdue, the middle of the horizon is the best blind guess.
        starts: Array = np.where(left > 0, left, horizon / 2)[:, None] + self._later[action]
        return starts


class AlertTally:
    def __init__(self) -> None:
        self.given = self.due = 0
        self._errors = [np.empty(0)]

    def add(self, warned: Array, expected: Array, begins: Array, starts: Array) -> None:
        self.given += int(warned.sum())
        self.due += int(begins.sum())
        right = warned & begins
        self._errors.append(np.abs(expected[right] - starts[right]))

    def alerts(self) -> Alerts:
        errors = np.concatenate(self._errors)
        return Alerts(
            precision=share(len(errors), self.given),
            recall=share(len(errors), self.due),
            f1=share(2 * len(errors), self.given + self.due),
            start_error=float(np.median(errors)) if len(errors) else None,
        )


class WarningTally:
    """The warnings for one horizon, as a client that asks with `threshold` would get them."""

    def __init__(self, threshold: float) -> None:
        self._threshold = threshold
        self._model, self._usual, self._reliability = AlertTally(), AlertTally(), Reliability()

    def add(
        self, horizon: float, starts: Array, chances: Array, expected: Array, usual: Array | None
    ) -> None:
        """All are [T, C]; `starts` are the true seconds until each action next begins."""
        begins = starts < horizon - 1e-6
        self._model.add(chances >= self._threshold, np.minimum(expected, horizon), begins, starts)
        if usual is not None:
            self._usual.add(usual <= horizon, usual, begins, starts)
        likely = chances >= LEAST_CALIBRATED
        self._reliability.add(chances[likely], begins[likely])

    def warnings(self, *, baseline: bool) -> Warnings:
        return Warnings(
            threshold=self._threshold,
            onsets=self._model.due,
            model=self._model.alerts(),
            usual_successor=self._usual.alerts() if baseline else None,
            calibration=self._reliability.calibration(),
        )


def announced(trial: Trial) -> Array:
    """For each of `names`, whether it can begin at all: what only fills gaps does not."""
    filled, labelled = np.zeros((2, len(trial.names) + 1), bool)
    for recording in (*trial.recordings, *trial.train):
        filled[trial.renumber(np.unique(recording.labels))] = True
        labelled[trial.renumber(recording.segments[:, 2])] = True
    return (labelled | ~filled)[:-1]


def true_starts(trial: Trial, recording: Recording, now: Array) -> Array:
    """[T, C] seconds from each of the times `now` until each action next begins, if it does."""
    starts = np.full((len(now), len(trial.names)), np.inf)
    times, actions = recording.segments[:, 0] / recording.fps, recording.segments[:, 2]
    for action in np.unique(actions[actions >= 0]):
        own = np.append(times[actions == action], np.inf)
        starts[:, trial.renumber(action)] = own[np.searchsorted(own, now - 1e-6)] - now
    return starts


def in_progress(current: Array, announce: Array, step: float) -> tuple[Array, Array]:
    """For each step, the action that began last and the seconds since, as seen in `current`."""
    usable = (current >= 0) & announce[current]
    began = usable & (np.diff(current, prepend=UNLABELLED) != 0)
    steps = np.arange(len(current))
    return hold(current, usable), (steps - hold(steps, began) + 0.5) * step
