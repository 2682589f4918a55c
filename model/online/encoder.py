"""From features to what is under way: each step is read with the ones just before it."""

import torch
from torch import Tensor, nn

from foreact.core.info import Signature
from foreact.core.manifest import Ring
from foreact.model.inputs import principal_axes
from foreact.model.network import State

WINDOW = 40
MAX_WIDTH = 256
"""Wider steps are first brought down to so many of their principal axes."""
FADES = (0.1, 1.5, 5.0, 25.0)
TRAITS = 128


class Encoder(nn.Module):
    filters: Tensor
    axes: Tensor

    def __init__(self, signature: Signature, observable: int, dropout: float) -> None:
        super().__init__()
        self.observable = observable
        self.window = min(WINDOW, max(signature.context_steps // 4, 2))
        self.narrows = signature.step_dim > MAX_WIDTH
        width = min(signature.step_dim, MAX_WIDTH)
        if self.narrows:
            self.register_buffer("axes", torch.eye(signature.step_dim, width))
        filters = (-torch.arange(self.window) / torch.tensor(FADES)[:, None]).softmax(1)
        filters = nn.functional.pad(filters * (filters > 1e-4), (0, 1))
        self.register_buffer("filters", filters, persistent=False)
        self.layers = nn.Sequential(
            nn.Dropout(dropout),
            nn.Linear(len(FADES) * width, TRAITS),
            nn.ReLU(),
            nn.Dropout(dropout),
        )
        self.to_main = nn.Linear(TRAITS, observable)
        self.to_parallel = (
            nn.Linear(TRAITS, len(signature.parallel)) if signature.parallel else None
        )
        self.rings = (
            Ring(name="recent", width=width, advance_rows=self.window - 1),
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
        past = self.window - 1
        places = torch.arange(past + steps.shape[1], device=steps.device)
        ages = places[past:, None] - places
        ages = torch.where((ages < 0) | (ages > past), self.window, ages)
        bands = self.filters.T[ages].mT.flatten(0, 1)
        views = bands @ torch.cat([state["recent"], steps], 1)
        traits = self.layers(views.reshape(steps.shape[0], steps.shape[1], -1))
        scores = self.to_main(traits).softmax(-1)
        if self.to_parallel is not None:
            scores = torch.cat([scores, self.to_parallel(traits).sigmoid()], -1)
        return {"recent": steps, "traits": traits, "scores": scores}
