"""What the `online` networks of format 1 share: a summary of the whole context, and a head that
starts from "nothing changes" and learns when it does."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from foreact.core.info import Signature
from foreact.core.manifest import Ring
from foreact.model.inputs import RowsLinear
from foreact.model.losses import log
from foreact.model.network import Answer, State, Terms

FADES = (2, 8, 32, 128, math.inf)
"""The steps over which each view of the past fades."""
RUNS = 3
"""Views by action: the current run, the one before it, and so on."""
VIEWS = len(FADES) + RUNS
TRAITS = 32
KNOTS = 12
FACETS = 24
DROPOUT = 0.1


class Gist(NamedTuple):
    """A stream's past, whatever the horizon."""

    vector: Tensor
    """[B, hidden]"""
    facets: Tensor
    """[B, 1, FACETS, C]: what the past says of each action."""
    current: Tensor
    """[B, A]"""


class Outlook(nn.Module):
    fades: Tensor
    knots: Tensor
    runs: Tensor

    def __init__(self, signature: Signature, observable: int, hidden: int) -> None:
        super().__init__()
        context, actions = signature.context_steps, len(signature.actions)
        self.step, self.longest = signature.step, max(signature.context, signature.max_horizon)
        self.unobservable = actions - observable
        self.features = signature.input == "features"
        self.rings: tuple[Ring, ...] = (
            Ring(name="history", width=observable, advance_rows=1, answer_rows=context),
            Ring(name="changes", width=1, answer_rows=context - 1),
        )
        ages = torch.arange(context - 1, -1, -1)
        fades = torch.stack([torch.exp(-ages / fade) for fade in FADES])
        fades[fades < 1e-12] = 0  # Denormal numbers are slow.
        self.register_buffer("fades", fades, persistent=False)
        self.register_buffer("knots", torch.linspace(0, 1, KNOTS), persistent=False)
        self.register_buffer("runs", torch.arange(float(RUNS))[:, None], persistent=False)

        rows = 2 * VIEWS + 1
        self.from_table = RowsLinear(rows, observable, hidden)
        self.from_totals = nn.Linear(VIEWS * KNOTS, hidden)
        if self.features:
            self.rings += (Ring(name="traits", width=TRAITS, answer_rows=context),)
            self.to_traits = nn.Sequential(nn.Linear(signature.feature_dim, TRAITS), nn.Tanh())
            self.from_traits = nn.Linear(len(FADES) * TRAITS, hidden)
            self.to_current = nn.Linear(hidden, observable)
            self.trust = nn.Linear(hidden, rows)
        self.dropout = nn.Dropout(DROPOUT)
        self.deepen = nn.Linear(hidden, hidden)
        self.time_scale = nn.Linear(KNOTS, hidden)
        self.time_shift = nn.Linear(KNOTS, hidden)
        self.blend = nn.Linear(hidden, hidden)
        self.to_at, self.to_begins, self.to_start = (nn.Linear(hidden, actions) for _ in range(3))
        # How each action's own past bears on its future: one rule, learned from all actions.
        self.own_past = nn.Linear(rows, FACETS)
        self.own_setting = nn.Linear(hidden, FACETS)
        self.own_nature = nn.Parameter(torch.zeros(actions, FACETS))
        self.own_at, self.own_begins = (nn.Linear(hidden, FACETS) for _ in range(2))
        self.to_stay = nn.Linear(hidden, 1)
        self.stay_prior = nn.Linear(KNOTS, 1)
        with torch.no_grad():
            self.stay_prior.weight.fill_(-8 / KNOTS)
            self.stay_prior.bias.fill_(3)
            self.to_begins.bias.fill_(-3)

    def advance(self, steps: Tensor, scores: Tensor, state: State) -> State:
        """The rows for normalised `steps` [B, T, D] and their class `scores` [B, T, A]."""
        scores = scores.detach()
        # Sharpened, so that a wavering score is no change of action; but continuous, unlike an
        # argmax, so that rounding cannot tip it.
        sharp = torch.cat([state["history"], scores], 1).square().square()
        sharp = sharp / sharp.sum(-1, keepdim=True).clamp(min=1e-20)
        changes = (sharp[:, 1:] - sharp[:, :-1]).abs().sum(-1, keepdim=True) / 2
        rows = {"history": scores, "changes": changes}
        return rows | {"traits": self.to_traits(steps)} if self.features else rows

    def condition(self, times: Tensor) -> Terms:
        code = self._code(times / self.step)
        return 1 + self.time_scale(code), self.time_shift(code), self.stay_prior(code)

    def summarise(self, state: State) -> Gist:
        history = state["history"]
        changes_since = F.pad(state["changes"].mT.flip(-1).cumsum(-1).flip(-1), (0, 1))
        by_run = F.relu(1 - (changes_since - self.runs).abs())
        spent = torch.cat([self.fades.expand(history.shape[0], -1, -1), by_run], 1) @ history
        totals = spent.sum(-1)
        table = torch.cat([spent.log1p() / 3, (spent / 2).tanh(), history[:, -1:]], 1)

        vector = self.from_table(self.dropout(table.flatten(1)))
        vector = vector + self.from_totals(self._code(totals).flatten(1))
        if self.features:
            means = self.fades @ state["traits"] / totals[:, : len(FADES), None].clamp(min=1)
            vector = vector + self.from_traits(self.dropout(means.flatten(1)))
        vector = F.relu(vector)
        vector = vector + F.relu(self.deepen(self.dropout(vector)))
        current = history[:, -1]
        if self.features:
            own = (self.trust(vector)[:, None] @ table)[:, 0]
            current = (self.to_current(vector) + own + (current + 0.05).log()).softmax(-1)
        past = self.own_past(F.pad(table, (0, self.unobservable)).mT * 2)
        facets = F.relu(past + self.own_nature + self.own_setting(vector)[:, None])
        return Gist(vector, facets.mT[:, None], current)

    def answer(self, gist: Gist, terms: Terms, evidence: Tensor) -> Answer:
        """Join the past with a family's own `evidence` [B, H, K, hidden] about each time."""
        scale, shift, stay_prior = terms
        hidden = F.relu(self.dropout(gist.vector)[:, None, None] * scale + shift + evidence)
        hidden = hidden + F.relu(self.blend(hidden))
        moved = (self.to_at(hidden) + self.own_at(hidden) @ gist.facets).softmax(-1)
        # In half precision it would round to 1, and a change of action would teach nothing.
        stay = (self.to_stay(hidden).float() + stay_prior).sigmoid()
        current = F.pad(gist.current, (0, self.unobservable))[:, None, None]
        return Answer(
            current=gist.current,
            at=log(stay * current + (1 - stay) * moved),
            begins=self.to_begins(hidden) + self.own_begins(hidden) @ gist.facets,
            start=self.to_start(hidden).sigmoid(),
        )

    def _code(self, steps: Tensor) -> Tensor:
        """Durations on a log scale, as [..., KNOTS] ramps that switch on one after another."""
        position = steps.log1p() / math.log1p(self.longest / self.step)
        return ((position[..., None] - self.knots) * KNOTS).sigmoid()
