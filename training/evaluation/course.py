"""What really happened in one recording, in seconds, on plain arrays."""

from typing import NamedTuple

import numpy as np

from foreact.core.dataset import UNLABELLED
from foreact.training.evaluation.metrics import Array

SLACK = 1e-6
"""Seconds. Times that are this close are the same."""


class Events(NamedTuple):
    """Times [N], each with an action."""

    times: Array
    actions: Array


class Course(NamedTuple):
    """A moment `now` has seen the frames before it, so an action that begins then is to come."""

    edges: Array
    """[N + 1]: where each run of one action of the main track begins, and where the last ends."""
    actions: Array
    """[N + 1]: the action of each run, and then what follows: `<end>`, or `UNLABELLED`."""
    onset_times: Array
    onset_actions: Array
    """The segments that begin, in every track."""

    @property
    def runs(self) -> Events:
        return Events(self.edges, self.actions)

    def onsets(self, among: range) -> Events:
        """Those of some actions in order, like `runs`: with unlabelled time, and the end."""
        own = (self.onset_actions >= among.start) & (self.onset_actions < among.stop)
        other = self.actions == UNLABELLED
        other[-1] = True
        times = np.append(self.onset_times[own], self.edges[other])
        order = times.argsort(kind="stable")
        return Events(times[order], np.append(self.onset_actions[own], self.actions[other])[order])

    def run_at(self, now: Array) -> Array:
        """The number of the run that the last frame before each moment belongs to."""
        return np.searchsorted(self.edges[1:], now - SLACK)

    def change(self, now: Array) -> Events:
        """The seconds until the action in progress ends, and what follows it. That is
        `UNLABELLED` if either of the two is."""
        run = np.minimum(self.run_at(now), len(self.edges) - 2)
        following = np.where(self.actions[run] == UNLABELLED, UNLABELLED, self.actions[run + 1])
        return Events(np.maximum(self.edges[run + 1] - now, 0), following)

    def labelled_for(self, now: Array) -> Array:
        """How many seconds after each moment are known. After `<end>`, all are."""
        unknown = np.append(self.actions == UNLABELLED, True)
        starts = np.append(self.edges, np.inf)[unknown]
        ahead: Array = starts[np.searchsorted(np.flatnonzero(unknown), self.run_at(now))] - now
        return ahead.clip(0)

    def waits(self, now: Array, actions: Array) -> Array:
        """Seconds from `now` until each of `actions` next begins, or infinity. They broadcast."""
        stride = self.edges[-1] + 2
        keys = np.append(np.sort(self.onset_actions * stride + self.onset_times), np.inf)
        found = keys[np.searchsorted(keys, actions * stride + now - SLACK)] - actions * stride
        waits: Array = np.where(found < stride - 1, np.maximum(found - now, 0), np.inf)
        return waits
