"""Where a `tos` model looks: the attention of equation 2, as in Ke et al.'s Figure 7."""

from collections.abc import Sequence
from pathlib import Path

import torch

from foreact.core.rows import Floats, Rows, one_hot
from foreact.model.card import load_network
from foreact.model.tos import Tos


def attention_map(
    bundle: Path, steps: Rows, horizons: Sequence[float]
) -> list[tuple[int, Floats]] | None:
    """After `steps`, each kernel width with its weights [H, columns], oldest column first.
    None for a network that has no such attention."""
    _, network = load_network(bundle)
    if type(network) is not Tos or network.config.pooling != "attention":
        return None
    signature = network.signature
    recent = torch.tensor(one_hot(steps[-signature.context_steps :], signature.feature_dim))[None]
    rows = network.advance(recent, network.empty_state(1, recent))
    state = network.states_at(rows, torch.tensor([recent.shape[1]]))
    times = torch.tensor(horizons, dtype=torch.float32)[None, :, None]
    attention = network.answer(state, network.condition(times[..., 0], times)).inner.attention
    scales = attention[0, :, 0].split(network.columns, -1)
    return [(kernel, scale.numpy()) for kernel, scale in zip(network.kernels, scales, strict=True)]
