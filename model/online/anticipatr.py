"""Nawhal et al.'s way to look ahead, from the summary in place of their encoders.

Learned queries attend to each other and to the past, and each becomes one action instance: a class,
a start and an end. The first is the next action. The forecast is what those instances add up to.
"""

import torch
from torch import Tensor, nn

from foreact.core.info import Signature
from foreact.model.anticipatr import AnticipatrConfig, DecoderLayer
from foreact.model.losses import log
from foreact.model.online.forecast import KNOTS, MAX_HAZARD, Prospect, by_then
from foreact.model.online.network import ByAction, Gist, OnlineNetwork

MEMORY_ROWS = 4


class OnlineAnticipatr(OnlineNetwork):
    def __init__(self, signature: Signature, config: AnticipatrConfig) -> None:
        super().__init__(signature, config)
        self.width = width = config.width
        self.queries = nn.Parameter(torch.randn(config.queries, width) * 0.5)
        self.to_memory = nn.Linear(config.outlook, (MEMORY_ROWS + 1) * width)
        self.decoder = nn.ModuleList(DecoderLayer(config, 1) for _ in range(config.decoder_layers))
        self.to_class = ByAction(width, self.events)
        self.to_count = nn.Linear(width, 1)
        self.to_span = nn.Linear(width, 2 * KNOTS)
        # Each query starts out with a stretch of time of its own.
        due = torch.linspace(4, KNOTS - 4, config.queries)[:, None] + torch.tensor([0, 2])
        hazards = ((torch.arange(KNOTS) - due[..., None]) * 0.7 - 2).clamp(-7, -2)
        self.anchors = nn.Parameter(hazards.flatten())

    def look_ahead(self, gist: Gist) -> Prospect:
        past = self.to_memory(gist.vector).reshape(-1, MEMORY_ROWS + 1, self.width)
        x: Tensor = (self.queries + past[:, :1])[:, None]
        for layer in self.decoder:
            x = layer(x, [past[:, 1:]], None)
        x = x[:, 0]
        logits = self.to_class(x, gist.facets)
        spans = self.to_span(x) + self.anchors.reshape(-1, 2 * KNOTS)
        spans = spans.reshape(-1, len(self.queries), 2, KNOTS)[..., : gist.knots]
        started, lasted = by_then(spans, -1).unbind(2)
        # Where no instance reaches, the floor keeps rounding errors from deciding the shares.
        covered = started * (1 - lasted) + 3e-3
        counts = (logits + (self.to_count(x) - 4)).sigmoid()
        return Prospect(
            change=started[:, 0],
            next=logits[:, 0, : self.actions],
            later=((started * MAX_HAZARD).mT @ counts).tanh(),
            stay=1 - started[:, 0],
            then=log(covered.mT @ logits[..., : self.observable].softmax(-1)),
        )
