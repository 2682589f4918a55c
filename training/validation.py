"""A network on random moments of the validation recordings: the loss that chooses a checkpoint,
and the corrections to its probabilities."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor
from torch.nn import functional as F

from foreact.core.dataset import UNLABELLED
from foreact.core.manifest import Calibration
from foreact.model.losses import at_loss, log
from foreact.model.network import Network
from foreact.model.online.forecast import Chances
from foreact.model.online.network import OnlineNetwork
from foreact.runtime.curves import Times
from foreact.training.objective import forecast, moved
from foreact.training.sampling import Batch, Sampler
from foreact.training.takes import Seconds
from foreact.training.targets import within

CHECK_CUTS = 2048
FINAL_CUTS = 4096
MAX_NUMBERS = 1 << 21
REPORTED_STEPS = (1, 5, 10, 30, 60, 120, 300)
THRESHOLDS = np.linspace(0.05, 0.7, 14)
WARNED_STEPS = 10


class Outcomes(NamedTuple):
    """Forecasts as logits, each beside what happened."""

    at: Tensor
    actual: Tensor
    begins: Tensor
    """Within about `WARNED_STEPS`, or within any horizon if the network is asked for one."""
    began: Tensor
    next: Tensor
    followed: Tensor


def validation_losses(network: Network, sampler: Sampler) -> list[Tensor]:
    """On the same cuts every time."""
    losses = []
    for answer, batch in _answers(network, sampler, CHECK_CUTS):
        if isinstance(network, OnlineNetwork):
            losses.append(network.loss(answer, batch.future))
        else:
            targets = within(batch.future, batch.times)
            losses.append(at_loss(answer.at, targets.at) + network.set_loss(answer, targets) / 2)
    return losses


def gather_outcomes(network: Network, sampler: Sampler) -> Outcomes:
    parts, numbers = [], 0
    for answer, batch in _answers(network, sampler, FINAL_CUTS):
        future, times, none = batch.future, batch.times, batch.future.current[:0]
        if isinstance(answer, Chances):
            knot = int((times[0, 0] - WARNED_STEPS * network.signature.step).abs().argmin())
            at, times = log(answer.at)[:, None, ::2], times[..., knot : knot + 1]
            actual = torch.where(future.at < network.observable, future.at, UNLABELLED)[..., ::2]
            begins = answer.onset[:, None, knot : knot + 1].logit(1e-6)
            following = log(answer.next), future.actions[:, 1]
        else:
            at, actual, begins = answer.at, future.at, answer.begins
            following = at[:0, 0, 0], none
        labelled, known = actual != UNLABELLED, times <= future.known[:, None, None]
        began = (future.onset[:, None, None] <= times[..., None])[known].float()
        parts.append((at[labelled], actual[labelled], begins[known], began, *following))
        if (numbers := numbers + at.numel()) > MAX_NUMBERS:
            break
    return Outcomes(*(torch.cat(field).cpu() for field in zip(*parts, strict=True)))


def calibrate(outcomes: Outcomes, *, online: bool) -> Calibration:
    """Temperatures for `at` and `next`, and for a family without knots Platt scaling for `set`.
    They stay mild, since a few recordings can be predicted perfectly by luck."""

    def loss(values: Seconds) -> tuple[float, Seconds]:
        fix = torch.tensor(values, dtype=torch.float32, requires_grad=True)
        total = at_loss((outcomes.at * fix[0]).log_softmax(-1), outcomes.actual)
        if online:
            total = total + at_loss((outcomes.next * fix[3]).log_softmax(-1), outcomes.followed)
        else:
            total = total + F.binary_cross_entropy_with_logits(
                outcomes.begins * fix[1] + fix[2], outcomes.began, reduction="sum"
            ) / max(len(outcomes.began), 1)
        return total.item(), torch.autograd.grad(total, fix)[0].double().numpy()

    bounds = [(0.1, 1.5), (0.1, 1.5), (-6, 3), (0.1, 1.5)]
    found = minimize(
        loss, np.array([1.0, 1, 0, 1]), jac=True, bounds=bounds, options={"maxfun": 20}
    )
    at_scale, begins_scale, begins_shift, next_scale = found.x.tolist()
    chances = (outcomes.begins * begins_scale + begins_shift).sigmoid()
    right = [float(outcomes.began[chances >= threshold].sum()) for threshold in THRESHOLDS]
    given = [float((chances >= threshold).sum() + outcomes.began.sum()) for threshold in THRESHOLDS]
    return Calibration(
        at_scale=at_scale,
        next_scale=next_scale,
        begins_scale=begins_scale,
        begins_shift=begins_shift,
        set_threshold=best_threshold(2 * np.divide(right, np.maximum(given, 1))),
    )


def best_threshold(f1: Seconds) -> float:
    """Of `THRESHOLDS`, by the `f1` of each and of its neighbours, which evens out luck. Among
    those that are as good, the one nearest to half the best F1, as theory has it."""
    smoothed = np.convolve(np.pad(f1, 2, "edge"), np.array([1, 2, 3, 2, 1]) / 9, "valid")
    usual = max(smoothed.max() / 2, 0.2)
    return round(float(THRESHOLDS[(smoothed - 0.03 * abs(THRESHOLDS - usual)).argmax()]), 2)


def beside_repeat(network: Network, sampler: Sampler) -> list[dict[str, Any]]:
    """Top-1 at each horizon while the activity lasts, beside repeating the current action."""
    signature, observable = network.signature, network.observable
    horizons = np.array(REPORTED_STEPS) * signature.step
    horizons = np.unique(horizons.clip(max=signature.max_horizon))
    counts = torch.zeros(3, len(horizons))
    for answer, batch in _answers(network, sampler, FINAL_CUTS, horizons):
        actual = batch.future.at[..., 0]
        if isinstance(network, OnlineNetwork):
            times = Times(network.knots.cpu().numpy(), horizons)
            at = answer.at.new_tensor(times.read(answer.at.cpu().numpy()))
        else:
            at = answer.at[:, :, 0, :observable]
        scored = (actual != UNLABELLED) & (actual < observable)
        repeat = answer.current[:, :observable].argmax(-1)[:, None] == actual
        counts += torch.stack([scored, at.argmax(-1) == actual, repeat]).sum(1).cpu()
    return [
        {"horizon": horizon, "top1": round(model / scored, 4), "repeat": round(repeat / scored, 4)}
        for horizon, scored, model, repeat in zip(horizons.tolist(), *counts.tolist(), strict=True)
        if scored
    ]


def _answers(
    network: Network, sampler: Sampler, cuts: int, horizons: Seconds | None = None
) -> Iterator[tuple[Any, Batch]]:
    device, random = next(network.parameters()).device, np.random.default_rng(0)
    network.eval()
    # A few recordings are soon exhausted, and a short training must not wait for its checks.
    config = sampler.config
    cuts = min(cuts, 2 * sampler.labelled_steps, config.updates * config.recordings * config.cuts)
    at_once = sampler.moments_at_once(network)
    size = min(256, sampler.moments_a_pass(network), at_once, cuts)
    for begin in range(0, cuts, at_once):
        count = math.ceil(min(at_once, cuts - begin) / size)
        for batch in sampler.batches(network, random, count, size, horizons):
            with torch.no_grad():
                batch = moved(batch, device)
                answer = forecast(network, batch)[1]
            yield answer, batch
