"""From steps to what the networks read: normalised features and class scores."""

import torch
from torch import Tensor, nn

from foreact.core.info import Signature

MAX_DEVIATIONS = 25.0


class Normaliser(nn.Module):
    """Standardises features by their training statistics, and makes class scores sum to 1."""

    mean: Tensor
    scale: Tensor

    def __init__(self, signature: Signature) -> None:
        super().__init__()
        self.scores = signature.input == "labels"
        if not self.scores:
            self.register_buffer("mean", torch.zeros(signature.feature_dim))
            self.register_buffer("scale", torch.ones(signature.feature_dim))

    def forward(self, steps: Tensor) -> Tensor:
        if self.scores:
            steps = steps.clamp(min=1e-12)
            return steps / steps.sum(-1, keepdim=True)
        # The bound keeps one wild frame from overflowing the network, or swamping its context.
        return ((steps - self.mean) * self.scale).clamp(-MAX_DEVIATIONS, MAX_DEVIATIONS)


class Recogniser(nn.Module):
    """Each step's class scores [B, T, A]: a hidden layer over features; labels are their own."""

    def __init__(self, signature: Signature, actions: int, hidden: int) -> None:
        super().__init__()
        self.layers: nn.Module = nn.Identity()
        if signature.input == "features":
            self.layers = nn.Sequential(
                nn.Linear(signature.feature_dim, hidden),
                nn.ReLU(),
                nn.Linear(hidden, actions),
                nn.Softmax(-1),
            )

    def forward(self, steps: Tensor) -> Tensor:
        scores: Tensor = self.layers(steps)
        return scores


class RowsLinear(nn.Module):
    """A linear map of [..., rows * width] whose weight keeps `width` on an axis of its own."""

    def __init__(self, rows: int, width: int, out: int) -> None:
        super().__init__()
        bound = (rows * width) ** -0.5
        self.weight = nn.Parameter(torch.empty(rows, width, out).uniform_(-bound, bound))

    def forward(self, flat: Tensor) -> Tensor:
        return flat @ self.weight.flatten(0, 1)
