"""How usual the input looks, whatever the family: a few signs of strangeness, and where the worst
of them ranks among those of real, held-out moments.

Features are strange if they lie far from the training steps, or have stopped moving. Labels are
strange if an action follows one that it seldom follows, or if the scores are not near a sum of 1.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from foreact.core.info import Signature
from foreact.core.manifest import Ring
from foreact.model.inputs import Normaliser, principal_axes
from foreact.model.network import State

SECONDS = 6.0
STILL = 1e-7
"""Features whose mean squared move is below this have stopped."""
OFTEN = 0.03
"""Features that stop for a larger share of the time do so in normal work."""
AXES = 48
RANKS = 101
MAX_SURPRISE = 15.0
ANY_CHANGE = 3.0
"""The surprise of the most usual change of action. As it wears off, it keeps moments from tying."""


class Signs(nn.Module):
    """Two signs of strangeness after each step. Higher is stranger."""

    rings: tuple[Ring, ...]

    def fit(self, recordings: Sequence[Tensor]) -> None:
        """To the steps [T, D] of each."""
        raise NotImplementedError

    def advance(self, steps: Tensor, state: State) -> State:
        raise NotImplementedError

    def read(self, state: State) -> Tensor:
        """[B, 2]"""
        raise NotImplementedError

    def usual(self, signs: Tensor) -> Tensor:
        """Those among the `signs` [S, 2] of real moments that new ones are ranked against."""
        return signs


class FeatureSigns(Signs):
    axes: Tensor
    weights: Tensor
    rest: Tensor

    def __init__(self, signature: Signature) -> None:
        super().__init__()
        self.normaliser = Normaliser(signature)
        self.leaves_some = float(signature.step_dim > AXES)
        self.register_buffer("axes", torch.zeros(signature.step_dim, AXES))
        self.register_buffer("rest", torch.zeros(signature.step_dim))
        self.register_buffer("weights", torch.ones(AXES + 1, 1))
        self.rows = rows = min(math.ceil(SECONDS / signature.step), signature.context_steps - 1)
        self.rings = (
            Ring(name="last_step", width=signature.step_dim, advance_rows=1),
            Ring(name="signs", width=3, answer_rows=rows),
        )

    def fit(self, recordings: Sequence[Tensor]) -> None:
        steps = torch.cat(list(recordings))
        self.normaliser.fit(steps)
        steps = self.normaliser(steps)
        self.axes, variances = principal_axes(steps, AXES)
        off = self._squares(steps)[:, -1:].mean(0)
        # The squared Mahalanobis distance. No direction counts as quite fixed.
        self.weights = 1 / (torch.cat([variances, off / AXES])[:, None] + 0.02)
        # Some sensors often read one and the same value when idle. That is not being stuck.
        rest = steps.median(0).values
        resting = (steps == rest).all(1).unfold(0, min(self.rows + 1, len(steps)), 1).all(1)
        self.rest = rest if resting.float().mean() > OFTEN else rest + 1000

    def advance(self, steps: Tensor, state: State) -> State:
        steps = torch.cat([state["last_step"], self.normaliser(steps[:, -self.rows - 1 :])], 1)
        steps = steps[:, -self.rows - 1 :]
        steps, moves = steps[:, 1:], steps[:, 1:] - steps[:, :-1]
        distance = (self._squares(steps) @ self.weights).log1p()
        idle = F.relu(0.01 - (steps - self.rest).square().sum(-1, keepdim=True))
        signs = [distance, moves.square().mean(-1, keepdim=True) + idle, torch.ones_like(distance)]
        return {"last_step": steps, "signs": torch.cat(signs, -1)}

    def read(self, state: State) -> Tensor:
        distance, moved, count = state["signs"].sum(1).split(1, 1)
        return torch.cat([distance / count, -(moved / count + STILL).log()], 1)

    def usual(self, signs: Tensor) -> Tensor:
        """Rare stops cannot be told from a dead sensor, so they must not make one look usual."""
        stopped = signs[:, 1] > -math.log(2 * STILL)
        return signs if stopped.float().mean() > OFTEN else signs[~stopped]

    def _squares(self, steps: Tensor) -> Tensor:
        """Along each axis, and off them all."""
        along = (steps @ self.axes).square()
        off = steps.square().sum(-1, keepdim=True) - along.sum(-1, keepdim=True)
        return torch.cat([along, F.relu(off) * self.leaves_some], -1)


class LabelSigns(Signs):
    surprises: Tensor
    firsts: Tensor

    def __init__(self, signature: Signature) -> None:
        super().__init__()
        self.actions = signature.feature_dim - len(signature.parallel)
        self.life = signature.context_steps - 1
        self.register_buffer("surprises", torch.zeros(self.actions, self.actions))
        self.register_buffer("firsts", torch.zeros(self.actions))
        self.rings = (
            Ring(name="last_step", width=self.actions, advance_rows=1),
            Ring(name="signs", width=2, advance_rows=1, answer_rows=1),
        )

    def fit(self, recordings: Sequence[Tensor]) -> None:
        counts = torch.zeros(self.actions + 1, self.actions)
        for steps in recordings:
            runs = steps[:, : self.actions].argmax(1).unique_consecutive()
            before = F.pad(runs[:-1], (1, 0), value=self.actions)
            counts.index_put_((before, runs), torch.tensor(1.0), accumulate=True)
        usual = (counts.sum(0) + 1) / (counts.sum() + self.actions)
        chances = (counts + usual) / (counts.sum(1, keepdim=True) + 1)
        surprises = (-chances.log()).clamp(max=MAX_SURPRISE - ANY_CHANGE)
        # An odd first action counts for half, since a stream may well be joined late.
        self.surprises, self.firsts = surprises[:-1].fill_diagonal_(0), surprises[-1] / 2

    def advance(self, steps: Tensor, state: State) -> State:
        """The first sign is the greatest surprise so far, less so much for each step since that
        none outlasts the context."""
        scores = steps[..., : self.actions].clamp(min=0)
        total = scores.sum(-1, keepdim=True).clamp(min=1e-6)
        scores = scores / total
        before = torch.cat([state["last_step"], scores], 1)[:, :-1]
        change = (scores - before).abs().sum(-1) / 2
        surprises = before @ (self.surprises - self.firsts) + self.firsts
        surprise = (surprises * scores).sum(-1) + ANY_CHANGE * change
        ages = torch.arange(steps.shape[1] - 1, -1, -1, device=steps.device).float()
        left = (surprise * (self.life / MAX_SURPRISE) - ages).amax(1, keepdim=True)
        left = torch.maximum(left, state["signs"][..., 0] - (ages[:1] + 1))
        return {"last_step": scores, "signs": torch.cat([left[..., None], total[:, -1:]], -1)}

    def read(self, state: State) -> Tensor:
        left, total = state["signs"][:, 0].split(1, 1)
        return torch.cat([left * (MAX_SURPRISE / self.life), F.relu(total.log().abs() - 3)], 1)


class Familiarity(nn.Module):
    centre: Tensor
    scale: Tensor
    ranks: Tensor

    def __init__(self, signature: Signature) -> None:
        super().__init__()
        self.signs = (FeatureSigns if signature.input == "features" else LabelSigns)(signature)
        self.register_buffer("centre", torch.zeros(2))
        self.register_buffer("scale", torch.ones(2))
        self.register_buffer("ranks", torch.linspace(0, 10, RANKS))

    def calibrate(self, signs: Tensor) -> None:
        """To the `signs` [S, 2] of held-out moments."""
        signs = self.signs.usual(signs)
        self.centre, high = signs.quantile(torch.tensor([0.5, 0.99]), dim=0)
        self.scale = 1 / (high - self.centre).clamp(min=0.3)
        self.ranks = self._strangeness(signs)[:, 0].quantile(torch.linspace(0, 1, RANKS))

    def forward(self, state: State) -> Tensor:
        """[B]: the share of held-out moments that were stranger."""
        # Moments that tie get a ramp that is centred on them, and wide enough for rounding.
        middles = (self.ranks[1:] + self.ranks[:-1]) / 2
        widths = (self.ranks[1:] - self.ranks[:-1]).clamp(min=0.01)
        above = (middles - self._strangeness(self.signs.read(state))) / widths + 0.5
        return above.clamp(0, 1).mean(1)

    def _strangeness(self, signs: Tensor) -> Tensor:
        return ((signs - self.centre) * self.scale * 8).logsumexp(1, keepdim=True) / 8
