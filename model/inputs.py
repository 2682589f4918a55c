"""From steps to what the networks read: normalised features and class scores."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from foreact.core.info import Signature

MAX_DEVIATIONS = 25.0


class Normaliser(nn.Module):
    """Standardises features by their training statistics, and makes class scores sum to 1."""

    mean: Tensor
    scale: Tensor

    def __init__(self, signature: Signature) -> None:
        super().__init__()
        self.scores = signature.input == "labels"
        self.flags = len(signature.parallel)
        if not self.scores:
            self.register_buffer("mean", torch.zeros(signature.step_dim))
            self.register_buffer("scale", torch.ones(signature.step_dim))

    def fit(self, steps: Tensor) -> None:
        """To a sample [S, D] of training steps."""
        if not self.scores:
            deviation = deviations(steps)
            self.mean = steps.double().mean(0).float()
            self.scale = torch.where(deviation > 1e-20, 1 / deviation, 0)

    def forward(self, steps: Tensor) -> Tensor:
        if self.scores and self.flags:
            flags = steps[..., -self.flags :].clamp(0, 1)
            return torch.cat([_shares(steps[..., : -self.flags]), flags], -1)
        if self.scores:
            return _shares(steps)
        # The bound keeps one wild frame from overflowing the network, or swamping its context.
        return ((steps - self.mean) * self.scale).clamp(-MAX_DEVIATIONS, MAX_DEVIATIONS)


def deviations(steps: Tensor) -> Tensor:
    """Of each feature in `steps` [S, D]. One that is almost always constant must not be blown up
    when it is standardised, so each gets at least a tenth of its range."""
    reach = steps.amax(0) - steps.amin(0)
    return steps.double().std(0, correction=0).float().clamp(reach / 10, reach)


def _shares(scores: Tensor) -> Tensor:
    scores = scores.clamp(min=1e-12)
    return scores / scores.sum(-1, keepdim=True)


def principal_axes(rows: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The `count` directions [D, count] in which `rows` [S, D] vary most, and their variances. If
    there are fewer, the rest are zeros."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        _, values, axes = torch.svd_lowrank(rows, min(count, *rows.shape))
    missing = (0, count - len(values))
    return F.pad(axes, missing), F.pad(values.square() / len(rows), missing)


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


class Compressor(nn.Module):
    """Standardises features on a scale that is linear near their medians and logarithmic far from
    them. A speed or a spread then says as much when it is small as when it is large."""

    centre: Tensor
    scale: Tensor
    gain: Tensor
    offset: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        for name, value in {"centre": 0.0, "scale": 1.0, "gain": 1.0, "offset": 0.0}.items():
            self.register_buffer(name, torch.full((width,), value))

    def fit(self, steps: Tensor) -> None:
        """To a sample [S, D] of training steps."""
        self.centre = steps.median(0).values
        usual = (steps - self.centre).abs().double().mean(0).float()
        self.scale = torch.where(usual > 1e-20, 1 / usual, 0)
        compressed = self._compressed(steps)
        deviation = deviations(compressed)
        self.gain = torch.where(deviation > 0, 1 / deviation, 0)
        self.offset = -compressed.mean(0) * self.gain

    def forward(self, steps: Tensor) -> Tensor:
        return torch.addcmul(self.offset, self._compressed(steps), self.gain)

    def _compressed(self, steps: Tensor) -> Tensor:
        off = ((steps - self.centre) * self.scale).clamp(-1e6, 1e6)
        return off.sign() * off.abs().log1p()
