"""The two forms of Ke et al.'s network in which t is not a time."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from foreact.core.dataset import UNLABELLED
from foreact.core.errors import InputError
from foreact.core.info import Signature
from foreact.core.manifest import Ring
from foreact.model.instances import read_off
from foreact.model.losses import at_loss, log, masked_mean
from foreact.model.network import Answer, State, Targets, Terms
from foreact.model.tos import Tos, TosConfig

MAX_ITERATIONS = 64


class SegmentTos(Tos):
    """The form behind the dense tables: t counts future segments, and a softmax over them gives
    each its share of the horizon."""

    def __init__(self, signature: Signature, config: TosConfig) -> None:
        super().__init__(signature, config)
        self.to_share = nn.Linear(config.hidden, 2)
        self.footprint = self.footprint.model_copy(
            update={"horizon": config.segments * self.footprint.time, "time": 8 * self.actions}
        )

    def condition(self, horizons: Tensor, times: Tensor) -> Terms:
        numbers = torch.arange(1.0, self.config.segments + 1, device=times.device)[None, None]
        terms = super().condition(numbers[..., -1], numbers)
        return *terms, horizons.log1p()[..., None], times / horizons[..., None]

    def answer(self, state: State, terms: Terms) -> Answer:
        *own, length, fractions = terms
        segments = super().answer(state, tuple(own))
        share = self.to_share(segments.inner.hidden)
        shares = (share[..., 0] + share[..., 1] * length).softmax(-1)
        ends = shares.cumsum(-1)
        spans = torch.stack([ends - shares, ends], -1)
        # A segment with next to no share does not happen.
        chances = segments.at.exp() * (shares[..., None] * 20).clamp(max=1)
        answer = read_off(segments.current, chances, spans, fractions)
        return answer._replace(inner=(segments, shares))

    def loss(self, answer: Answer, targets: Targets) -> Tensor:
        segments, shares = answer.inner
        count = self.config.segments
        real = targets.actions != UNLABELLED
        order = torch.where(real, targets.spans[..., 0], 2).argsort(-1)[..., :count]
        missing = (0, count - order.shape[-1])
        actions = F.pad(targets.actions.gather(-1, order), missing, value=UNLABELLED)
        lengths = F.pad((targets.spans.diff(dim=-1)[..., 0] * real).gather(-1, order), missing)
        every = (-1, actions.shape[1], -1, -1)
        return (
            at_loss(segments.inner.initial.log_softmax(-1).expand(every), actions)
            + at_loss(segments.at.expand(every), actions)
            + masked_mean(-(lengths * log(shares)).sum(-1), real[..., 0])
        )


class IterativeTos(Tos):
    """The baseline with no t: it predicts one step, takes that for an observation, and repeats."""

    def __init__(self, signature: Signature, config: TosConfig) -> None:
        super().__init__(signature, config)
        self.iterations = math.ceil(signature.max_horizon / signature.step)
        if self.iterations > MAX_ITERATIONS:
            raise InputError(
                f"the iterative baseline unrolls at most {MAX_ITERATIONS} steps, got a max_horizon "
                f"of {self.iterations} steps; lower it, or raise step"
            )
        widest = max(self.kernels)
        scores = Ring(name="scores", width=self.observable, advance_rows=widest - 1,
                      answer_rows=max(widest - 1, 1))  # fmt: skip
        self.rings = (scores, *self.rings[1:])

    def condition(self, horizons: Tensor, times: Tensor) -> Terms:
        steps = (times / self.signature.step - 1e-3).ceil().clamp(1, self.iterations)
        numbers = torch.arange(1, self.iterations + 1, device=times.device)
        one = torch.ones_like(times[:1, :1, :1])
        return *super().condition(one[..., 0], one), (steps[..., None] == numbers).float()

    def answer(self, state: State, terms: Terms) -> Answer:
        *own, chosen = terms
        first = super().answer(state, tuple(own))
        # It learns only to predict the next step, so training has no need to go on.
        futures = [first.at[:, 0].exp()]
        for _ in range(0 if self.training else self.iterations - 1):
            scores = futures[-1][..., : self.observable]
            rows = {"scores": scores, **self.convolve(scores, state)}
            state = {name: torch.cat([state[name][:, 1:], row], 1) for name, row in rows.items()}
            futures.append(super().answer(state, tuple(own)).at[:, 0].exp())
        at = chosen[..., : len(futures)] @ torch.cat(futures, 1)[:, None]
        # With no head for `set`, an action begins if it is under way then and is not now.
        now = F.pad(first.current, (0, self.actions - self.observable))[:, None, None]
        begins = (at * (1 - now)).clamp(1e-4, 1 - 1e-4).logit()
        return Answer(first.current, log(at), begins, at * 0 + 0.5, (first, chosen[..., 0] > 0))

    def loss(self, answer: Answer, targets: Targets) -> Tensor:
        first, next_step = answer.inner
        actions = torch.where(next_step, targets.at, UNLABELLED)
        return at_loss(first.at.expand(*actions.shape, -1), actions)


VARIANTS: dict[str, type[Tos]] = {
    "seconds": Tos,
    "segments": SegmentTos,
    "iterations": IterativeTos,
}
