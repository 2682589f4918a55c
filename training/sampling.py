"""Batches: recordings, cuts in them, and horizons after the cuts."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor

from foreact.core.dataset import UNLABELLED
from foreact.core.rows import Floats, one_hot
from foreact.model.network import Excerpts, Targets
from foreact.training.augment import corrupted, shifted, stretched, unevenness
from foreact.training.config import TrainConfig
from foreact.training.corpus import Actions, Corpus, Seconds, Track
from foreact.training.invention import invent
from foreact.training.targets import NEVER, next_onsets, targets_after

EXCERPT_SECONDS = 48
PASS_NUMBERS = 1 << 26
MAX_INSTANCES = 1024


class Batch(NamedTuple):
    steps: Tensor
    """[R, T, D]: R pieces of recordings, longest first, padded at the end."""
    lengths: list[int]
    labels: Tensor
    """[R, T]"""
    streams: Tensor
    """[B]: the piece that each cut is in."""
    cuts: Tensor
    """[B]: how many of its steps come before the cut."""
    times: Tensor
    """[B, H, K]: seconds after the cut. The last of each K is the horizon."""
    targets: Targets


class Sampler:
    """Draws labelled moments uniformly. A batch depends only on the generator that it is given."""

    def __init__(self, corpus: Corpus, tracks: Sequence[Track], config: TrainConfig) -> None:
        self.corpus, self.tracks, self.config = corpus, tracks, config
        self.signature = corpus.signature
        self.noise = config.noise_for(self.signature)
        self._shift = None
        if config.shift and self.signature.input == "features":
            # In few dimensions, a shift cannot be told from the signal.
            room = min(self.signature.feature_dim / 32, 1)
            self._shift = corpus.statistics()[1] * np.float32(config.shift * room)
        # Work that keeps its pace must not be taught as if it did not.
        self._stretch = min(config.stretch, unevenness(tracks) / 2)
        labelled = np.array([_labelled_seconds(track).sum() for track in tracks])
        self.labelled_steps = math.ceil(labelled.sum() / self.signature.step)
        drawn = math.ceil(config.invented * config.max_steps * config.recordings)
        invented = invent(tracks, self.signature, count=drawn, seed=config.seed) if drawn else []
        lengths = np.array([track.duration for track in invented])
        weights = np.append(
            (1 - config.invented) * labelled / labelled.sum(),
            config.invented * lengths / lengths.sum(),
        )
        self._pool, self._chances = [*tracks, *invented], weights.cumsum() / weights.sum()
        widths = 4 * self.signature.feature_dim + (config.cuts + 8) * len(self.signature.actions)
        self.at_once = max(PASS_NUMBERS // (self.signature.context_steps * widths), 1)
        """How many recordings one pass can take without running out of memory."""
        self._instances = min(max(len(track.actions) for track in tracks), MAX_INSTANCES)
        # Cuts share one pass over a piece, so they lie within this many steps of each other.
        self._spread = max(self.signature.context_steps, 2 * config.cuts) if config.cuts > 1 else 1

    def batch(self, random: Generator, recordings: int, horizons: Seconds | None = None) -> Batch:
        """Random horizons, or the given ones after every cut."""
        pieces = [self._piece(self._pick(random), random, horizons) for _ in range(recordings)]
        pieces.sort(key=lambda piece: -len(piece[0]))
        steps, labels, cuts, times, *targets = (list(field) for field in zip(*pieces, strict=True))
        if self.noise:
            others = [self._somewhere(random, len(piece)) for piece in steps]
            steps = [
                corrupted(a, b, self.noise, random) for a, b in zip(steps, others, strict=True)
            ]
        if self._shift is not None:
            steps = [shifted(piece, self._shift, random) for piece in steps]
        joined = Targets(*(torch.from_numpy(np.concatenate(field)) for field in targets))
        most = max(int((joined.actions != UNLABELLED).sum(-1).max()), 1)
        return Batch(
            steps=_padded(steps, 0),
            lengths=[len(piece) for piece in steps],
            labels=_padded(labels, UNLABELLED),
            streams=torch.arange(recordings).repeat_interleave(self.config.cuts),
            cuts=torch.from_numpy(np.concatenate(cuts)),
            times=torch.from_numpy(np.concatenate(times)).float(),
            targets=joined._replace(
                actions=joined.actions[:, :, :most], spans=joined.spans[:, :, :most]
            ),
        )

    def excerpts(self, random: Generator, wanted: int) -> Excerpts:
        """True segments or, as an ablation, sliding windows; each with the actions that follow."""
        step, pieces, later = self.signature.step, [], []
        for _ in range(wanted):
            track = self._pool[self._pick(random)]
            run = random.choice(np.flatnonzero(_labelled_seconds(track)))
            begin, end = track.edges[run : run + 2]
            if self.config.first_stage_reads == "windows":
                end = random.uniform(0, track.duration)
                begin = max(end - self.config.network["window"] * step, 0)
            count = math.ceil(min(end - begin, EXCERPT_SECONDS) / step) or 1
            pieces.append(self._steps(track, track, end - step * np.arange(count)[::-1])[0])
            later.append(
                next_onsets(track, np.array([end]), len(self.signature.actions))[0] < NEVER
            )
        real = _padded([np.ones(len(piece), bool) for piece in pieces], False)
        return Excerpts(_padded(pieces, 0), real, torch.from_numpy(np.array(later)).float())

    def _pick(self, random: Generator) -> int:
        """A place in the pool, where the real tracks come first."""
        return int(np.searchsorted(self._chances[:-1], random.random(), "right"))

    def _piece(
        self, index: int, random: Generator, horizons: Seconds | None
    ) -> tuple[NDArray[Any], ...]:
        config, signature, step = self.config, self.signature, self.signature.step
        track = source = self._pool[index]
        if index < len(self.tracks):
            track = stretched(source, self._stretch, random)
        weights = _labelled_seconds(track)
        run = random.choice(len(weights), p=weights / weights.sum())
        moment = random.uniform(*track.edges[run : run + 2])
        # Step i ends at `origin + i * step`. Work with no beginning can be joined at any time.
        origin = random.uniform(0, min(step, moment))
        if signature.continuous and random.random() < 0.2:
            origin = random.uniform(0, moment)
        # Cuts come from the block that holds `moment`, which keeps every moment equally likely.
        total = int((track.duration - origin) / step) + 1
        block = int((moment - origin) / step) // self._spread * self._spread
        cuts = random.integers(block, min(block + self._spread, total), config.cuts)
        first = max(int(cuts.min()) + 1 - signature.context_steps, 0)
        ends = origin + step * np.arange(first, cuts.max() + 1)
        steps, labels, ends = self._steps(source, track, ends)
        times = self._times(random, horizons)
        targets = targets_after(
            track, ends[cuts - first], times, actions=len(signature.actions),
            instances=self._instances,
        )  # fmt: skip
        return steps, labels, cuts + 1 - first, times, *targets

    def _times(self, random: Generator, horizons: Seconds | None) -> Seconds:
        """Every doubling of the horizon gets the same attention."""
        config, longest = self.config, self.signature.max_horizon
        if horizons is not None:
            return np.tile(horizons[:, None], (config.cuts, 1, 1))
        shortest = min(self.signature.step, longest) / 2
        shape = (config.cuts, config.horizons, config.times)
        # The offset moves some of it from the shortest, at which little ever changes.
        offset = 12 * shortest
        logs = random.uniform(math.log(shortest / 2 + offset), math.log(longest + offset), shape)
        horizon = np.exp(logs[..., :1]) - offset
        shares = random.random(shape) ** 1.5
        shares[..., -1] = 1
        return np.maximum(horizon * shares, 1e-3 * shortest)

    def _steps(self, source: Track, track: Track, ends: Seconds) -> tuple[Floats, Actions, Seconds]:
        """The steps of `source` that end nearest to `ends` on the clock of its stretched `track`,
        their labels, and when they really end: pooled features cannot be cut anywhere else."""
        step = self.signature.step
        if self.signature.input == "features":
            rows = (np.interp(ends - step / 2, track.edges, source.edges) / step).astype(np.int64)
            ends = np.interp((rows + 1) * step, source.edges, track.edges)
            return self.corpus.features(source, rows), track.action_before(ends), ends
        labels = track.action_before(ends)
        # A label model goes on seeing the last label that there was.
        seen = np.maximum.accumulate(np.where(labels != UNLABELLED, np.arange(len(labels)), 0))
        steps = one_hot(labels[seen], self.signature.feature_dim)
        return steps * (labels[seen, None] != UNLABELLED), labels, ends

    def _somewhere(self, random: Generator, count: int) -> Floats:
        """Up to `count` steps from anywhere in the corpus."""
        track = self._pool[self._pick(random)]
        length = min(count * self.signature.step, track.duration)
        ends = random.uniform(length, track.duration) - np.arange(0, length, self.signature.step)
        return self._steps(track, track, ends[::-1])[0]


def _labelled_seconds(track: Track) -> Seconds:
    seconds: Seconds = np.diff(track.edges) * (track.actions[:-1] != UNLABELLED)
    return seconds


def _padded(pieces: Sequence[NDArray[Any]], filler: float) -> Tensor:
    shape = (len(pieces), max(map(len, pieces)), *pieces[0].shape[1:])
    padded = np.full(shape, filler, pieces[0].dtype)
    for row, piece in zip(padded, pieces, strict=True):
        row[: len(piece)] = piece
    return torch.from_numpy(padded)
