"""From features to what is under way: each step is read with fades of the ones before it."""

import math

import torch
from torch import Tensor, nn

from foreact.core.info import Signature
from foreact.core.manifest import Ring
from foreact.model.inputs import principal_axes
from foreact.model.network import State
from foreact.model.online.summary import LIFETIMES

MAX_WIDTH = 256
"""Wider steps are first brought down to so many of their principal axes."""
FADES = (1.5, 5.0, 20.0)
"""In steps, at most."""
REACH = math.ceil(LIFETIMES * FADES[-1])
"""The steps that the encoder takes from the context, or else a third of it."""
TRAITS = 128


class Encoder(nn.Module):
    fades: Tensor
    axes: Tensor

    def __init__(self, signature: Signature, observable: int, dropout: float) -> None:
        super().__init__()
        self.observable = observable
        self.reach = min(REACH, signature.context_steps // 3)
        fades = torch.tensor(FADES).clamp(max=self.reach / LIFETIMES)
        self.register_buffer("fades", fades[:, None], persistent=False)
        self.narrows = signature.step_dim > MAX_WIDTH
        self.width = width = min(signature.step_dim, MAX_WIDTH)
        if self.narrows:
            self.register_buffer("axes", torch.eye(signature.step_dim, width))
        self.layers = nn.Sequential(
            nn.Dropout(dropout),
            nn.Linear((1 + len(FADES)) * width, TRAITS),
            nn.ReLU(),
            nn.Dropout(dropout),
        )
        self.to_main = nn.Linear(TRAITS, observable)
        self.to_parallel = (
            nn.Linear(TRAITS, len(signature.parallel)) if signature.parallel else None
        )
        self.rings = (
            Ring(name="recent", width=len(FADES) * width, advance_rows=1),
            Ring(name="traits", width=TRAITS, answer_rows=1),
            Ring(name="scores", width=observable + len(signature.parallel), answer_rows=1),
        )

    def fit(self, steps: Tensor) -> None:
        """To a sample [S, D] of normalised steps."""
        if self.narrows:
            axes, variances = principal_axes(steps, MAX_WIDTH)
            # Half whitened: the weaker axes are heard, but their noise is not blown up.
            scales = (variances + variances.mean() / 10) ** -0.25
            self.axes = axes * scales / (variances * scales.square()).mean().sqrt().clamp(min=1e-6)

    def advance(self, steps: Tensor, state: State) -> State:
        """The rows for normalised `steps` [B, T, D]."""
        steps = steps @ self.axes if self.narrows else steps
        streams, count = steps.shape[:2]
        places = torch.arange(count, device=steps.device).float()[:, None, None]
        ages = places - places[:, 0, 0]
        # The bound keeps off denormal numbers, which are slow.
        weights = (-ages.abs() / self.fades).clamp(min=-40).exp() * (ages >= 0)
        weights = weights * (1 - (-1 / self.fades).exp())
        kept = (-(places + 1) / self.fades).clamp(min=-40).exp()
        recent = (weights.flatten(0, 1) @ steps).reshape(streams, count, -1, self.width)
        recent = torch.addcmul(recent, kept, state["recent"].reshape(streams, 1, -1, self.width))
        recent = recent.flatten(2)
        traits = self.layers(torch.cat([steps, recent], 2))
        scores = self.to_main(traits).softmax(-1)
        if self.to_parallel is not None:
            scores = torch.cat([scores, self.to_parallel(traits).sigmoid()], -1)
        return {"recent": recent, "traits": traits, "scores": scores}
