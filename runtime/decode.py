"""From a batch of forecasts to `Prediction`s: arrays for the whole batch, then objects."""

from collections.abc import Iterable, Sequence
from itertools import pairwise, repeat
from typing import Any, Literal, TypeVar

import numpy as np

from foreact.core.prediction import Alert, Countdown, Guess, Moment, Next, Onset, Prediction, Span
from foreact.core.rows import Floats
from foreact.runtime.alerts import transition
from foreact.runtime.curves import Indices, time_of
from foreact.runtime.forecast import Forecast, WholeForecast, pick
from foreact.runtime.plan import Plan

MANY_ACTIONS = 128

Item = TypeVar("Item")


def decode(
    forecast: Forecast, observed: Sequence[float], raised: Sequence[frozenset[str]]
) -> list[Prediction]:
    """One prediction for each stream, given its time and the watches that stand raised in it."""
    plan = forecast.plan
    name, version, actions = plan.manifest.name, plan.manifest.version, plan.manifest.actions
    current = forecast.current[:, : len(actions)]
    guesses = map(Guess, _names(plan, current.argmax(1)), current.max(1).tolist())
    predictions = list(map(Prediction, repeat(name), repeat(version), observed, guesses))
    fields: dict[str, list[Any]] = {output: _OUTPUTS[output](forecast) for output in plan.outputs}
    if plan.question.watch is not None:
        assert isinstance(forecast, WholeForecast)
        fields["alerts"] = _alerts(forecast, raised)
    if forecast.familiar is not None:
        fields["familiar"] = forecast.familiar.tolist()
    for field, values in fields.items():
        for prediction, value in zip(predictions, values, strict=True):
            setattr(prediction, field, value)
    return predictions


def decode_more(forecast: Forecast, prediction: Prediction, turn: int) -> None:
    """Add a later round of a large answer to the only stream's `prediction`."""
    if prediction.at is not None and turn < len(forecast.plan.moments):
        prediction.at += _moments(forecast, turn)[0]
    if prediction.when is not None and turn < len(forecast.plan.countdowns):
        assert isinstance(forecast, WholeForecast)
        prediction.when += _countdowns(forecast, turn)[0]


def _moments(forecast: Forecast, turn: int = 0) -> list[list[Moment]]:
    some = forecast.plan.moments[turn]
    horizons, guesses = forecast.plan.horizons[some], _guesses(forecast.plan, forecast.at[:, some])
    return _split(map(Moment, horizons * len(forecast.current), guesses), len(horizons))


def _onsets(forecast: Forecast) -> list[list[Onset]]:
    plan = forecast.plan
    ranked, chances = _ranked(plan, forecast.begins_by_furthest(), plan.question.top_k)
    kept = chances >= np.float64(plan.threshold)
    streams, actions, chances = kept.nonzero()[0], ranked[kept], chances[kept]
    starts = np.minimum(forecast.start_of(streams, actions, chances), np.float64(plan.horizon))
    onsets = map(Onset, _names(plan, actions), chances.tolist(), starts.tolist())
    return _by_stream(onsets, streams, len(kept))


def _spans(forecast: Forecast) -> list[list[Span]]:
    plan = forecast.plan
    best, chances = forecast.cells()
    changes = np.ones((len(best), best.shape[1] + 1), bool)
    np.not_equal(best[:, 1:], best[:, :-1], out=changes[:, 1:-1])
    streams, firsts = changes[:, :-1].nonzero()
    starts, ends = plan.edges.take(firsts), plan.edges[1:].take(changes[:, 1:].nonzero()[1])
    places = streams * best.shape[1] + firsts
    means = np.minimum(
        np.add.reduceat((chances * plan.widths).ravel(), places) / (ends - starts), 1
    )
    spans = map(
        Span, _names(plan, best.take(places)), starts.tolist(), ends.tolist(), means.tolist()
    )
    return _by_stream(spans, streams, len(best))


def _countdowns(forecast: WholeForecast, turn: int = 0) -> list[list[Countdown]]:
    plan, some = forecast.plan, forecast.plan.countdowns[turn]
    if forecast.timed is None:
        forecast.timed = _timed(forecast)
    titles, onsets = forecast.timed
    names, onsets = [name for row in titles for name in row[some]], onsets[..., some]
    if not names:
        return [[] for _ in titles]
    chances = plan.reach.read(onsets).ravel().tolist()
    return _split(map(Countdown, names, chances, _seconds(plan, onsets)), onsets.shape[2])


