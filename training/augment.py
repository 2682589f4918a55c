"""Random changes that make a few recordings stand for many."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator

from foreact.core.rows import Floats
from foreact.training.streams import Streams
from foreact.training.takes import Take

SPELL_STEPS = (2, 30)
"""A recogniser's mistakes come in spells; the mean length of one stream's lies between these."""


def unevenness(takes: Sequence[Take]) -> float:
    """How much one action's duration varies: the spread of its logarithm, robust to odd runs."""
    actions = np.concatenate([take.actions[:-1] for take in takes])
    logs = np.log(np.concatenate([np.diff(take.edges) for take in takes]))
    gaps = [logs[actions == each] - np.median(logs[actions == each]) for each in np.unique(actions)]
    return 1.48 * float(np.median(np.abs(np.concatenate(gaps))))


def stretched(take: Take, spread: float, random: Generator) -> Take:
    """The same actions at another pace, and each for a little more or less time."""
    lengths = np.diff(take.edges)
    logs = random.normal(0, spread / 2) + random.normal(0, spread, len(lengths))
    return take.retimed(np.append(0, np.cumsum(lengths * np.exp(logs - 0.625 * spread**2))))


def corrupt(streams: Streams, share: float, random: Generator) -> None:
    """Mix spells of other moments into the steps, for `share` of the time on average.

    A recogniser or a feature extractor is far more often right on the recordings it was trained on
    than on new ones, so a model must not trust its input as far as its training data suggests.
    """
    steps, count = streams.steps, len(streams.lengths)
    shortest, longest = np.log(SPELL_STEPS)
    lengths = np.exp(random.uniform(shortest, longest, count)).repeat(streams.lengths)
    shares = (share * random.uniform(0, 2, count)).repeat(streams.lengths)
    spell = np.cumsum(random.random(len(steps)) * lengths < 1)
    chances, weights, others = random.random((3, spell[-1] + 1))
    wrong = np.flatnonzero(chances[spell] < shares)
    weights = (0.4 + 0.9 * weights[spell[wrong], None]).clip(max=1).astype(np.float32)
    sources = (wrong + (others[spell[wrong]] * len(steps)).astype(np.int64)) % len(steps)
    steps[wrong] += weights * (steps[sources] - steps[wrong])


def shift(
    streams: Streams, centre: Floats, deviations: Floats, size: float, random: Generator
) -> None:
    """Make features as another camera, room or person would give them: each has another offset and
    scale in each stream, and strays a little more in each step. `size` is in `deviations` [D]."""
    offsets, logs = (
        random.standard_normal((2, len(streams.lengths), len(centre)), np.float32) * size
    )
    scales = np.exp(logs / 2)
    offsets = offsets * deviations + centre * (1 - scales)
    for steps, scale, offset in zip(
        np.split(streams.steps, streams.firsts[1:]), scales, offsets, strict=True
    ):
        steps *= scale
        steps += offset
    generator = torch.Generator().manual_seed(int(random.integers(2**62)))
    jitter = torch.empty(streams.steps.shape).uniform_(-1.5 * size, 1.5 * size, generator=generator)
    torch.from_numpy(streams.steps).addcmul_(jitter, torch.from_numpy(deviations))
