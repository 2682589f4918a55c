"""The optimisers that the settings name."""

import torch
from torch import nn


def make_optimiser(
    module: nn.Module, kind: str, learning_rate: float, weight_decay: float
) -> torch.optim.Optimizer:
    """Matrices decay, and biases do not."""
    weights = list(module.parameters())
    groups = [
        {"params": [w for w in weights if w.ndim > 1], "weight_decay": weight_decay},
        {"params": [w for w in weights if w.ndim <= 1], "weight_decay": 0.0},
    ]
    if kind == "sgd":
        return torch.optim.SGD(groups, learning_rate, momentum=0.9, fused=True)
    return torch.optim.AdamW(groups, learning_rate, fused=True)
