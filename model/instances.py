"""Sets of action instances: matching them to the truth, and reading a forecast off them.

A span is a start and an end, as fractions of the horizon.
"""

from typing import Literal, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from foreact.core.dataset import UNLABELLED
from foreact.model.losses import log, masked_mean
from foreact.model.network import Answer

NO_ACTION_WEIGHT = 0.1
Matcher = Literal["greedy", "hungarian"]


class Instances(NamedTuple):
    logits: Tensor
    """[..., Q, C + 1]; the last class is no action."""
    spans: Tensor
    """[..., Q, 2]"""


def to_spans(raw: Tensor) -> Tensor:
    """Any two numbers as a span: 0 <= start <= end <= 1, and both bounds can be reached."""
    stretched = raw.sigmoid() * 1.2 - 0.1
    bounded = stretched.clamp(0, 1)
    if stretched.requires_grad:  # A span stuck at a bound must still be able to leave it.
        bounded = bounded.detach() + (stretched - stretched.detach())
    start, share = bounded[..., :1], bounded[..., 1:]
    return torch.cat([start, start + (1 - start) * share], -1)


def overlap(a: Tensor, b: Tensor) -> Tensor:
    """Temporal IoU where spans overlap. Where they do not, it goes below 0 with their distance
    (generalised IoU), since plain IoU would tie every query and give no gradient."""
    common = torch.minimum(a[..., 1], b[..., 1]) - torch.maximum(a[..., 0], b[..., 0])
    hull = torch.maximum(a[..., 1], b[..., 1]) - torch.minimum(a[..., 0], b[..., 0])
    return common / hull.clamp(min=1e-6)


def match_greedily(predicted: Tensor, true: Tensor) -> Tensor:
    """For `true` spans [N, M, 2] in any order, the query [N, M] of `predicted` [N, Q, 2] that each
    takes: longest first, the unused one that overlaps it most. It never waits for the device."""
    overlaps = overlap(true[:, :, None], predicted[:, None])
    order = (true[..., 1] - true[..., 0]).argsort(dim=1, descending=True, stable=True)
    overlaps = overlaps.gather(1, order[..., None].expand_as(overlaps))
    taken, picks = torch.zeros_like(overlaps[:, 0]), []
    for row in overlaps.unbind(1):
        picks.append((row - taken).argmax(1, keepdim=True))
        taken.scatter_(1, picks[-1], 10.0)
    return torch.empty_like(order).scatter_(1, order, torch.cat(picks, 1))


def match_optimally(cost: Tensor) -> Tensor:
    """The Hungarian alternative, for `cost` [N, M, Q]."""
    from scipy.optimize import linear_sum_assignment

    picks = [torch.from_numpy(linear_sum_assignment(one)[1]) for one in cost.cpu().numpy()]
    return torch.stack(picks).to(cost.device)


def instance_loss(
    predicted: Instances, actions: Tensor, spans: Tensor, *, l1: float, iou: float, matcher: Matcher
) -> Tensor:
    """Cross-entropy on every query, and L1 and IoU losses on matched ones, against `actions`
    [N, M] and `spans` [N, M, 2]. A row with no instance is unlabelled, and left out."""
    logits, queries = predicted.logits.float(), predicted.spans.shape[1]
    actions, spans = actions[:, :queries], spans[:, :queries]
    real, no_action = actions != UNLABELLED, logits.shape[-1] - 1
    with torch.no_grad():
        if matcher == "greedy":
            picks = match_greedily(predicted.spans, spans)
        else:
            wanted = actions.clamp(min=0)[..., None].expand(-1, -1, queries)
            cost = _distance(spans[:, :, None], predicted.spans[:, None], l1, iou)
            picks = match_optimally(
                (cost - logits.softmax(-1).mT.gather(1, wanted)) * real[..., None]
            )
    classes = torch.full_like(logits[..., 0], no_action, dtype=torch.long)
    classes.scatter_(1, picks, torch.where(real, actions, no_action))
    weights = torch.where(classes == no_action, NO_ACTION_WEIGHT, 1.0) * real[:, :1]
    wrong = F.cross_entropy(logits.flatten(0, 1), classes.flatten(), reduction="none")
    matched = predicted.spans.gather(1, picks[..., None].expand(-1, -1, 2))
    return masked_mean(wrong, weights.flatten()) + masked_mean(
        _distance(matched, spans, l1, iou), real
    )


def _distance(a: Tensor, b: Tensor, l1: float, iou: float) -> Tensor:
    return l1 * (a - b).abs().sum(-1) + iou * (1 - overlap(a, b))


def coverage(spans: Tensor, fractions: Tensor, sharpness: float) -> Tensor:
    """Log of how far each span [B, H, Q, 2] covers each of `fractions` [B, H, K]: [B, H, K, Q].
    It falls off with distance, so that a time which no span covers goes to the nearest."""
    times, starts, ends = fractions[..., None], spans[..., None, :, 0], spans[..., None, :, 1]
    return -F.softplus((starts - times) * sharpness) - F.softplus((times - ends) * sharpness)


def read_off(current: Tensor, chances: Tensor, spans: Tensor, fractions: Tensor) -> Answer:
    """The forecast that instances with class `chances` [B, H, Q, C] make at `fractions`."""
    # Where instances overlap, the most confident one wins.
    confidence = chances.amax(-1)[..., None, :]
    weights = (coverage(spans, fractions, 100) + 6 * log(confidence)).softmax(-1)
    at = weights @ (chances / chances.sum(-1, keepdim=True).clamp(min=1e-12))
    # An instance that starts at 0 is the action in progress; it does not begin.
    starts = spans[..., None, :, 0]
    begun = (starts * 50).clamp(max=1) * ((fractions[..., None] - starts) * 50 + 1).clamp(0, 1)
    never = (begun @ log(1 - chances * 0.999)).exp()
    start = (begun * starts) @ chances / (begun @ chances).clamp(min=1e-3)
    start = (start / fractions[..., None].clamp(min=1e-6)).clamp(max=1)
    return Answer(current, log(at), log((1 - never).clamp(min=1e-4)) - log(never), start)
