"""Real runs lend their features to invented ones."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.random import Generator

from foreact.training.corpus import Track
from foreact.training.invention.habits import MAX_RUNS

OTHER_SUCCESSOR = 1.0
"""Counts against a run as much as being e times too long or too short."""


class Donors:
    def __init__(self, tracks: Sequence[Track]) -> None:
        self._actions = np.concatenate([track.actions[:-1] for track in tracks])
        self._successors = np.concatenate([track.actions[1:] for track in tracks])
        self._logs = np.log(np.concatenate([np.diff(track.edges) for track in tracks]))
        self._places = np.concatenate([track.places for track in tracks])
        self._firsts = np.cumsum([0, *(len(track.places) for track in tracks)])
        self._runs = {each: np.flatnonzero(self._actions == each) for each in set(self._actions)}
        self._owners = defaultdict(list)
        for number, track in enumerate(tracks):
            for trait in _traits(track):
                self._owners[trait].append(number)

    def dress(self, track: Track, random: Generator) -> Track:
        """With the features of the one recording that goes most like it, so that the person and
        the room stay the same, and what foretold an action still does."""
        likeness = 1.5 * random.random(len(self._firsts) - 1)
        for trait in _traits(track):
            likeness[self._owners.get(trait, [])] += 1
        donor, wanted = likeness.argmax(), track.actions[:-1]
        offered = np.arange(*self._firsts[donor : donor + 2])[:MAX_RUNS]
        gaps = np.abs(np.log(np.diff(track.edges))[:, None] - self._logs[offered])
        gaps += OTHER_SUCCESSOR * (track.actions[1:, None] != self._successors[offered])
        runs = offered[np.where(wanted[:, None] == self._actions[offered], gaps, np.inf).argmin(1)]
        for missing in np.flatnonzero(self._actions[runs] != wanted):
            runs[missing] = random.choice(self._runs[wanted[missing]])
        return track._replace(places=self._places[runs])


def _traits(track: Track) -> list[tuple[int, ...]]:
    """Its actions, and its changes from one to the next."""
    actions = track.actions.tolist()
    return sorted({*zip(actions), *pairwise(actions)})
