"""The alerts protocol: watch actions with a lead, and count the onsets that were warned of."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from foreact.core.dataset import Recording
from foreact.core.display import Table
from foreact.core.errors import DataError, InputError, parse, quoted
from foreact.core.progress import Progress, silent
from foreact.core.question import Question, Watch
from foreact.training.evaluation.course import Course, Events
from foreact.training.evaluation.events import AlertQuality, AlertTally
from foreact.training.evaluation.metrics import Array
from foreact.training.evaluation.player import Player
from foreact.training.evaluation.scores import Frozen, Scores, percent
from foreact.training.evaluation.trial import Trial

THRESHOLDS = (0.02, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
COLUMNS = ["onsets", "warned, %", "alerts", "right, %", "F1, %", "false an hour"]
LEAD_COLUMNS = ["lead, s: 10 %", "median", "90 %"]


class AtThreshold(Frozen):
    threshold: float
    model: AlertQuality


class AlertBreakdown(Frozen):
    """Of one action, one track, or all that were watched."""

    name: str
    model: AlertQuality
    timer: AlertQuality | None
    """None without training recordings to learn it from."""


class AlertScores(Scores):
    protocol: Literal["alerts"]
    lead: float
    threshold: float | None
    """None where someone else's method used its own."""
    all: AlertBreakdown
    by_threshold: tuple[AtThreshold, ...]
    by_track: tuple[AlertBreakdown, ...]
    by_action: tuple[AlertBreakdown, ...]

    def tables(self) -> list[Table]:
        columns, ahead = COLUMNS + LEAD_COLUMNS, f"Alerts {self.lead:g} s ahead"
        threshold, rows = percent([self.threshold]), {}
        tracks = {f", {each.name} track": each for each in self.by_track}
        for which, each in {"": self.all, **tracks}.items():
            rows[f"model{which}"] = threshold + _figures(each.model)
            rows[f"timer{which}"] = [None, *_figures(each.timer)]
        thresholds = {f"{each.threshold:g}": _figures(each.model) for each in self.by_threshold}
        actions = {
            each.name: _figures(each.model) + percent([each.timer.f1 if each.timer else None])
            for each in self.by_action
        }
        tables = [
            Table(ahead, ["threshold, %", *columns], rows),
            Table(f"{ahead}, by threshold", columns, thresholds),
            Table(f"{ahead}, by action", [*columns, "F1 of the timer"], actions),
        ]
        return [table for table in tables if table.rows]


def _figures(each: AlertQuality | None) -> list[float | None]:
    if each is None:
        return [None] * len(COLUMNS + LEAD_COLUMNS)
    recall, precision, f1 = percent([each.recall, each.precision, each.f1])
    leads = each.lead_times or (None, None, None)
    return [each.onsets, recall, each.alerts, precision, f1, each.false_an_hour, *leads]


def score_alerts(
    trial: Trial,
    *,
    lead: float,
    threshold: float | None = None,
    actions: Sequence[str] = (),
    together: bool = False,
    progress: Progress = silent,
) -> AlertScores:
    """Watch each of `actions` by itself or, `together`, the first of them to begin."""
    info, watched = trial.info, trial.select(actions)
    named = [trial.all_names[each] for each in watched if trial.all_names[each] in info.index]
    if not named:
        raise InputError(f"--action: expected an action of {info.name}, got {quoted(actions)}")
    watches = [
        parse(Watch, {"name": str(place), "actions": group, "lead": lead, "threshold": threshold})
        for place, group in enumerate([named] if together else [[name] for name in named])
    ]
    info.check(Question(watch=tuple(watches[:1])))
    # Alerts and onsets of a group all go by the number of its first action.
    numbers = watched[:1] if together else np.array([trial.index[name] for name in named])

    thresholds = THRESHOLDS if isinstance(trial.model, Player) else ()
    silence = [Events(np.empty(0), np.empty(0, np.intp))] * (len(thresholds) + 1)
    footages = trial.footages(trial.recordings, progress)
    raised = dict(trial.model.alerts(footages, watches, thresholds))
    routines = [(track, trial.routine(track)) for track in trial.tracks.values() if track]
    timer, model, *others = (AlertTally(lead) for _ in range(len(thresholds) + 2))
    for number, recording in enumerate(trial.recordings):
        course = trial.course(recording)
        timed = [own.timer(course.onsets(track), lead, info.step) for track, own in routines if own]
        announced = Events(*map(np.concatenate, zip(*timed, silence[0], strict=True)))
        if together:
            course, announced = _as_one(trial, recording, course, announced, watched)
        timer.add(course, announced)
        for tally, (times, which) in zip(
            [model, *others], raised.get(number, silence), strict=True
        ):
            tally.add(course, Events(times, numbers[which]))

    def beside_timer(name: str, among: Array) -> AlertBreakdown:
        usual = timer.quality(among) if trial.train else None
        return AlertBreakdown(name=name, model=model.quality(among), timer=usual)

    whole = beside_timer("all", watched)
    if not whole.model.onsets:
        raise DataError(f"nothing to score: no watched action begins {lead / 2:g} s in or later")
    apart = watched[:0] if together else watched
    tracks = {name: np.intersect1d(apart, track) for name, track in trial.tracks.items()}
    by_action = (beside_timer(trial.all_names[action], action) for action in apart)
    return AlertScores(
        protocol="alerts",
        **trial.header(),
        lead=lead,
        threshold=threshold or (trial.model.calibration.alert_threshold(lead) if others else None),
        all=whole,
        by_threshold=tuple(
            AtThreshold(threshold=level, model=tally.quality(watched))
            for level, tally in zip(thresholds, others, strict=True)
        ),
        by_track=tuple(
            beside_timer(*each) for each in tracks.items() if all(map(len, tracks.values()))
        ),
        by_action=tuple(each for each in by_action if each.model.onsets or each.model.alerts),
    )


def _as_one(
    trial: Trial, recording: Recording, course: Course, alerts: Events, group: Array
) -> tuple[Course, Events]:
    """A group begins, or is announced, only while none of its actions is under way."""

    def of_group(times: Array, actions: Array) -> Events:
        times = np.unique(times[np.isin(actions, group)])
        times = times[~trial.under_way(recording, times)[:, group].any(1)]
        return Events(times, np.full(len(times), group[0]))

    times, actions = of_group(course.onset_times, course.onset_actions)
    return course._replace(onset_times=times, onset_actions=actions), of_group(*alerts)
