"""Alerts against the onsets that they warn of, on plain arrays."""

import numpy as np

from foreact.training.evaluation.course import SLACK, Course, Events
from foreact.training.evaluation.metrics import Array, share
from foreact.training.evaluation.scores import Frozen


class AlertQuality(Frozen):
    alerts: int
    onsets: int
    precision: float | None
    recall: float | None
    """The share of the onsets that were warned of."""
    f1: float | None
    false_an_hour: float | None
    lead_times: tuple[float, float, float] | None
    """The 10th, 50th and 90th percentile of the seconds from a right alert to its onset."""


def match(course: Course, alerts: Events, lead: float) -> Events:
    """For each of `alerts`, which are in order of time, the seconds until the onset that it warned
    of, or NaN if it was false. One that unlabelled time leaves undecided is left out."""
    waits = course.waits(*alerts)
    timely = np.flatnonzero((waits >= lead / 2 - SLACK) & (waits <= 2 * lead + SLACK))
    onsets = (alerts.times + waits)[timely].round(4) + 1j * alerts.actions[timely]
    credited = timely[np.unique(onsets, return_index=True)[1]]
    leads = np.full(len(waits), np.nan)
    leads[credited] = waits[credited]
    decided = (waits <= 2 * lead + SLACK) | (course.labelled_for(alerts.times) >= 2 * lead)
    return Events(leads[decided], alerts.actions[decided])


class AlertTally:
    """One method's alerts at one lead, over any number of recordings."""

    def __init__(self, lead: float) -> None:
        self.lead, self._seconds = lead, 0.0
        self._matches = [Events(np.empty(0), np.empty(0, np.intp))]
        self._onsets = [np.empty(0, np.intp)]

    def add(self, course: Course, alerts: Events) -> None:
        self._matches.append(match(course, alerts, self.lead))
        self._onsets.append(course.onset_actions[course.onset_times >= self.lead / 2 - SLACK])
        self._seconds += np.diff(course.edges)[course.actions[:-1] >= 0].sum()

    def quality(self, watched: Array) -> AlertQuality:
        """Over the alerts and the onsets of the `watched` actions."""
        self._matches = [Events(*map(np.concatenate, zip(*self._matches, strict=True)))]
        self._onsets = [np.concatenate(self._onsets)]
        leads = self._matches[0].times[np.isin(self._matches[0].actions, watched)]
        right, onsets = leads[~np.isnan(leads)], int(np.isin(self._onsets[0], watched).sum())
        return AlertQuality(
            alerts=len(leads),
            onsets=onsets,
            precision=share(len(right), len(leads)),
            recall=share(len(right), onsets),
            f1=share(2 * len(right), len(leads) + onsets),
            false_an_hour=share(3600 * (len(leads) - len(right)), self._seconds),
            lead_times=np.percentile(right, (10, 50, 90)).tolist() if len(right) else None,
        )
