"""The losses that families share."""

import torch
from torch import Tensor
from torch.nn import functional as F

from foreact.core.dataset import UNLABELLED


def at_loss(chances: Tensor, actions: Tensor, *, logs: bool = True) -> Tensor:
    """Cross-entropy over the labelled entries, 0 if there are none; `logs` says which form the
    `chances` have."""
    picked = chances.gather(-1, actions.clamp(min=0)[..., None])[..., 0]
    return masked_mean(-(picked if logs else log(picked)), actions != UNLABELLED)


def set_loss(begins: Tensor, start: Tensor, actual: Tensor, known: Tensor) -> Tensor:
    """Which actions begin, and when. The absolute error makes `start` a median."""
    began = actual <= 1
    which = F.binary_cross_entropy_with_logits(begins, began.float(), reduction="none")
    when = (start - actual.clamp(max=1)).abs()
    # Summed over actions, it would outweigh `at_loss` wherever there are many.
    scale = 2 / began.shape[-1] ** 0.5
    return masked_mean((which + when * began).sum(-1) * scale, known)


def recognition_loss(scores: Tensor, actions: Tensor, flags: Tensor) -> Tensor:
    """Of `scores` [..., A + P] against the `actions` [...] and other tracks' `flags` [..., P]."""
    loss = at_loss(scores, actions, logs=False)
    if parallel := flags.shape[-1]:
        beside = scores[..., -parallel:]
        wrong = -log(torch.where(flags > 0, beside, 1 - beside)).sum(-1)
        loss = loss + masked_mean(wrong, actions != UNLABELLED) / parallel**0.5
    return loss


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum() / mask.sum().clamp(min=1)


def log(probabilities: Tensor) -> Tensor:
    """Finite at 0. A clamp, because graph optimisers drop the addition of so small a number."""
    return probabilities.clamp(min=1e-12).log()