def _timed(forecast: WholeForecast) -> tuple[list[list[str]], Floats]:
    plan, curves = forecast.plan, forecast.curves
    count = len(curves.onset)
    begun = [curves.groups(plan.members)] if plan.asked else []
    names = [plan.asked] * count
    if plan.ranks:
        ranked, _ = _ranked(plan, forecast.begins_by_furthest(), plan.top_k)
        begun.insert(0, curves.onset[np.arange(count)[:, None], :, ranked].transpose(0, 2, 1))
        names = [[*_names(plan, row), *plan.asked] for row in ranked]
    return names, np.concatenate(begun, 2)


def _nexts(forecast: WholeForecast) -> list[Next]:
    plan, curves = forecast.plan, forecast.curves
    return list(map(Next, _seconds(plan, curves.change[..., None]), _guesses(plan, curves.next)))


def _alerts(forecast: WholeForecast, raised: Sequence[frozenset[str]]) -> list[list[Alert]]:
    # Thresholds are chosen on the model's own chances, so `balanced` must not move them.
    plan, curves, watches = forecast.plan, forecast.unweighed, forecast.plan.watches
    begun = curves.groups(watches.members)
    signals = watches.signals(curves, begun)
    before = np.zeros(signals.due.shape, bool)
    for stream, names in enumerate(raised):
        for name in names:
            before[stream, watches.index[name]] = True
    streams, changed = (transition(signals, watches.thresholds, before) != before).nonzero()
    alerts: list[list[Alert]] = [[] for _ in raised]
    times = _seconds(plan, begun[streams, :, changed, None]) if len(streams) else []
    for stream, watch, seconds in zip(streams.tolist(), changed.tolist(), times, strict=True):
        state: Literal["raised", "began", "cancelled"] = "raised"
        if before[stream, watch]:
            state = "began" if signals.under_way[stream, watch] else "cancelled"
        chance = signals.probability.item(stream, watch)
        alerts[stream].append(Alert(watches.names[watch], state, chance, seconds))
    return alerts


_OUTPUTS: dict[str, Any] = {
    "at": _moments,
    "set": _onsets,
    "timeline": _spans,
    "when": _countdowns,
    "next": _nexts,
}


def _ranked(plan: Plan, chances: Floats, most: int | None) -> tuple[Indices, Floats]:
    """The likeliest actions of `chances` [..., N] that are not excluded, and their chances."""
    width, doubts = chances.shape[-1], -chances
    most = min(most or width, width)
    if plan.weights is not None:
        excluded = plan.weights[:width] == 0
        doubts[..., excluded] = 1
        most = min(most, width - int(np.count_nonzero(excluded)))
    if width > MANY_ACTIONS and most < width // 4:
        top = doubts.argpartition(most, -1)[..., :most]
        ranked = np.take_along_axis(top, pick(doubts, top).argsort(-1), -1)
    else:
        ranked = doubts.argsort(-1)[..., :most]
    return ranked, pick(chances, ranked)


def _guesses(plan: Plan, chances: Floats) -> list[list[Guess]]:
    """The `top_k` of every row of `chances` [..., C]."""
    ranked, top = _ranked(plan, chances, plan.top_k)
    return _split(map(Guess, _names(plan, ranked), top.ravel().tolist()), ranked.shape[-1])


def _seconds(plan: Plan, curves: Floats) -> list[list[float | None]]:
    """The quantiles of each of `curves` [B, K, N], as B * N lists."""
    times = time_of(plan.knots, curves, plan.quantiles).transpose(0, 2, 1)
    rows = times.reshape(-1, len(plan.quantiles)).tolist()
    return [[time if time <= plan.horizon else None for time in row] for row in rows]


def _names(plan: Plan, actions: Indices) -> Iterable[str]:
    return map(plan.manifest.all_actions.__getitem__, actions.ravel().tolist())


def _split(items: Iterable[Item], size: int) -> list[list[Item]]:
    flat = list(items)
    return [flat[begin : begin + size] for begin in range(0, len(flat), size)]


def _by_stream(items: Iterable[Item], streams: Indices, count: int) -> list[list[Item]]:
    """A list for each of `count` streams, of items that come in the order of their `streams`."""
    flat = list(items)
    if count == 1:
        return [flat]
    edges = streams.searchsorted(np.arange(count + 1)).tolist()
    return [flat[begin:end] for begin, end in pairwise(edges)]
