"""Batches of moments. Many takes are played at once, and their cuts are shuffled into batches."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor

from foreact.core.dataset import UNLABELLED
from foreact.core.errors import DataError
from foreact.model.network import Excerpts, Future, Network, State
from foreact.model.online.network import OnlineNetwork
from foreact.training.augment import corrupt, shift, stretched, unevenness
from foreact.training.config import TrainConfig
from foreact.training.corpus import Corpus
from foreact.training.playing import states_before
from foreact.training.streams import Streams, stream
from foreact.training.takes import Seconds, Take
from foreact.training.targets import NEVER, as_told, future_after

EXCERPT_SECONDS = 48
PLAYED_NUMBERS = 1 << 24
"""In the steps and states that are held at a time."""
PASS_NUMBERS = 1 << 25
MAX_HOP = {"labels": 16, "features": 6}
"""Every step between two cuts must be played, and that costs more for features."""
MIN_BLOCK_STEPS = 256
MAX_INSTANCES = 1024
MAX_DRAWS = 50
JOINED_LATE = 0.2


class Batch(NamedTuple):
    """B moments."""

    before: State | None
    """What `advance` reads before the steps; None for a stream's beginning."""
    steps: Tensor
    """[B, T, D]: the steps up to each cut, padded at the end."""
    lengths: Tensor
    labels: Tensor
    """[B, T]"""
    flags: Tensor
    """[B, T, P]"""
    times: Tensor
    """[B, H, K]: seconds after the cut. The last of each K is the horizon."""
    future: Future


