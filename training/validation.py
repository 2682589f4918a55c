"""What the validation recordings decide: the checkpoint, the calibration and the class balance."""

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
from foreact.model.network import Answer, Network, Targets, at_loss, set_loss
from foreact.training.corpus import Seconds
from foreact.training.objective import forecast, moved
from foreact.training.sampling import Sampler

CHECK_CUTS = 1536
FINAL_CUTS = 6144
MAX_NUMBERS = 1 << 23
REPORTED_STEPS = (1, 5, 10, 30, 60, 120, 300)


class Outcomes(NamedTuple):
    """N forecasts beside what happened."""

    at: Tensor
    actual: Tensor
    begins: Tensor
    began: Tensor


def validation_losses(network: Network, sampler: Sampler) -> list[Tensor]:
    """On the same cuts every time, and the same measure for every family."""
    return [
        at_loss(answer.at, targets.at) + set_loss(answer, targets) / 2
        for answer, targets in _answers(network, sampler, CHECK_CUTS)
    ]


def gather_outcomes(network: Network, sampler: Sampler) -> Outcomes:
    parts, numbers = [], 0
    for answer, targets in _answers(network, sampler, FINAL_CUTS):
        labelled, known = targets.at != UNLABELLED, targets.known
        began = (targets.start[known] <= 1).float()
        parts.append((answer.at[labelled], targets.at[labelled], answer.begins[known], began))
        if (numbers := numbers + answer.at.numel()) > MAX_NUMBERS:
            break
    return Outcomes(*(torch.cat(field).cpu() for field in zip(*parts, strict=True)))


def calibrate(outcomes: Outcomes) -> Calibration:
    """A temperature for `at`, and Platt scaling for `set`. They stay mild, since a few recordings
    can be predicted perfectly by luck."""

    def loss(values: Seconds) -> tuple[float, Seconds]:
        fix = torch.tensor(values, dtype=torch.float32, requires_grad=True)
        total = at_loss((outcomes.at * fix[0]).log_softmax(-1), outcomes.actual)
        total = total + F.binary_cross_entropy_with_logits(
            outcomes.begins * fix[1] + fix[2], outcomes.began, reduction="sum"
        ) / max(len(outcomes.began), 1)
        return total.item(), torch.autograd.grad(total, fix)[0].double().numpy()

    bounds = [(0.1, 1.5), (0.1, 1.5), (-6, 3)]
    best = minimize(loss, np.array([1.0, 1, 0]), jac=True, bounds=bounds, options={"maxfun": 25}).x
    return Calibration(at_scale=best[0], begins_scale=best[1], begins_shift=best[2])


def fit_balance(outcomes: Outcomes, at_scale: float, sampler: Sampler) -> tuple[float, ...]:
    """Each action's share of the training time, to the negative power that gives the best mean
    recall. `<end>` keeps the weight of an average moment."""
    signature = sampler.signature
    seconds = np.zeros(len(signature.actions) + 1)
    for track in sampler.tracks:
        np.add.at(seconds, track.actions[:-1], np.diff(track.edges))
    observable = len(signature.actions) - (not signature.continuous)
    shares = seconds[:observable] / seconds[:observable].sum()
    # An action that was hardly ever seen has no probability worth magnifying.
    floored = np.maximum(shares, 0.05 / observable)
    ongoing = outcomes.actual < observable
    at, actual = outcomes.at[ongoing, :observable].numpy(), outcomes.actual[ongoing].numpy()
    counts = np.bincount(actual, minlength=observable)

    def recall(power: float) -> float:
        guesses = (at * at_scale - power * np.log(floored)).argmax(1)
        return float((1 / counts[actual[guesses == actual]]).sum())

    powers = np.linspace(-0.2, 1.4, 17)
    smoothed = np.convolve([recall(power) for power in powers], [1, 2, 3, 2, 1], "valid")
    weights = floored ** -powers[2 + smoothed.argmax()]
    weights /= weights @ shares
    return (*weights.round(6).tolist(), *[1.0] * (not signature.continuous))


def beside_repeat(network: Network, sampler: Sampler) -> list[dict[str, Any]]:
    """Top-1 at each horizon while the activity lasts, beside repeating the current action."""
    signature, observable = network.signature, network.observable
    horizons = np.array(REPORTED_STEPS) * signature.step
    horizons = np.unique(horizons.clip(max=signature.max_horizon))
    counts = torch.zeros(3, len(horizons))
    for answer, targets in _answers(network, sampler, FINAL_CUTS, horizons):
        actual = targets.at[..., 0]
        scored = (actual != UNLABELLED) & (actual < observable)
        model = answer.at[:, :, 0, :observable].argmax(-1) == actual
        repeat = answer.current.argmax(-1)[:, None] == actual
        counts += torch.stack([scored, model, repeat]).sum(1).cpu()
    return [
        {"horizon": horizon, "top1": round(model / scored, 4), "repeat": round(repeat / scored, 4)}
        for horizon, scored, model, repeat in zip(horizons.tolist(), *counts.tolist(), strict=True)
        if scored
    ]


def _answers(
    network: Network, sampler: Sampler, cuts: int, horizons: Seconds | None = None
) -> Iterator[tuple[Answer, Targets]]:
    device, random = next(network.parameters()).device, np.random.default_rng(0)
    network.eval()
    # A few recordings are soon exhausted.
    cuts = min(cuts, cuts * sampler.labelled_steps // 1000 + 1)
    recordings = min(sampler.config.recordings, sampler.at_once)
    for _ in range(math.ceil(cuts / (recordings * sampler.config.cuts))):
        batch = moved(sampler.batch(random, recordings, horizons), device)
        with torch.no_grad():
            answer = forecast(network, batch)[1]
        yield answer, batch.targets
