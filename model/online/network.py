"""What the `online` presets share. A family adds how it looks ahead from the gist of the past."""

import math
from abc import abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from foreact.core.info import Signature
from foreact.core.manifest import Footprint
from foreact.model.inputs import Compressor, Normaliser, RowsLinear
from foreact.model.losses import at_loss
from foreact.model.network import Future, Network, NetworkConfig, State, Terms
from foreact.model.online.encoder import TRAITS, Encoder
from foreact.model.online.forecast import KNOTS, Chances, Prospect, forecast_loss, join, make_knots
from foreact.model.online.summary import VIEWS, Summary

FACETS = 16
RAMPS = 16
DROPOUT = 0.1
FEW_ACTIONS = 64


class Gist(NamedTuple):
    """A stream's past, whatever is asked."""

    vector: Tensor
    """[B, hidden]"""
    facets: Tensor
    """[B, FACETS, C + P]: what the past says of each action."""
    knots: int
    """How many of the first knots are asked for."""


class OnlineNetwork(Network):
    knots: Tensor
    ramps: Tensor

    def __init__(self, signature: Signature, config: NetworkConfig) -> None:
        super().__init__(signature, config)
        hidden, context = config.outlook, signature.context_steps
        self.events = len(signature.all_actions)
        self.recognised = width = self.observable + len(signature.parallel)
        self.remembers = config.remembers
        self.flags = bool(config.flags) and signature.input == "features"
        self.normaliser: nn.Module = Normaliser(signature)
        self.encoder = None
        self.rings = ()
        if signature.input == "features":
            self.normaliser = Compressor(signature.step_dim)
            self.encoder = Encoder(signature, self.observable, 2 * DROPOUT)
            self.from_traits = nn.Linear(TRAITS, hidden)
            self.to_current = nn.Linear(hidden, self.observable)
            self.trust = nn.Linear(hidden, VIEWS)
            self.rings, context = self.encoder.rings, context - self.encoder.reach
        width += signature.feature_dim * self.flags
        self.summary = Summary(width, self.observable, context)
        self.rings += self.summary.rings
        self.footprint = Footprint(
            step=signature.step_dim + 8 * width + 1024 * (self.encoder is not None),
            stream=(3 * VIEWS + FACETS) * width + KNOTS * (4 * self.events + hidden),
            time=1,
            chunk=128 if self.encoder is not None else max(context, 128),
        )
        self.register_buffer("knots", make_knots(signature).float(), persistent=False)
        self.register_buffer("ramps", torch.linspace(0, 1, RAMPS), persistent=False)

        # The past of hundreds of actions is soon learned by heart, so it is held back more.
        self.crowd = max(self.recognised / FEW_ACTIONS, 1)
        self.dropout = nn.Dropout(min(DROPOUT * self.crowd**0.75, 0.4))
        self.from_table = RowsLinear(VIEWS, self.recognised, hidden)
        if self.flags:
            self.from_flags = RowsLinear(VIEWS, signature.feature_dim, hidden)
        self.from_steps = nn.Linear(2 * RAMPS, hidden)
        self.deepen = nn.Linear(hidden, hidden)
        # How each action's own past bears on its future: one rule, learned from all actions.
        self.own_past = RowsLinear(1, VIEWS, FACETS)
        self.own_setting = nn.Linear(hidden, FACETS)
        self.own_nature = nn.Parameter(torch.zeros(self.events, FACETS))

    @abstractmethod
    def look_ahead(self, gist: Gist) -> Prospect: ...

    def advance(self, steps: Tensor, state: State) -> State:
        scores, rows = self.normaliser(steps), {}
        if self.encoder is not None:
            rows = dict(self.encoder.advance(scores, state))
            scores = rows["scores"].detach()
        if self.flags:
            scores = torch.cat([scores, steps[..., : self.signature.feature_dim].clamp(0, 1)], -1)
        return rows | dict(self.summary.advance(scores, state))

    def condition(self, horizons: Tensor, times: Tensor) -> Terms:
        return ()

    def answer(self, state: State, terms: Terms) -> Chances:  # type: ignore[override]
        table, steps = self.summary.recall(state)
        if not self.remembers:
            table, steps = F.pad(table[:, :1], (0, 0, 0, VIEWS - 1)), steps * 0
        vector = self.from_steps(self._ramps(steps).flatten(1))
        if self.flags:
            table, flags = table.split([self.recognised, self.signature.feature_dim], -1)
            vector = vector + self.from_flags(self.dropout(flags.flatten(1)))
        vector = vector.add(self.from_table(self.dropout(table.flatten(1))), alpha=1 / self.crowd)
        if self.encoder is not None:
            vector = vector + self.from_traits(state["traits"][:, 0])
        vector = F.relu(vector)
        vector = vector + F.relu(self.deepen(self.dropout(vector)))

        main, beside = table[..., : self.observable], table[..., self.observable :]
        current = table[:, 0]
        if self.encoder is not None:
            # What has been done so far corrects what the last few steps seem to show.
            own = (self.trust(vector)[:, None] @ main)[:, 0]
            current = (self.to_current(vector) + own + (main[:, 0] + 0.05).log()).softmax(-1)
            if self.signature.parallel:
                current = torch.cat([current, state["scores"][:, 0, self.observable :]], 1)
        table = F.pad(main, (0, self.actions - self.observable))
        table = torch.cat([table, beside], -1) if self.signature.parallel else table
        facets = (self.own_past.weight[0].T * 2) @ table + self.own_nature.T
        facets = F.relu(facets + self.own_setting(vector)[..., None])
        knots = terms[0].shape[-1] if terms else KNOTS
        return join(current, self.look_ahead(Gist(self.dropout(vector), facets, knots)))

    def loss(self, answer: Chances, future: Future) -> Tensor:  # type: ignore[override]
        loss = forecast_loss(answer, future, self.knots)
        if self.encoder is None:
            return loss
        return loss + at_loss(answer.current, future.current, logs=False)

    def _ramps(self, steps: Tensor) -> Tensor:
        """Durations on a log scale, as [..., RAMPS] ramps that switch on one after another."""
        position = steps.log1p() / math.log1p(self.summary.life)
        return ((position[..., None] - self.ramps) * RAMPS).sigmoid() * 2 - 1


class ByAction(nn.Module):
    """A score for each action [B, R, E], from R hidden vectors and the facets [B, FACETS, E]."""

    def __init__(self, hidden: int, actions: int, bias: float = 0) -> None:
        super().__init__()
        self.direct, self.own = nn.Linear(hidden, actions), nn.Linear(hidden, FACETS)
        nn.init.constant_(self.direct.bias, bias)

    def forward(self, hidden: Tensor, facets: Tensor) -> Tensor:
        if self.direct.out_features < int(facets.shape[-1]):
            facets = facets[..., : self.direct.out_features]
        scores: Tensor = self.direct(hidden) + self.own(hidden) @ facets
        return scores
