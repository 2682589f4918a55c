"""Random changes that make a few recordings stand for many."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from foreact.core.rows import Floats
from foreact.training.corpus import Track

SPELL_STEPS = (2, 30)
"""A recogniser's mistakes come in spells; the mean length of one stream's lies between these."""


def unevenness(tracks: Sequence[Track]) -> float:
    """How much one action's duration varies: the spread of its logarithm, robust to odd runs."""
    actions = np.concatenate([track.actions[:-1] for track in tracks])
    logs = np.log(np.concatenate([np.diff(track.edges) for track in tracks]))
    gaps = [logs[actions == each] - np.median(logs[actions == each]) for each in np.unique(actions)]
    return 1.48 * float(np.median(np.abs(np.concatenate(gaps))))


def stretched(track: Track, spread: float, random: Generator) -> Track:
    """The same actions at another pace, and each for a little more or less time."""
    lengths = np.diff(track.edges)
    logs = random.normal(0, spread / 2) + random.normal(0, spread, len(lengths))
    edges = np.append(0, np.cumsum(lengths * np.exp(logs - 0.625 * spread**2)))
    return track._replace(edges=edges, onset_times=np.interp(track.onset_times, track.edges, edges))


def corrupted(steps: Floats, other: Floats, share: float, random: Generator) -> Floats:
    """`steps` [T, D] with spells of `other` mixed in, for `share` of the time on average.

    A recogniser or a feature extractor is far more often right on the recordings it was trained on
    than on new ones, so a model must not trust its input as far as its training data suggests.
    """
    count = len(steps)
    length = np.exp(random.uniform(*np.log(SPELL_STEPS)))
    spell = np.cumsum(random.random(count) < 1 / length)
    spells = spell[-1] + 1
    wrong = random.random(spells) < share * random.uniform(0, 2)
    weights = (wrong * random.uniform(0.4, 1.3, spells)).clip(max=1).astype(np.float32)[spell, None]
    sources = (np.arange(count) + random.integers(len(other), size=spells)[spell]) % len(other)
    mixed: Floats = steps + weights * (other[sources] - steps)
    return mixed


def shifted(steps: Floats, deviations: Floats, random: Generator) -> Floats:
    """Features as another camera, room or person would give them: all moved one way, and each step
    a little more. `deviations` [D] is how far each feature usually strays."""
    shift = random.standard_normal(steps.shape[1], np.float32)
    jitter = random.random(steps.shape, np.float32) * 3 - 1.5
    return (steps + (shift + jitter) * deviations).astype(np.float32, copy=False)
