"""Real runs lend to invented ones what the habits do not make: features, and other tracks."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.random import Generator

from foreact.training.invention.habits import MAX_RUNS
from foreact.training.takes import Actions, Take, joined

OTHER_SUCCESSOR = 1.0
"""Counts against a run as much as being e times too long or too short."""


class Lender:
    def __init__(self, takes: Sequence[Take]) -> None:
        self._whole = whole = joined(takes, 1)[0]
        self._logs = np.log(np.diff(whole.edges))
        self._firsts = np.cumsum([0, *(len(take.actions) for take in takes)])
        real = np.delete(np.arange(len(self._logs)), self._firsts[1:] - 1)
        self._runs = {each: real[whole.actions[real] == each] for each in set(whole.actions[real])}
        self._owners = defaultdict(list)
        for number, take in enumerate(takes):
            for trait in _traits(take):
                self._owners[trait].append(number)

        # The parallel segments, cut at the edges of the runs, as shares of their run.
        firsts = np.searchsorted(whole.edges, whole.parallel[:, 0], "right") - 1
        segments, runs = _ranges(firsts, np.searchsorted(whole.edges, whole.parallel[:, 1]))
        shares = (whole.parallel[segments] - whole.edges[runs, None]) / np.exp(
            self._logs[runs, None]
        )
        order = runs.argsort(kind="stable")
        self._shares, self._beside = (
            shares[order].clip(0, 1),
            whole.parallel_actions[segments[order]],
        )
        self._bounds = np.searchsorted(runs[order], np.arange(len(whole.edges)))

    def dress(self, take: Take, random: Generator) -> Take:
        """From the one recording that goes most like it, so that the person and the room stay the
        same, and what foretold an action still does."""
        likeness, actions = 1.5 * random.random(len(self._firsts) - 1), self._whole.actions
        for trait in _traits(take):
            likeness[self._owners.get(trait, [])] += 1
        lender, wanted = likeness.argmax(), take.actions[:-1]
        offered = np.arange(self._firsts[lender], self._firsts[lender + 1] - 1)[:MAX_RUNS]
        gaps = np.abs(np.log(np.diff(take.edges))[:, None] - self._logs[offered])
        gaps += OTHER_SUCCESSOR * (take.actions[1:, None] != actions[offered + 1])
        runs = offered[np.where(wanted[:, None] == actions[offered], gaps, np.inf).argmin(1)]
        for missing in np.flatnonzero(actions[runs] != wanted):
            runs[missing] = random.choice(self._runs[wanted[missing]])
        if self._whole.places.any():
            take = take._replace(places=self._whole.places[runs])
        return self._with_parallel(take, runs) if len(self._beside) else take

    def _with_parallel(self, take: Take, runs: Actions) -> Take:
        own, parts = _ranges(self._bounds[runs], self._bounds[runs + 1])
        spans = take.edges[own, None] + self._shares[parts] * np.diff(take.edges)[own, None]
        actions = self._beside[parts]
        # One that goes on from the run before does not begin again.
        starts, stops = (spans.round(3) + 1j * actions[:, None]).T
        begins = ~np.isin(starts, stops)
        return take._replace(
            onset_times=np.append(take.onset_times, spans[begins, 0]),
            onset_actions=np.append(take.onset_actions, actions[begins]),
            parallel=spans,
            parallel_actions=actions,
        )


def _ranges(firsts: Actions, stops: Actions) -> tuple[Actions, Actions]:
    """Every number from each first to its stop, after the place of that range."""
    counts = stops - firsts
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) + (firsts - counts.cumsum() + counts)[owners]


def _traits(take: Take) -> list[tuple[int, ...]]:
    """Its actions, and its changes from one to the next."""
    actions = take.actions.tolist()
    return sorted({*zip(actions), *pairwise(actions)})