class Sampler:
    """Draws labelled moments uniformly, from real takes and, as the settings say, invented ones."""

    def __init__(
        self,
        corpus: Corpus,
        takes: Sequence[Take],
        config: TrainConfig,
        invented: Sequence[Take] = (),
    ) -> None:
        self.corpus, self.takes, self.config = corpus, takes, config
        self.signature = signature = corpus.signature
        self._shift = None
        if config.shift and signature.input == "features":
            sample = torch.from_numpy(corpus.sample(takes))
            # In few dimensions, a shift cannot be told from the signal.
            size = config.shift * min(signature.feature_dim / 32, 1)
            # By medians, a feature that mostly rests at one exact value is left as it is.
            rest = sample.median(0).values
            strays = (sample - rest).abs().median(0).values * 1.48
            self._shift = rest.numpy(), strays.numpy(), size
        # Work that keeps its pace must not be taught as if it did not.
        self._stretch = min(config.stretch, unevenness(takes) / 2)

        block = max(signature.context, signature.max_horizon, MIN_BLOCK_STEPS * signature.step)
        reach = block, signature.context, signature.max_horizon
        real, made = (
            [part for take in some for part in take.cut_within(*config.observed).in_blocks(*reach)]
            for some in (takes, invented)
        )
        if not real:
            raise DataError(f"nothing is labelled within observed = {list(config.observed)}")
        self._real, self._pool = len(real), real + made
        steps = np.array([part.labelled_seconds for part in self._pool]) / signature.step
        self.labelled_steps = math.ceil(steps[: len(real)].sum())
        weights = np.full(len(steps), (1 - config.invented) / steps[: len(real)].sum())
        weights[len(real) :] = config.invented / max(steps[len(real) :].sum(), 1)
        self._chances = weights / weights.sum()
        self._mean_steps = float(self._chances @ steps)
        played = [min(part.duration, part.cuts[1]) / signature.step for part in self._pool]
        self._mean_played = float(self._chances @ played)
        self._runs = min(max(len(take.actions) for take in takes) + 1, MAX_INSTANCES)

    def moments_at_once(self, network: Network, hop: int | None = None) -> int:
        """How many can be drawn together within a bound on memory."""
        played = self._mean_played / self._mean_steps * (hop or self._hop(network))
        steps = played * self.signature.step_dim
        state = sum(ring.advance_rows * ring.width for ring in network.rings)
        return max(int(PLAYED_NUMBERS / (steps + state + len(self.signature.index))), 1)

    def moments_a_pass(self, network: Network) -> int:
        """The same for how many can go through the network together."""
        cost, config = network.footprint, self.config
        steps = 1 if isinstance(network, OnlineNetwork) else network.reach
        asked = config.horizons * (cost.horizon + config.times * cost.time)
        return max(PASS_NUMBERS // (steps * cost.step + cost.stream + asked), 1)

    def batches(
        self,
        network: Network,
        random: Generator,
        count: int,
        size: int,
        horizons: Seconds | None = None,
    ) -> Iterator[Batch]:
        """So many batches of `size`. They depend only on `random` and the network's weights now.

        A family that is asked about one time after another gets random `horizons`, unless given.
        """
        hop = self._hop(network)
        streams, cuts, phases = self._draw_cuts(random, count * size, hop)
        before = None
        if isinstance(network, OnlineNetwork):
            before = states_before(network, streams, cuts, phases, hop)
        order = np.resize(random.permutation(len(cuts)), (count, size))
        times = self._times(network, random, len(cuts), horizons)
        yield from self._cut(network, streams, cuts, times, before, order)

    def every_step(self, network: OnlineNetwork, takes: Sequence[Take]) -> Iterator[Batch]:
        """A moment after each whole step of unchanged `takes`, in order."""
        steps = np.cumsum([take.duration / self.signature.step for take in takes])
        groups = steps // self.moments_at_once(network, hop=1)
        size = min(self.moments_a_pass(network), 256)
        for group in np.unique(groups):
            some = [take for take, own in zip(takes, groups == group, strict=True) if own]
            streams = stream(self.corpus, some, np.ones(len(some)))
            cuts = np.arange(len(streams.now))
            before = states_before(network, streams, cuts, np.zeros(len(some), np.int64), 1)
            times = np.zeros((len(cuts), 1, 1))
            yield from self._cut(
                network, streams, cuts, times, before, np.split(cuts, cuts[size::size])
            )

    def excerpts(self, random: Generator, wanted: int) -> Excerpts:
        """True segments or, as an ablation, sliding windows; each with the actions that follow."""
        streams = self._draw(random, math.ceil(wanted / 4))
        course, step = streams.whole.course, self.signature.step
        runs = course.run_at(streams.now)
        ends = np.flatnonzero(np.diff(runs, append=-1) * streams.open)
        if self.config.first_stage_reads == "windows" or not len(ends):
            ends = random.integers(len(runs), size=wanted)
            lengths = np.full(wanted, self.config.network["window"])
        else:
            ends = random.choice(ends, wanted)
            lengths = ends + 1 - np.searchsorted(np.maximum.accumulate(runs), runs[ends])
        places, real = _windows(streams, ends, lengths.clip(1, math.ceil(EXCERPT_SECONDS / step)))
        waits = course.waits(streams.now[ends, None], np.arange(len(self.signature.actions)))
        later = waits <= self.signature.max_horizon
        return Excerpts(*map(torch.from_numpy, (streams.steps[places], real, later.astype("f4"))))

    def _hop(self, network: Network) -> int:
        """The steps between two cuts of one take."""
        hop = math.ceil(self._mean_steps / self.config.cuts)
        if isinstance(network, OnlineNetwork):
            return min(hop, MAX_HOP[self.signature.input])
        return hop

    def _draw_cuts(
        self, random: Generator, wanted: int, hop: int
    ) -> tuple[Streams, NDArray[np.int64], NDArray[np.int64]]:
        """About so many cuts, `hop` steps apart, and each stream's steps before its first."""
        for _ in range(MAX_DRAWS):
            streams = self._draw(random, math.ceil(wanted * hop / self._mean_steps))
            phases = random.choice(random.permutation(hop)[:8], len(streams.lengths))
            numbers = np.arange(len(streams.now)) - (streams.firsts + phases).repeat(
                streams.lengths
            )
            if len(cuts := np.flatnonzero((numbers % hop == 0) & streams.open)):
                return streams, cuts, phases
        raise DataError("the labelled parts are too short to hold a step; choose a smaller --step")

    def _draw(self, random: Generator, count: int) -> Streams:
        takes = []
        for index in random.choice(len(self._pool), count, p=self._chances):
            take = self._pool[index]
            if index < self._real and self._stretch:
                take = stretched(take, self._stretch, random)
            # Work with no beginning can be joined at any time.
            if self.signature.continuous and random.random() < JOINED_LATE:
                take = take.between(
                    random.uniform(0, 0.9) * min(take.duration, take.cuts[1]), NEVER
                )
            takes.append(take)
        streams = stream(self.corpus, takes, 1 - random.random(count) * 0.999)
        if self.config.noise:
            corrupt(streams, self.config.noise, random)
        if self._shift is not None:
            shift(streams, *self._shift, random)
        return streams

    def _cut(
        self,
        network: Network,
        streams: Streams,
        cuts: NDArray[np.int64],
        times: Seconds,
        before: State | None,
        order: Sequence[NDArray[np.int64]] | NDArray[np.int64],
    ) -> Iterator[Batch]:
        """The batches that `order` picks from the moments after the steps at `cuts`."""
        signature, online = self.signature, before is not None
        course = streams.whole.course
        if online:
            # In a coherent forecast, whatever comes to be under way begins: a filled gap too.
            labelled = course.actions != UNLABELLED
            course = course._replace(
                onset_times=np.append(course.onset_times, course.edges[labelled]),
                onset_actions=np.append(course.onset_actions, course.actions[labelled]),
            )
        future = future_after(
            course, streams.now[cuts], times, events=len(signature.index),
            runs=2 if online else self._runs,
        )  # fmt: skip
        if online and self.config.noise and signature.input == "labels":
            told = streams.steps[cuts, : network.observable].argmax(1)
            future = as_told(future, torch.from_numpy(told), signature.step / 2)
        places, real = _windows(streams, cuts, 1 if online else network.reach)
        for picks in order:
            own, chosen = places[picks], torch.from_numpy(picks)
            yield Batch(
                before=before and {name: rows[chosen] for name, rows in before.items()},
                steps=torch.from_numpy(streams.steps[own]),
                lengths=torch.from_numpy(real[picks].sum(1)),
                labels=torch.from_numpy(np.where(real[picks], streams.labels[own], UNLABELLED)),
                flags=torch.from_numpy(streams.flags[own]),
                times=torch.from_numpy(times[picks]).float(),
                future=Future(*(field[chosen] for field in future)),
            )

    def _times(
        self, network: Network, random: Generator, count: int, horizons: Seconds | None
    ) -> Seconds:
        """Every doubling of the horizon gets the same attention."""
        config, longest = self.config, self.signature.max_horizon
        if horizons is not None:
            return np.broadcast_to(horizons[:, None], (count, len(horizons), 1))
        if isinstance(network, OnlineNetwork):
            return np.broadcast_to(network.knots.cpu().numpy(), (count, 1, len(network.knots)))
        shortest = min(self.signature.step, longest) / 2
        shape = (count, config.horizons, config.times)
        # The offset moves some of it from the shortest, at which little ever changes.
        offset = 12 * shortest
        logs = random.uniform(math.log(shortest / 2 + offset), math.log(longest + offset), shape)
        horizon = np.exp(logs[..., :1]) - offset
        shares = random.random(shape) ** 1.5
        shares[..., -1] = 1
        return np.maximum(horizon * shares, 1e-3 * shortest)


def _windows(
    streams: Streams, ends: NDArray[np.int64], lengths: NDArray[np.int64] | int
) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """The places [B, T] of up to `lengths` steps that end with each of `ends`, and which of them
    are real. None reaches back into another stream."""
    firsts = streams.firsts
    begins = np.maximum(ends + 1 - lengths, firsts[np.searchsorted(firsts, ends, "right") - 1])
    places = begins[:, None] + np.arange((ends + 1 - begins).max())
    return np.minimum(places, ends[:, None]), places <= ends[:, None]
