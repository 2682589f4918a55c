"""From the tensors that every family returns to a `Prediction`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from foreact.core.manifest import Manifest
from foreact.core.prediction import Guess, Moment, Onset, Prediction, Span
from foreact.core.rows import Floats
from foreact.runtime.plan import Plan

DEFAULT_TOP_K = 5
DEFAULT_THRESHOLD = 0.5


class Forecast(NamedTuple):
    """One stream's probabilities, after `exclude` and `balanced`."""

    current: Floats
    """[C]: the action now."""
    at: Floats
    """[H, C]: the action at each horizon, or in each cell of the timeline."""
    begins: Floats
    """[H, C]: the chance that an action begins within each horizon. Not for timelines."""
    start: Floats
    """[H, C]: the seconds until it is expected to."""


def assemble(plan: Plan, parts: Sequence[Forecast]) -> Forecast:
    """Join the parts of one stream's answer, and weigh its actions as the question asks."""
    forecast = parts[0]
    if len(parts) > 1:
        _, *outputs = zip(*parts, strict=True)
        forecast = Forecast(forecast.current, *(np.concatenate(output) for output in outputs))
    if plan.weights is None:
        return forecast
    # The floor leaves something to renormalise where the excluded actions were certain.
    at = np.maximum(forecast.at, 1e-30) * plan.weights
    odds = forecast.begins * plan.weights
    begins = odds / np.maximum(odds + (1 - forecast.begins), 1e-30)
    return Forecast(forecast.current, at / at.sum(1, keepdims=True), begins, forecast.start)


def decode(manifest: Manifest, plan: Plan, forecast: Forecast, observed: float) -> Prediction:
    actions = manifest.actions
    now = forecast.current.argmax()
    current = Guess(actions[now], forecast.current.item(now))
    prediction = Prediction(manifest.name, manifest.version, observed, current)
    if "at" in plan.question.outputs:
        prediction.at = _moments(actions, plan, forecast)
    elif "set" in plan.question.outputs:
        prediction.set = _onsets(actions, plan, forecast)
    else:
        prediction.timeline = _spans(actions, plan, forecast)
    return prediction


def _ranked(plan: Plan, chances: Floats, most: int | None) -> list[list[int]]:
    """For each row, the likeliest actions that are not excluded."""
    if plan.weights is not None:
        chances = np.where(plan.weights > 0, chances, -1)
        most = min(most or len(plan.weights), int(np.count_nonzero(plan.weights)))
    ranked: list[list[int]] = (-chances).argsort(1)[:, :most].tolist()
    return ranked


def _moments(actions: Sequence[str], plan: Plan, forecast: Forecast) -> list[Moment]:
    ranked = _ranked(plan, forecast.at, plan.question.top_k or DEFAULT_TOP_K)
    chance = forecast.at.item
    return [
        Moment(horizon, [Guess(actions[action], chance(row, action)) for action in ranked[row]])
        for row, horizon in enumerate(plan.question.horizons)
    ]


def _onsets(actions: Sequence[str], plan: Plan, forecast: Forecast) -> list[Onset]:
    question = plan.question
    threshold = question.threshold
    if threshold is None:
        threshold = DEFAULT_THRESHOLD if question.top_k is None else 0
    onsets = []
    for action in _ranked(plan, forecast.begins, question.top_k)[0]:
        chance = forecast.begins.item(action)
        if chance < threshold:
            break
        start = min(forecast.start.item(action), question.horizons[0])
        onsets.append(Onset(actions[action], chance, start))
    return onsets


def _spans(actions: Sequence[str], plan: Plan, forecast: Forecast) -> list[Span]:
    best = forecast.at.argmax(1)
    firsts = [0, *((best[1:] != best[:-1]).nonzero()[0] + 1).tolist()]
    edges = plan.edges
    masses = np.add.reduceat(forecast.at.max(1) * (edges[1:] - edges[:-1]), firsts).tolist()
    spans = []
    for first, stop, mass in zip(firsts, [*firsts[1:], len(best)], masses, strict=True):
        start, end = edges.item(first), edges.item(stop)
        spans.append(Span(actions[best[first]], start, end, min(mass / (end - start), 1.0)))
    return spans
