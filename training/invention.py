"""Recordings that could have been made, from the habits that the real ones show."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator

from foreact.core.dataset import UNLABELLED
from foreact.core.info import END, Signature
from foreact.training.corpus import Track
from foreact.training.habits import MAX_RUNS, Habits, Past, learn_habits, runs_of

INVENTED_RUNS = 100_000
MAX_NUMBERS = 1 << 23
"""Runs times actions. More data than this needs no help, and would take too much memory."""


def invent(tracks: Sequence[Track], signature: Signature, *, count: int, seed: int) -> list[Track]:
    """Up to `count` tracks like `tracks`, the same for the same seed."""
    actions, by_track = len(signature.actions), [runs_of(track) for track in tracks]
    clear = torch.cat([runs.clear for runs in by_track])
    # Labels that are mostly gaps do not show what follows what.
    if clear.float().mean() < 0.5 or max(len(clear), 8 * actions) * actions > MAX_NUMBERS:
        return []
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        count = min(count, math.ceil(INVENTED_RUNS / max(len(clear) / len(tracks), 10)))
        invented = _play(learn_habits(by_track, actions), tracks, signature, count)
    if signature.input == "labels":
        return invented
    donors, random = Donors(tracks, actions), np.random.default_rng(seed)
    return [donors.dress(track, random) for track in invented]


def _play(habits: Habits, real: Sequence[Track], signature: Signature, count: int) -> list[Track]:
    """Each goes on to `<end>`. Without one in sight, it is cut off as the real ones were."""
    end = signature.index.get(END, -2)
    limits = torch.tensor(np.resize([track.duration for track in real], count))
    if any(track.actions[-1] == end for track in real):
        limits.fill_(limits.max())
    past, going = habits.beginning(count), torch.arange(count)
    drawn: list[tuple[torch.Tensor, ...]] = []
    while len(going) and len(drawn) < MAX_RUNS:
        actions, seconds = habits.draw(past)
        drawn.append((going, actions, seconds))
        past = habits.after(past, actions, seconds)
        on = (actions != end) & (past.seconds.sum(1) < limits[going])
        past, going = Past(*(field[on] for field in past)), going[on]

    owners, all_actions, all_seconds = (torch.cat(f).numpy() for f in zip(*drawn, strict=True))
    seen = np.unique(np.concatenate([track.actions for track in real]))
    # Filled gaps are runs, but nothing begins with them.
    begins = np.zeros(len(signature.actions) + 1, bool)
    begins[np.concatenate([track.onset_actions for track in real])] = True
    tracks = []
    for own in np.split(owners.argsort(kind="stable"), np.bincount(owners).cumsum()[:-1]):
        drew = all_actions[own]
        order = drew if drew[-1] == end else np.append(drew, UNLABELLED)
        edges = np.append(0, all_seconds[own][: len(order) - 1].cumsum(dtype=np.float64))
        if len(order) > 1 and np.isin(drew, seen).all():
            tracks.append(Track(edges, order, edges[begins[order]], order[begins[order]]))
    return tracks


class Donors:
    """Real runs, which lend their features to invented ones."""

    def __init__(self, tracks: Sequence[Track], actions: int) -> None:
        self._actions = np.concatenate([track.actions[:-1] for track in tracks])
        self._logs = np.log(np.concatenate([np.diff(track.edges) for track in tracks]))
        self._places = np.concatenate([track.places for track in tracks])
        self._firsts = np.cumsum([0, *(len(track.places) for track in tracks)])
        self._by_action = [np.flatnonzero(self._actions == action) for action in range(actions)]
        self._has = np.zeros((len(tracks), actions + 1), bool)
        for has, track in zip(self._has, tracks, strict=True):
            has[track.actions[:-1]] = True

    def dress(self, track: Track, random: Generator) -> Track:
        """With the features of one recording that has most of its actions, so that the person and
        the room stay the same. Each run takes one of about its own length."""
        wanted = track.actions[:-1]
        donor = (self._has[:, wanted].sum(1) + 1.5 * random.random(len(self._has))).argmax()
        offered = np.arange(*self._firsts[donor : donor + 2])[:MAX_RUNS]
        gaps = np.abs(np.log(np.diff(track.edges))[:, None] - self._logs[offered])
        runs = offered[np.where(wanted[:, None] == self._actions[offered], gaps, np.inf).argmin(1)]
        for missing in np.flatnonzero(self._actions[runs] != wanted):
            runs[missing] = random.choice(self._by_action[wanted[missing]])
        return track._replace(places=self._places[runs])
