"""Takes as the steps that a model would be sent, all in one array."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from foreact.core.dataset import UNLABELLED
from foreact.core.rows import Floats
from foreact.training.corpus import Corpus
from foreact.training.takes import Actions, Seconds, Take, joined


class Streams(NamedTuple):
    """S steps in all, one stream after another."""

    whole: Take
    """Their takes, joined."""
    lengths: NDArray[np.int64]
    """The steps in each stream."""
    steps: Floats
    """[S, D]"""
    now: Seconds
    """[S]: when each step ends, in the time of `whole`."""
    labels: Actions
    """[S]: the true action then."""
    flags: Floats
    """[S, P]: the actions of the other tracks then."""
    real: NDArray[np.bool_]
    """[S]: False for a step that only stands in for missing input."""
    open: NDArray[np.bool_]
    """[S]: whether it may be cut there."""

    @property
    def firsts(self) -> NDArray[np.int64]:
        return np.append(0, self.lengths[:-1].cumsum())


def stream(corpus: Corpus, takes: Sequence[Take], phases: Seconds) -> Streams:
    """For each take, a label model's first step ends after that share of a step in `phases`."""
    signature, step = corpus.signature, corpus.signature.step
    whole, starts = joined(takes, signature.max_horizon + 4 * step)
    durations = np.array([take.duration for take in takes])
    begins, stops = np.minimum([take.cuts for take in takes], durations[:, None]).T
    origins = np.minimum(step * (phases if signature.input == "labels" else 1), stops)
    lengths = ((stops - origins) / step + 1e-6).astype(np.int64) + 1
    owners = np.repeat(np.arange(len(takes)), lengths)
    numbers = np.arange(len(owners)) - (lengths.cumsum() - lengths)[owners]
    now = (starts + origins)[owners] + numbers * step
    if signature.input == "features":
        rows, now = _pooled_near(whole, now, step, starts[owners], (starts + durations)[owners])
    labels = whole.actions[whole.course.run_at(now)]
    flags = _flags(
        whole, np.maximum.accumulate(now), len(signature.actions), len(signature.parallel)
    )
    if signature.input == "features":
        steps, real = corpus.features(rows), corpus.were_measured(rows)
    else:
        # A label model goes on seeing the last label that there was.
        fresh = (labels != UNLABELLED) | (numbers == 0)
        seen = labels[np.maximum.accumulate(np.arange(len(labels)) * fresh)]
        steps = np.zeros((len(labels), signature.feature_dim), np.float32)
        steps[np.arange(len(seen)), seen] = real = seen != UNLABELLED
        steps[:, signature.feature_dim - flags.shape[1] :] = flags
    can_cut = (now >= (starts + begins)[owners]) & (labels != UNLABELLED)
    return Streams(whole, lengths, steps, now, labels, flags, real, can_cut)


def _pooled_near(
    whole: Take, ends: Seconds, step: float, starts: Seconds, stops: Seconds
) -> tuple[NDArray[np.int64], Seconds]:
    """The rows of the corpus for steps that end about at `ends`, and when they really do: pooled
    features cannot be cut anywhere else."""
    middles = np.maximum(ends - step / 2, (starts + ends) / 2)
    runs = whole.course.run_at(np.maximum(middles, starts + 1e-5))
    begins, seconds = whole.edges[runs], np.diff(whole.edges)[runs]
    first, stop = whole.places[runs].T
    pace = np.maximum(stop - first, 1e-6) / seconds
    rows = (first + (middles - begins) * pace).astype(np.int64)
    return rows, np.minimum(begins + (rows + 1 - first) / pace, np.minimum(ends + step, stops))


def _flags(whole: Take, now: Seconds, first: int, count: int) -> Floats:
    """[S, count]: the parallel actions, numbered from `first`, that last until each of `now`."""
    changes = np.zeros((len(now) + 1, count), np.float32)
    places = np.searchsorted(now, whole.parallel + 1e-6)
    np.add.at(changes, (places, whole.parallel_actions[:, None] - first), (1, -1))
    flags: Floats = changes[:-1].cumsum(0).clip(max=1)
    return flags
