"""What people do next, and for how long: a small model of recordings, one run at a time.

It has far less to learn than a network that forecasts every horizon at once, so a few recordings
teach it well. Played forward, it invents as many more as the network needs.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from foreact.core.dataset import UNLABELLED
from foreact.training.optimiser import make_optimiser
from foreact.training.takes import Take

VIEWS, PACES = 6, 5
HIDDEN, FACETS, TIMING = 64, 16, 16
DROPOUT = 0.5
LEARNING_RATE, WEIGHT_DECAY = 0.01, 0.7
BATCH = 256
MAX_RUNS = 2000
"""Of one recording."""


class History(NamedTuple):
    """What N recordings have shown so far. A lag is the logarithm of a run's length over the usual
    length of its action."""

    current: Tensor
    """[N, C], one-hot."""
    previous: Tensor
    recent: Tensor
    seconds: Tensor
    lags: Tensor
    """[N, C]: of each action's latest run."""
    lag_sum: Tensor
    """[N]: over all runs, weighted."""
    weight_sum: Tensor
    recent_lag: Tensor


class Habits(nn.Module):
    def __init__(self, usual: Tensor) -> None:
        """`usual` [C] is the mean logarithm of each action's length in seconds."""
        super().__init__()
        self.usual, actions = usual, len(usual)
        self.dropout = nn.Dropout(DROPOUT)
        self.direct = nn.Linear((VIEWS - 1) * actions + PACES, actions)
        self.successors = nn.Parameter(torch.zeros(actions, actions))
        self.to_hidden = nn.Linear((VIEWS - 1) * actions + PACES, HIDDEN)
        self.to_next = nn.Linear(HIDDEN, actions)
        self.own_past = nn.Linear(VIEWS, FACETS)
        self.own_nature = nn.Parameter(torch.zeros(actions, FACETS))
        self.own_setting, self.own_next = (nn.Linear(HIDDEN, FACETS) for _ in range(2))
        self.timing_nature = nn.Parameter(0.3 * torch.randn(actions, TIMING))
        self.to_timing = nn.Linear(VIEWS + PACES, TIMING)
        self.to_lag = nn.Linear(VIEWS + PACES, 1)
        self.to_mixture = nn.Linear(TIMING, 6)
        with torch.no_grad():
            for layer in (self.direct, self.to_lag, self.to_mixture):
                layer.weight.zero_()
            self.to_mixture.bias.copy_(torch.tensor([1, -1, 0, 0, -1, -0.3]))

    def beginning(self, recordings: int) -> History:
        row, number = torch.zeros(recordings, len(self.usual)), torch.zeros(recordings)
        return History(row, row, row, row, row, number, number, number)

    def after(self, past: History, actions: Tensor, seconds: Tensor) -> History:
        now = F.one_hot(actions, len(self.usual)).float()
        lag = seconds.log() - self.usual[actions]
        # A long action says more of a person's pace than a short one.
        weight, mild = ((self.usual[actions] - self.usual.mean()) / 2).exp(), lag.clamp(-1, 1)
        return History(
            current=now,
            previous=past.current,
            recent=0.7 * (past.recent + now),
            seconds=past.seconds + now * seconds[:, None],
            lags=torch.lerp(past.lags, lag.clamp(-2, 2)[:, None], now),
            lag_sum=past.lag_sum + weight * mild,
            weight_sum=past.weight_sum + weight,
            recent_lag=past.recent_lag + 0.3 * (mild - past.recent_lag),
        )

    def forward(
        self, past: History, actions: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The logits [N, C] of the next action; that action, drawn from them unless it is given;
        and its log-length as two normals [N, 3, 2]: their log-weights, means and deviations."""
        done, amounts = past.seconds.sign(), past.seconds / self.usual.exp()
        table = torch.stack([*past[:3], done, amounts.log1p(), past.lags / 2], -1)
        paces = torch.stack(
            [
                3 * past.lag_sum / (past.weight_sum + 2),
                2 * past.recent_lag,
                (past.lags * past.current).sum(1),
                amounts.sum(1).log1p() / 2 - 0.5,
                done.sum(1).log1p() - 1,
            ],
            1,
        )
        whole = self.dropout(torch.cat([table[..., :-1].flatten(1), paces], 1))
        hidden = self.dropout(F.relu(self.to_hidden(whole)))
        facets = F.relu(
            self.own_past(2 * table) + self.own_nature + self.own_setting(hidden)[:, None]
        )
        logits = self.direct(whole) + self.to_next(hidden) + 2 * past.current @ self.successors
        logits = logits + (facets @ self.own_next(hidden)[..., None])[..., 0]
        if actions is None:
            actions = logits.softmax(1).multinomial(1)[:, 0]

        own = torch.cat([table[torch.arange(len(table)), actions], paces], 1)
        timing = self.dropout(F.relu(self.timing_nature[actions] + self.to_timing(own)))
        weights, means, deviations = self.to_mixture(timing).view(-1, 3, 2).unbind(1)
        means = means + self.usual[actions, None] + self.to_lag(own)
        mixture = weights.log_softmax(1), means, deviations.exp() + 0.02
        return logits, actions, torch.stack(mixture, 1)

    def draw(self, past: History) -> tuple[Tensor, Tensor]:
        """The next action [N] of each recording, and its seconds."""
        _, actions, mixture = self(past)
        picks = mixture[:, 0].exp().multinomial(1)[:, 0]
        _, means, deviations = mixture[torch.arange(len(picks)), :, picks].unbind(1)
        return actions, (means + deviations * torch.randn_like(means).clamp(-3, 3)).exp()


class Runs(NamedTuple):
    """N runs of real recordings."""

    actions: Tensor
    seconds: Tensor
    timed: Tensor
    """False for the last of a recording: `<end>`, or `UNLABELLED`."""


def runs_of(take: Take) -> Runs:
    """From the first label to the first gap after it, beyond which the past is not known. An action
    that begins again straight after itself makes a new run."""
    under_way = take.actions[np.searchsorted(take.edges[1:], take.onset_times, "right")]
    edges = np.union1d(take.edges, take.onset_times[under_way == take.onset_actions])
    actions = take.actions[np.searchsorted(take.edges[1:], edges, "right")]
    first = int(actions[0] == UNLABELLED)
    actions = actions[first:][:MAX_RUNS]
    count = np.append(actions[:-1], UNLABELLED).argmin()
    seconds = np.append(np.diff(edges)[first:][:count], 1).astype(np.float32)
    return Runs(
        *map(torch.from_numpy, (actions[: count + 1], seconds, np.arange(count + 1) < count))
    )


def learn_habits(by_take: Sequence[Runs], actions: int, max_steps: int) -> Habits:
    """If labels ever stop short of `<end>`, one more action stands for that."""
    actions += any(runs.actions[-1] == UNLABELLED for runs in by_take)
    by_take = [runs._replace(actions=runs.actions % actions) for runs in by_take]
    by_take.sort(key=lambda runs: -len(runs.actions))
    runs = Runs(*map(torch.cat, zip(*by_take, strict=True)))
    logs, counted = runs.seconds[runs.timed].log(), runs.actions[runs.timed]
    counts = counted.bincount(minlength=actions)
    usual = counted.bincount(logs, actions) / counts
    habits = Habits(torch.where(counts > 0, usual, logs.mean()))
    pasts, runs = _replay(habits, by_take)
    with torch.no_grad():
        habits.direct.bias.copy_((runs.actions.bincount(minlength=actions) + 1e-4).log())

    optimizer = make_optimiser(habits, "adamw", LEARNING_RATE, WEIGHT_DECAY)
    steps = min(int(np.clip(5 * math.sqrt(len(runs.actions)), 200, 1000)), max_steps)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, steps)
    for picks in torch.randint(len(runs.actions), (steps, BATCH)):
        optimizer.zero_grad()
        past, wanted = History(*(f[picks] for f in pasts)), Runs(*(f[picks] for f in runs))
        _loss(habits, past, wanted).backward()
        optimizer.step()
        schedule.step()
    return habits.eval().requires_grad_(False)


def _loss(habits: Habits, past: History, runs: Runs) -> Tensor:
    logits, _, mixture = habits(past, runs.actions)
    weights, means, deviations = mixture.unbind(1)
    off = (runs.seconds.log()[:, None] - means) / deviations
    how_long = -(weights - off.square() / 2 - deviations.log()).logsumexp(1)
    which = F.cross_entropy(logits, runs.actions, reduction="none")
    return torch.mean(which + how_long * runs.timed)


def _replay(habits: Habits, by_take: Sequence[Runs]) -> tuple[History, Runs]:
    """Every run beside its past. The longest take must come first."""
    packed = [nn.utils.rnn.pack_sequence(list(field)) for field in zip(*by_take, strict=True)]
    runs, sizes = Runs(*(field.data for field in packed)), packed[0].batch_sizes.tolist()
    past, pasts = habits.beginning(len(by_take)), []
    for actions, seconds in zip(runs.actions.split(sizes), runs.seconds.split(sizes), strict=True):
        pasts.append(History(*(field[: len(actions)] for field in past)))
        past = habits.after(pasts[-1], actions, seconds)
    return History(*map(torch.cat, zip(*pasts, strict=True))), runs
