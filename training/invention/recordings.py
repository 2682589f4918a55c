"""Recordings that could have been made, from the habits that the real ones show."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from foreact.core.dataset import UNLABELLED
from foreact.core.info import Signature
from foreact.training.invention.habits import MAX_RUNS, Habits, History, learn_habits, runs_of
from foreact.training.invention.lending import Lender
from foreact.training.takes import Actions, Seconds, Take

INVENTED_RUNS = 100_000
MAX_NUMBERS = 1 << 23
"""Runs times actions. More data than this needs no help, and would take too much memory."""
MAX_ACTIONS = 512
PLAYED_NUMBERS = 1 << 20
"""Invented takes times actions."""


def invent(
    takes: Sequence[Take], signature: Signature, *, count: int, max_steps: int, seed: int
) -> list[Take]:
    """Up to `count` takes like `takes`, the same for the same seed. The habits are fitted in at
    most `max_steps`."""
    actions, by_take = len(signature.actions), [runs_of(take) for take in takes]
    runs = sum(len(each.actions) for each in by_take)
    labelled = sum((take.actions[:-1][:MAX_RUNS] != UNLABELLED).sum() for take in takes)
    # Labels that are full of gaps do not show how a recording goes on.
    if runs - len(takes) < labelled / 2 or actions > MAX_ACTIONS or runs * actions > MAX_NUMBERS:
        return []
    enough = math.ceil(INVENTED_RUNS / max(runs / len(takes), 10))
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        played = _play(
            learn_habits(by_take, actions, max_steps),
            min(count, enough, PLAYED_NUMBERS // actions),
            observable=actions - (not signature.continuous),
            longest=max(take.duration for take in takes),
        )

    random, rates, invented = np.random.default_rng(seed), _onset_rates(takes, actions), []
    for order, seconds in played:
        if not signature.continuous and order[-1] == actions - 1:
            seconds = seconds[:-1]
        else:
            order, seconds = np.append(order[order < actions], UNLABELLED), seconds[order < actions]
        chances = rates[order, _returns(order)]
        if len(seconds) and not np.isnan(chances).any():
            edges, begins = np.append(0, seconds.cumsum()), random.random(len(order)) < chances
            new = np.append(np.diff(order[:-1], prepend=UNLABELLED) != 0, True)
            invented.append(Take(edges[new], order[new], edges[begins], order[begins]))
    if signature.input == "labels" and not signature.parallel:
        return invented
    lender = Lender(takes)
    return [lender.dress(take, random) for take in invented]


def _play(
    habits: Habits, count: int, *, observable: int, longest: float
) -> list[tuple[Actions, Seconds]]:
    """Each goes on until it draws what cannot be observed, or is as long as the longest."""
    past, going = habits.beginning(count), torch.arange(count)
    drawn: list[tuple[torch.Tensor, ...]] = []
    while len(going) and len(drawn) < MAX_RUNS:
        actions, seconds = habits.draw(past)
        drawn.append((going, actions, seconds.double()))
        past = habits.after(past, actions, seconds)
        on = (actions < observable) & (past.seconds.sum(1).double() < longest)
        past, going = History(*(field[on] for field in past)), going[on]
    owners, all_actions, all_seconds = (torch.cat(f).numpy() for f in zip(*drawn, strict=True))
    by_owner = np.split(owners.argsort(kind="stable"), np.bincount(owners).cumsum()[:-1])
    return [(all_actions[own], all_seconds[own]) for own in by_owner]


def _onset_rates(takes: Sequence[Take], actions: int) -> Seconds:
    """[C + 1, 2]: how often a run is an onset, by its action and by whether it `_returns`. A filled
    gap is none, nor is a segment that goes on after one inside it. NaN for an action never seen."""
    runs, onsets = np.zeros((2, actions + 1, 2))
    runs[UNLABELLED] = 1
    for take in takes:
        kinds = take.actions, _returns(take.actions)
        np.add.at(runs, kinds, 1)
        np.add.at(
            onsets, kinds, np.isin(take.edges, take.onset_times[take.onset_actions < actions])
        )
    with np.errstate(invalid="ignore"):
        return np.where(runs > 0, onsets / runs, (onsets.sum(1) / runs.sum(1))[:, None])


def _returns(actions: Actions) -> Actions:
    """1 for each run whose action is that of the run before last."""
    return np.pad(actions[2:] == actions[:-2], (2, 0))[: len(actions)].astype(np.int64)
