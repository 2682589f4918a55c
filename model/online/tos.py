"""Ke et al.'s way to look ahead, from the summary in place of their convolutions.

The past is conditioned on a representation of each time, and gives an initial prediction for that
time. A skip connection adds the action in progress, with a weight that falls with time.
"""

import torch
from torch import Tensor, nn

from foreact.core.info import Signature
from foreact.model.online.forecast import KNOTS, Prospect, by_then
from foreact.model.online.network import ByAction, Gist, OnlineNetwork
from foreact.model.tos import TosConfig

RAMPS = 12


class OnlineTos(OnlineNetwork):
    times: Tensor

    def __init__(self, signature: Signature, config: TosConfig) -> None:
        super().__init__(signature, config)
        hidden, self.skip = config.hidden, config.skip
        # The time representation: sigmoids of t, as in the paper, but spread over a log scale.
        places = torch.linspace(0, 1, KNOTS)[:, None] * config.conditioned
        times = ((places - torch.linspace(0, 1, RAMPS)) * RAMPS).sigmoid()
        self.register_buffer("times", times, persistent=False)
        self.narrow = nn.Linear(config.outlook, hidden)
        self.time_scale, self.time_shift = (nn.Linear(RAMPS, hidden) for _ in range(2))
        self.to_change = nn.Linear(hidden, 1)
        self.to_next = ByAction(config.outlook, self.actions)
        self.to_later = ByAction(hidden, self.events, bias=-5.5)
        self.initial = ByAction(hidden, self.observable)
        nn.init.constant_(self.to_change.bias, -3)

    def look_ahead(self, gist: Gist) -> Prospect:
        past = self.narrow(gist.vector)[:, None]
        shift, scale = self.time_shift(self.times), 1 + self.time_scale(self.times)
        hidden = torch.addcmul(shift[: gist.knots], past, scale[: gist.knots]).relu_()
        change = by_then(self.to_change(hidden)[..., 0], -1)
        return Prospect(
            change=change,
            next=self.to_next(gist.vector[:, None], gist.facets)[:, 0],
            later=by_then(self.to_later(hidden, gist.facets), -2),
            # Equations 5 and 6. The weight is the chance that the action is still in progress.
            stay=(1 - change) * float(self.skip != "none"),
            then=self.initial(hidden, gist.facets),
        )
