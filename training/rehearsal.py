"""Play the validation recordings to an `online` network, step by step, as if they were live. That
sets the width of its intervals and its default thresholds, and says how good they are."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from foreact.core.dataset import UNLABELLED
from foreact.core.info import END, Signature
from foreact.core.manifest import Calibration
from foreact.core.question import Watch
from foreact.model.online.forecast import calibrated, reconcile
from foreact.model.online.network import OnlineNetwork
from foreact.runtime.alerts import Signals, Watches, replay
from foreact.runtime.curves import Curves, Times, time_of
from foreact.training.evaluation.course import Events
from foreact.training.evaluation.events import AlertTally
from foreact.training.evaluation.routine import Routine
from foreact.training.objective import forecast, moved
from foreact.training.sampling import Sampler
from foreact.training.takes import Seconds, Take
from foreact.training.validation import THRESHOLDS, best_threshold

MAX_MOMENTS = 12_000
LEAD_STEPS = (4, 8, 16, 32)
MAX_WATCHES = 256
EVEN_ODDS = 30
"""With so many events to go by, an interval is corrected by half of what they suggest."""


def rehearse(
    network: OnlineNetwork, sampler: Sampler, training: Sequence[Take], calibration: Calibration
) -> tuple[Calibration, dict[str, Any]]:
    """`calibration` completed, and the scores for the card."""
    signature, step = network.signature, network.signature.step
    takes = _some(sampler, network)
    knots = np.append(0, network.knots.cpu().numpy())
    watched = _commonest(takes, signature)
    leads = [steps * step for steps in LEAD_STEPS if steps * step <= signature.max_horizon / 2]
    watches = [
        Watches(signature, calibration, [_watch(signature, action, lead) for action in watched])
        for lead in leads
    ]
    ends, follows, signals = [], [], []
    for curves in _curves(network, knots, sampler, takes, calibration):
        ends.append(np.stack([curves.change, curves.onset[..., len(signature.actions) - 1]], -1))
        follows.append(curves.next.argmax(1))
        signals.append([each.signals(curves) for each in watches])

    moments: list[Seconds] = [
        step * np.arange(1.0, int(t.duration / step + 1e-6) + 1) for t in takes
    ]
    routine = Routine([take.course.runs for take in training], actions=len(signature.index))
    scales, timing = _timing(
        signature, knots, takes, moments, np.concatenate(ends), np.concatenate(follows), routine
    )
    main = range(network.observable)
    routine = Routine([take.course.onsets(main) for take in training], actions=len(signature.index))
    alerts = [
        _alerts(lead, step, takes, moments, Signals(*map(np.concatenate, zip(*own, strict=True))),
                watched, routine, main)
        for lead, *own in zip(leads, *signals, strict=True)
    ]  # fmt: skip
    thresholds = tuple((each["lead"], each["threshold"]) for each in alerts)
    calibration = calibration.model_copy(update=scales | {"alert_thresholds": thresholds})
    return calibration, {"timing": timing, "alerts": alerts}


def _some(sampler: Sampler, network: OnlineNetwork) -> list[Take]:
    """As many of the sampler's takes as time and memory allow."""
    step, config = network.signature.step, sampler.config
    longest = min(sampler.moments_at_once(network, hop=1), MAX_MOMENTS // 3) * step
    room = min(MAX_MOMENTS, 4 * config.updates * config.recordings * config.cuts) * step
    takes: list[Take] = []
    for number in np.random.default_rng(0).permutation(len(sampler.takes)):
        take = sampler.takes[number]
        if room > 0 and take.duration >= step:
            takes.append(take.between(0, longest))
            room -= takes[-1].duration
    return takes


def _curves(
    network: OnlineNetwork,
    knots: Seconds,
    sampler: Sampler,
    takes: Sequence[Take],
    calibration: Calibration,
) -> Iterator[Curves]:
    for batch in sampler.every_step(network, takes):
        with torch.no_grad():
            chances = forecast(network, moved(batch, network.knots.device))[1]
            tensors = reconcile(calibrated(chances, calibration))
        yield Curves(knots, {name: tensor.cpu().numpy() for name, tensor in tensors.items()})


def _commonest(takes: Sequence[Take], signature: Signature) -> list[int]:
    """The actions to watch: all but `<end>`, or as many of the commonest as is quick."""
    counts = np.bincount(
        np.concatenate([take.onset_actions for take in takes]), minlength=len(signature.index)
    )
    order = np.argsort(-counts, kind="stable").tolist()
    return [each for each in order if signature.all_actions[each] != END][:MAX_WATCHES]


def _watch(signature: Signature, action: int, lead: float) -> Watch:
    return Watch(name=str(action), actions=(signature.all_actions[action],), lead=lead)


def _timing(
    signature: Signature,
    knots: Seconds,
    takes: Sequence[Take],
    moments: Sequence[Seconds],
    ends: Any,
    follows: Any,
    routine: Routine,
) -> tuple[dict[str, float], dict[str, float]]:
    """The scales that make the intervals hold, and the errors. `ends` [S, K, 2] are the chances
    that the action, and the activity, are over."""
    pairs = list(zip(takes, moments, strict=True))
    seconds, followed = _joined([take.course.change(now) for take, now in pairs])
    usual_seconds, usual = _joined([routine.expected(take.course.runs, now) for take, now in pairs])
    medians = time_of(knots, ends, np.array([0.5]))[:, 0].clip(max=signature.max_horizon)
    known = followed != UNLABELLED
    if not known.any():
        return {}, {}
    runs = sum(len(take.actions) - 1 for take in takes)
    scale, coverage = _interval_scale(knots, ends[known, :, 0], seconds[known], runs)
    scales = {"change_scale": scale}
    scores = {
        "next": np.mean((follows == followed)[known]),
        "next_baseline": np.mean((usual == followed)[known]),
        "end_error": np.abs(medians[:, 0] - seconds)[known].mean(),
        "end_error_baseline": np.abs(usual_seconds - seconds)[known].mean(),
        "coverage": coverage,
    }
    whole = [take for take in takes if take.actions[-1] != UNLABELLED]
    if whole:
        known = np.concatenate([np.full(len(now), t.actions[-1] != UNLABELLED) for t, now in pairs])
        left = np.concatenate([take.duration - now for take, now in pairs])[known]
        typical = np.median([take.duration for take in whole]) - np.concatenate(moments)[known]
        scales["end_scale"] = _interval_scale(knots, ends[known, :, 1], left, len(whole))[0]
        scores["remaining_error"] = np.abs(medians[known, 1] - left).mean()
        scores["remaining_error_baseline"] = np.abs(typical.clip(0) - left).mean()
    return scales, {name: round(float(score), 4) for name, score in scores.items()}


def _joined(events: Sequence[Events]) -> Events:
    return Events(*map(np.concatenate, zip(*events, strict=True)))


def _interval_scale(
    knots: Seconds, chances: Any, seconds: Seconds, events: int
) -> tuple[float, float]:
    """The scale for `sharpened` by which 10-90 % holds 80 % of `seconds`, and how many it holds."""
    by_then = Times(knots, seconds[None]).read_each(chances.T[None])
    odds = np.abs(torch.from_numpy(by_then).logit(1e-4).numpy())
    wanted = np.clip(math.log(9) / max(np.quantile(odds, 0.8), 1e-3), 0.4, 1.6)
    scale = float(wanted ** (events / (events + EVEN_ODDS)))
    return round(scale, 4), float(np.mean(odds * scale <= math.log(9)))


def _alerts(
    lead: float,
    step: float,
    takes: Sequence[Take],
    moments: Sequence[Seconds],
    signals: Signals,
    watched: Sequence[int],
    routine: Routine,
    main: range,
) -> dict[str, Any]:
    """The best threshold for one lead, and its scores."""
    tallies = [AlertTally(lead) for _ in THRESHOLDS]
    timer, actions = AlertTally(lead), np.array(watched)
    bounds = np.cumsum([0, *map(len, moments)])
    for take, now, first, stop in zip(takes, moments, bounds, bounds[1:], strict=False):
        # Most watches never come near being raised.
        live = np.flatnonzero(signals.probability[first:stop].max(0) >= THRESHOLDS[0])
        own = Signals._make(field[first:stop, live] for field in signals)
        raised = replay(own, THRESHOLDS[:, None])
        rising = raised & ~np.pad(raised, ((1, 0), (0, 0), (0, 0)))[:-1]
        for place, tally in enumerate(tallies):
            steps, watches = np.nonzero(rising[:, place])
            tally.add(take.course, Events(now[steps], actions[live[watches]]))
        timer.add(take.course, routine.timer(take.course.onsets(main), lead, step))
    qualities = [tally.quality(actions) for tally in tallies]
    threshold = best_threshold(np.array([quality.f1 or 0 for quality in qualities]))
    best = qualities[np.abs(THRESHOLDS - threshold).argmin()]
    scores = best.model_dump(include={"precision", "recall", "f1", "false_an_hour"})
    scores["timer_f1"] = timer.quality(actions).f1
    return {"lead": lead, "threshold": threshold} | {k: round(v or 0, 4) for k, v in scores.items()}
