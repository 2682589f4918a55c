"""A take is one recording, real or invented, as training draws from it: its labels in seconds,
and where its features are."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from foreact.core.dataset import UNLABELLED
from foreact.training.evaluation.course import Course

Seconds = NDArray[np.float64]
Actions = NDArray[np.int64]


class Take(NamedTuple):
    """Actions are numbered as the model numbers them."""

    edges: Seconds
    """[N + 1]: where each run of one action begins, and where the last ends."""
    actions: Actions
    """[N + 1]: the action of each run, and then what follows: `<end>`, or `UNLABELLED`."""
    onset_times: Seconds
    onset_actions: Actions
    """What begins, in every track, `<end>` among them."""
    parallel: Seconds = np.empty((0, 2))
    """[M, 2]: where each segment of the other tracks begins and ends."""
    parallel_actions: Actions = np.empty(0, np.int64)
    places: Seconds = np.empty((0, 2))
    """[N, 2]: where the features of each run begin and end, in rows of the corpus."""
    cuts: tuple[float, float] = (0, math.inf)
    """The time within which it may be cut."""

    @property
    def duration(self) -> float:
        return float(self.edges[-1])

    @property
    def course(self) -> Course:
        return Course(*self[:4])

    @property
    def labelled_seconds(self) -> float:
        """Of the time within which it may be cut."""
        return float(np.diff(self.edges.clip(*self.cuts))[self.actions[:-1] != UNLABELLED].sum())

    def retimed(self, edges: Seconds) -> "Take":
        """With each run moved to these `edges`, and all else in proportion."""
        times, parallel, cuts = (
            np.interp(times, self.edges, edges)
            for times in (self.onset_times, self.parallel, self.cuts)
        )
        return self._replace(edges=edges, onset_times=times, parallel=parallel, cuts=tuple(cuts))

    def between(self, begin: float, end: float) -> "Take":
        """As if it had been recorded only for that time."""
        end = min(end, self.duration)
        first = int(np.searchsorted(self.edges, begin, "right")) - 1
        stop = int(np.searchsorted(self.edges, end))
        whole, edges = self.edges[first : stop + 1], self.edges[first : stop + 1].clip(begin, end)
        places = self.places[first:stop]
        if len(places):
            shares = (np.stack([edges[:-1], edges[1:]], 1) - whole[:-1, None]) / np.diff(whole)[
                :, None
            ]
            places = places[:, :1] + shares * np.diff(places)
        after = self.actions[-1] if end == self.duration else UNLABELLED
        begun = (self.onset_times >= begin) & (self.onset_times <= end)
        beside = (self.parallel[:, 1] > begin) & (self.parallel[:, 0] < end)
        return Take(
            edges - begin,
            np.append(self.actions[first:stop], after),
            self.onset_times[begun] - begin,
            self.onset_actions[begun],
            self.parallel[beside].clip(begin, end) - begin,
            self.parallel_actions[beside],
            places,
            (max(self.cuts[0] - begin, 0), self.cuts[1] - begin),
        )

    def cut_within(self, first: float, last: float) -> "Take":
        """To be cut only between these shares of its length."""
        return self._replace(cuts=(first * self.duration, last * self.duration))

    def in_blocks(self, block: float, before: float, after: float) -> Iterator["Take"]:
        """Parts that share out its labelled time, each with so long `before` and `after` it."""
        count = math.ceil(self.duration / block / 1.5)
        for begin in np.arange(count) * (size := self.duration / count):
            edges = self.edges.clip(begin, begin + size).clip(*self.cuts)
            labelled = np.flatnonzero((self.actions[:-1] != UNLABELLED) & (np.diff(edges) > 0))
            if len(labelled):
                first, stop = edges[labelled[0]], edges[labelled[-1] + 1]
                part = self._replace(cuts=(first, stop))
                yield part if count == 1 else part.between(max(first - before, 0), stop + after)


def joined(takes: Sequence[Take], pause: float) -> tuple[Take, Seconds]:
    """One after another, and the time at which each begins. What follows a take lasts `pause`."""
    starts = np.cumsum([0, *(take.duration + pause for take in takes)])
    edges, actions, times, onsets, parallel, beside, places, _ = zip(*takes, strict=True)

    def later(times: Sequence[Seconds]) -> Seconds:
        return np.concatenate([each + start for each, start in zip(times, starts, strict=False)])

    nowhere = np.zeros((1, 2))
    whole = Take(
        np.append(later(edges), starts[-1]),
        np.append(np.concatenate(actions), UNLABELLED),
        later(times),
        np.concatenate(onsets),
        later(parallel),
        np.concatenate(beside),
        np.concatenate([part for each in places for part in (each, nowhere)]),
    )
    return whole, starts[:-1]
