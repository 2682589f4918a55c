"""The past as a few numbers for each action, kept up step by step, with nothing to learn.

No number depends on a step older than the context, yet none needs those steps to be kept. A
countdown is set to the context when something happens and loses one each step. A fade is so short
that it has left no trace by then.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from foreact.core.manifest import Ring
from foreact.model.network import State

COUNTDOWNS = 3
FADES = (2.0, 8.0, 64.0)
"""In steps, at most."""
LIFETIMES = 14
"""After so many of its time constants, a fade is below a millionth."""
VIEWS = 11


class Recollection(NamedTuple):
    table: Tensor
    """[B, VIEWS, N]: what the past says of each action."""
    steps: Tensor
    """[B, 2]: how long the stream has lasted, and the action in progress."""


class Summary(nn.Module):
    fades: Tensor

    def __init__(self, width: int, observable: int, context: int) -> None:
        """Of `width` scores a step, of which the first `observable` exclude each other."""
        super().__init__()
        self.width, self.observable = width, observable
        self.lag = 2 if context >= 12 else 1
        self.life = max(context - 2 * self.lag, 1)
        fades = torch.tensor(FADES).clamp(max=self.life / LIFETIMES)
        self.register_buffer("fades", fades[:, None], persistent=False)
        self.rings = (
            Ring(name="marks", width=width, advance_rows=2 * self.lag, answer_rows=1),
            Ring(name="now", width=width, answer_rows=1),
            Ring(name="countdowns", width=COUNTDOWNS * width, advance_rows=1, answer_rows=1),
            Ring(name="fades", width=len(FADES) * width, advance_rows=1, answer_rows=1),
            Ring(name="age", width=1, advance_rows=1, answer_rows=1),
        )

    def advance(self, scores: Tensor, state: State) -> State:
        """The rows for `scores` [B, T, N]: of all but `marks`, only the newest."""
        lag = self.lag
        marks = self._sharpened(scores)
        recent = torch.cat([state["marks"], marks], 1)
        before = recent[:, lag:-lag] + recent[:, : -2 * lag]
        # Seen at all; seen after a while without; and seen for a while. Each is a ramp and not a
        # threshold, so that rounding cannot tip it.
        events = torch.cat([marks, marks - before, (marks + before) / 4], 2)
        events = (events * 4 - 1.2).clamp(0, 1)
        ages = torch.arange(scores.shape[1] - 1, -1, -1, device=scores.device).float()
        count = ages[:1] + 1
        started = (events * self.life - ages[:, None]).amax(1, keepdim=True)
        # The bound keeps off denormal numbers, which are slow.
        weights = (-ages / self.fades).clamp(min=-40).exp()
        kept = (-count / self.fades).clamp(min=-40).exp()
        fades = state["fades"].reshape(-1, len(FADES), self.width) * kept + weights @ scores
        return {
            "marks": marks,
            "now": scores[:, -1:],
            "countdowns": torch.maximum(state["countdowns"] - count, started),
            "fades": fades.clamp(min=1e-12).reshape(-1, 1, len(FADES) * self.width),
            "age": (state["age"] + count).clamp(max=self.life),
        }

    def recall(self, state: State) -> Recollection:
        now, marks = state["now"], state["marks"]
        left = state["countdowns"].reshape(-1, COUNTDOWNS, self.width)
        happened = (left * (10 / self.life)).clamp(max=1)
        done = happened[:, :1]
        seen, began, _ = (self.life - left).split(1, 1)
        lasted = (began.log1p() * marks)[..., : self.observable].sum(2, keepdim=True).exp() - 1
        # Counted back from the start of the action in progress, these hold still while it lasts.
        earlier = (seen - lasted).clamp(min=0)
        logs = torch.cat([seen, (began - seen).clamp(min=0), earlier], 1).log1p()
        table = torch.cat(
            [
                now,
                happened[:, ::2],
                logs * (done / 3),
                (earlier * -0.25).exp() * (1 - marks) * done,
                (earlier * -0.04).exp() * done,
                state["fades"].reshape(-1, len(FADES), self.width).log1p() / 2,
            ],
            1,
        )
        return Recollection(table, torch.cat([state["age"], lasted], 2)[:, 0])

    def _sharpened(self, scores: Tensor) -> Tensor:
        """Nearly one-hot, so that an unsure recogniser still gives clear beginnings. Unlike an
        argmax, it is continuous."""
        main = scores[..., : self.observable].clamp(min=1e-4).square().square()
        main = main / main.sum(-1, keepdim=True)
        if self.width == self.observable:
            return main
        return torch.cat([main, scores[..., self.observable :]], -1)
