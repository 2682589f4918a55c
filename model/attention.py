"""Transformer layers on plain scaled dot products, which export with every size left free."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from foreact.core.manifest import Ring

HIDDEN = -1e9
"""Added to the logit of what must not be seen. Finite, so a fully hidden row gives no NaN."""


def sinusoids(positions: Tensor, width: int) -> Tensor:
    """[..., width] for `positions` [...]."""
    rates = torch.arange(0, width, 2, dtype=torch.float32, device=positions.device)
    rates = torch.exp(rates * (-math.log(1e4) / width))
    angles = positions[..., None] * rates
    return torch.cat([angles.sin(), angles.cos()], -1)


class Attention(nn.Module):
    """A residual attention block, normalised on the way in."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.size = heads, width // heads
        self.norm = nn.LayerNorm(width)
        self.query = nn.Linear(width, width)
        self.pairs = nn.Linear(width, 2 * width)
        self.out = nn.Sequential(nn.Linear(width, width), nn.Dropout(dropout))

    def forward(self, x: Tensor, pairs: Tensor | None = None, bias: Tensor | None = None) -> Tensor:
        """Let `x` [B, T, W] attend to the keys and values `pairs` [B, S, 2W], or to itself."""
        normed = self.norm(x)
        keys, values = (self.pairs(normed) if pairs is None else pairs).chunk(2, -1)
        queries, keys, values = map(self._split, (self.query(normed), keys, values))
        if x.is_cuda:  # The fused kernel never holds all the logits, which long contexts need.
            mask = None if bias is None else bias.to(queries.dtype)
            mixed = nn.functional.scaled_dot_product_attention(queries, keys, values, mask)
        else:
            logits = (queries * self.size**-0.5) @ keys.mT
            mixed = (logits if bias is None else logits + bias).softmax(-1) @ values
        attended: Tensor = x + self.out(mixed.transpose(1, 2).flatten(2))
        return attended

    def _split(self, x: Tensor) -> Tensor:
        return torch.unflatten(x, -1, (self.heads, self.size)).transpose(1, 2)


class FeedForward(nn.Module):
    def __init__(self, width: int, inner: int, dropout: float) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, inner),
            nn.ReLU(),
            nn.Linear(inner, width),
            nn.Dropout(dropout),
        )

    def forward(self, x: Tensor) -> Tensor:
        fed: Tensor = x + self.layers(x)
        return fed


class Sizes(NamedTuple):
    inputs: int
    width: int
    heads: int
    layers: int
    inner: int
    dropout: float


class Encoder(nn.Module):
    """What the two kinds of encoder share. Its memory is the ring called `name`."""

    rings: tuple[Ring, ...]

    def __init__(self, name: str, sizes: Sizes) -> None:
        super().__init__()
        inputs, width, heads, layers, inner, dropout = sizes
        self.name, self.width = name, width
        self.embed = nn.Linear(inputs, width)
        self.attentions = nn.ModuleList(Attention(width, heads, dropout) for _ in range(layers))
        self.feeds = nn.ModuleList(FeedForward(width, inner, dropout) for _ in range(layers))
        self.norm = nn.LayerNorm(width)


class WholeEncoder(Encoder):
    """The paper's: it looks both ways, so a new step changes the output for older ones."""

    def __init__(self, name: str, sizes: Sizes, *, rows: int) -> None:
        super().__init__(name, sizes)
        self.rings = (Ring(name=name, width=sizes.width, answer_rows=rows),)

    def forward(self, embedded: Tensor, real: Tensor) -> Tensor:
        """Encode `embedded` [B, T, W], of which no step sees those where `real` [B, T] is 0."""
        bias = ((1 - real) * HIDDEN)[:, None, None]
        x = embedded + sinusoids(real.cumsum(1) - 1, self.width)
        for attention, feed in zip(self.attentions, self.feeds, strict=True):
            x = feed(attention(x, bias=bias))
        encoded: Tensor = self.norm(x)
        return encoded
