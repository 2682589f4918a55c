"""One forecast for every question, whose parts cannot contradict each other.

Its times are K knots on a log scale, after the moment 0. The chance of an event by each knot comes
from hazards, so it never falls.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from foreact.core.dataset import UNLABELLED
from foreact.core.info import Signature
from foreact.core.manifest import Calibration
from foreact.model.losses import at_loss, log, masked_mean
from foreact.model.network import Future

KNOTS = 20
MAX_HAZARD = 3.0
EVEN_STEPS = 4
"""Up to about so many steps ahead the knots are evenly spaced."""


class Prospect(NamedTuple):
    """What a family says of the future."""

    change: Tensor
    """[B, K]: the chance that the action in progress is over."""
    next: Tensor
    """[B, C]: logits of what follows it."""
    later: Tensor
    """[B, K, C + P]: the chance that each action has begun, other than as the next one."""
    stay: Tensor
    """[B, K]: the weight of the action in progress in what is under way."""
    then: Tensor
    """[B, K, A]: logits of what else is under way."""


class Chances(NamedTuple):
    current: Tensor
    """[B, N]"""
    at: Tensor
    """[B, K, A]: what is under way, given that the activity is not over."""
    onset: Tensor
    """[B, K, C + P]"""
    change: Tensor
    """[B, K]"""
    next: Tensor
    """[B, C]"""


def make_knots(signature: Signature) -> Tensor:
    even = EVEN_STEPS * signature.step
    ratio = 1 + signature.max_horizon / even
    knots = even * (ratio ** (torch.arange(1, KNOTS + 1).double() / KNOTS) - 1)
    knots[-1] = signature.max_horizon
    return knots


def by_then(logits: Tensor, axis: int) -> Tensor:
    """The chance of an event by each knot, from the logits of its hazard at each. The knots are
    on the last `axis` or the one before. Like 1 - exp(-x), tanh takes the sum of the hazards from
    0 towards 1, but in one operation."""
    sums, knots = torch.full((KNOTS, KNOTS), MAX_HAZARD, device=logits.device), logits.shape[axis]
    if axis == -1:
        return (logits.sigmoid() @ sums.triu()[:knots, :knots]).tanh()
    return (sums.tril()[:knots, :knots] @ logits.sigmoid()).tanh()


def join(current: Tensor, prospect: Prospect) -> Chances:
    """An action begins once the one in progress is over: as the next one, or later. Only the one
    in progress can begin again before that."""
    actions, observable = _width(prospect.next), _width(prospect.then)
    change, follows = prospect.change[..., None], prospect.next.softmax(-1)
    first, onset = follows[:, None], prospect.later
    if parallel := _width(onset) - actions:
        onset, beside = onset.split([actions, parallel], -1)
    now = F.pad(current[:, None, :observable].detach(), (0, actions - observable))
    onset = torch.addcmul(change * first, torch.addcmul(now, change, 1 - now), (1 - first) * onset)
    if parallel:
        onset = torch.cat([onset, beside], -1)
    stay = prospect.stay[..., None]
    if actions > observable:
        stay = (stay / (1 - onset[..., observable:actions]).clamp(min=1e-4)).clamp(max=1)
    then = prospect.then.softmax(-1)
    at = torch.addcmul(then, stay, current[:, None, :observable] - then)
    return Chances(current, at, onset, prospect.change, follows)


def calibrated(forecast: Chances, fix: Calibration) -> Chances:
    current, at, onset, change, follows = forecast
    actions, observable = _width(follows), _width(at)
    if actions > observable:
        ended = sharpened(onset[..., observable:actions], fix.end_scale)
        onset = torch.cat([onset[..., :observable], ended, onset[..., actions:]], -1)
    at, follows = tempered(at, fix.at_scale), tempered(follows, fix.next_scale)
    return Chances(current, at, onset, sharpened(change, fix.change_scale), follows)


def tempered(chances: Tensor, scale: float | Tensor) -> Tensor:
    """Chances that exclude each other, made surer by a `scale` above 1 and less sure below."""
    return (log(chances) * scale).softmax(-1)


def sharpened(chances: Tensor, scale: float) -> Tensor:
    """The same for the chances of an event by each time. Its median stays where it is."""
    return (torch.logit(chances.clamp(1e-7, 1 - 1e-4)) * scale).sigmoid()


def reconcile(forecast: Chances) -> dict[str, Tensor]:
    """The tensors that a bundle gives, from the moment 0 on.

    No action is likelier at a time than that it is under way now or has begun by then. What that
    takes from some is given to those that have room, of which there is always enough.
    """
    current, at, onset, change, follows = forecast
    actions, observable = _width(follows), _width(at)
    now, beside = current[:, :observable], current[:, observable:]
    ended = onset[..., observable:actions]
    wanted = at * (1 - ended) if actions > observable else at
    most = now[:, None] + onset[..., :observable]
    at = torch.minimum(wanted, most)
    room = most - at
    share = (wanted - at).sum(-1, keepdim=True) / room.sum(-1, keepdim=True).clamp(min=1e-9)
    at = at + room * share.clamp(max=1)
    if actions > observable:
        now, at = F.pad(now, (0, 1)), torch.cat([at, ended], -1)
    return {
        "current": torch.cat([now, beside], 1) if beside.shape[1] else now,
        "at": torch.cat([now[:, None], at], 1),
        "onset": F.pad(onset, (0, 0, 1, 0)),
        "change": F.pad(change, (1, 0)),
        "next": follows,
    }


def _width(tensor: Tensor) -> int:
    """As a plain number, or an exported graph would work it out again in every call."""
    return int(tensor.shape[-1])


def forecast_loss(forecast: Chances, future: Future, knots: Tensor) -> Tensor:
    """The likelihood of all that happened, as far as it is labelled."""
    actions, observable = forecast.next.shape[-1], forecast.at.shape[-1]
    labelled = future.current != UNLABELLED
    under_way = torch.where(future.at[:, 0] < observable, future.at[:, 0], UNLABELLED)
    onsets = surprise(forecast.onset, future.onset, future.known[:, None], knots)
    ends = torch.where(future.actions[:, 1:2] == UNLABELLED, torch.inf, future.ends[:, :1])
    change = surprise(forecast.change[..., None], ends, future.known[:, None], knots)
    # Summed over actions, onsets would outweigh the rest wherever there are many.
    times = onsets.sum(1) * (0.7 / onsets.shape[1] ** 0.5) + change[:, 0] * 0.5
    if actions > observable:
        times = times + onsets[:, observable] * 0.25
    return (
        at_loss(forecast.at, under_way, logs=False) * 1.5
        + at_loss(forecast.next, future.actions[:, 1], logs=False) * 0.5
        + masked_mean(times, labelled)
    )


def surprise(chances: Tensor, seconds: Tensor, known: Tensor, knots: Tensor) -> Tensor:
    """[B, E]: minus the log-likelihood of E events that come after `seconds` [B, E], under their
    `chances` [B, K, E] by each knot. Past the last knot that is `known`, all count as not yet."""
    passed = torch.bucketize(torch.minimum(seconds, known), knots)
    seen = (seconds <= knots[-1]) & (knots[passed.clamp(max=len(knots) - 1)] <= known)
    places = torch.stack([passed - 1, passed], 1).clamp(0, len(knots) - 1)
    before, after = chances.gather(1, places).unbind(1)
    return -log(torch.where(seen, after, 1) - before * (passed > 0) + 1e-7)
