"""The simple baseline: each action lasts its median time, and its commonest successor follows."""

from collections.abc import Iterable

import numpy as np

from foreact.core.dataset import UNLABELLED
from foreact.training.evaluation.course import SLACK, Events
from foreact.training.evaluation.metrics import Array


class Routine:
    """Learned from the `runs` or the `onsets` of courses, whose actions are all below `actions`.

    The tables have one more entry, for `UNLABELLED`, which nothing follows.
    """

    def __init__(self, sequences: Iterable[Events], actions: int) -> None:
        pairs = [(kinds[:-1], kinds[1:], np.diff(times)) for times, kinds in sequences]
        first, then, seconds = map(np.concatenate, zip(*pairs, strict=True))
        self.successor = np.full(actions + 1, UNLABELLED)
        self.length = np.full(actions + 1, np.inf)
        known = (first != UNLABELLED) & (then != UNLABELLED)
        for action in np.unique(first[known]):
            own = known & (first == action)
            self.successor[action] = np.bincount(then[own]).argmax()
            self.length[action] = np.median(seconds[own])

    def expected(self, sequence: Events, now: Array) -> Events:
        """The seconds until the action in progress should end, and what should follow."""
        run = np.searchsorted(sequence.times[1:-1], now - SLACK)
        action = sequence.actions[run]
        left = sequence.times[run] + self.length[action] - now
        return Events(np.where(np.isinf(left), 0, left.clip(0)), self.successor[action])

    def timer(self, sequence: Events, lead: float, step: float) -> Events:
        """Alerts. After the first step at which an action has at most `lead` seconds of its median
        length left, its successor is announced."""
        starts, stops, actions = sequence.times[:-1], sequence.times[1:], sequence.actions[:-1]
        due = np.maximum(starts + self.length[actions] - lead - SLACK, starts + SLACK)
        times = np.ceil(due / step) * step
        given = times <= stops + SLACK
        return Events(times[given], self.successor[actions[given]])

    def chain(self, reach: float) -> Array:
        """[actions + 1, actions]: the seconds from the start of each action's successor to that of
        each action down the chain of successors, as far as `reach`."""
        later = np.full((len(self.length), len(self.length) - 1), np.inf)
        for action, then in enumerate(self.successor.tolist()):
            delay = 0.0
            while then != UNLABELLED and delay <= reach and np.isinf(later[action, then]):
                later[action, then] = delay
                then, delay = self.successor[then], delay + self.length[then]
        return later
