"""Play footage to a bundle, through the code that serves it."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from foreact.core.info import END
from foreact.core.input.steps import Observation
from foreact.core.prediction import Prediction
from foreact.core.question import Question, Watch
from foreact.runtime import Model
from foreact.runtime.alerts import Signals, Watches, replay
from foreact.runtime.curves import Curves, time_of
from foreact.runtime.forecast import Forecast
from foreact.runtime.forecaster import Forecaster
from foreact.runtime.sweep import Block, sweep
from foreact.training.evaluation.course import Events
from foreact.training.evaluation.footage import Footage
from foreact.training.evaluation.metrics import Array


class Outlook(NamedTuple):
    """After some `steps` [T] of the numbered `recording`, at H horizons, and without `<end>`.
    Actions are numbered as the model's `all_actions`."""

    recording: int
    steps: Array
    current: Array
    """[T]: the action that the model recognises."""
    at: Array
    begins: Array
    start: Array


class Countdowns(NamedTuple):
    """Likewise, for Q quantiles. Seconds past `max_horizon` are infinite."""

    recording: int
    steps: Array
    next: Array
    """[T]: the likeliest next action."""
    change: Array
    """[T, Q]: seconds until the action in progress ends."""
    onset: Array
    """[T, Q, C + P]: seconds until each action begins."""


class Player:
    def __init__(self, model: Model) -> None:
        self.info, self._engine = model.info, model.engine
        self.calibration, self.provenance = model.manifest.calibration, model.manifest.training

    def answers(
        self, footage: Footage, questions: Iterable[tuple[int, dict[str, Any]]]
    ) -> Iterator[Prediction]:
        """Each question comes with how many frames have been seen by then, in rising order."""
        pooler, forecaster = footage.pooler, None
        for stop, fields in questions:
            question = Question(exclude=(END,), **fields)
            forecaster = forecaster or Forecaster(self._engine, question)
            steps = frames = footage.frames[pooler.frames : stop]
            if len(frames):
                pooler, steps = pooler.take(frames, keep=self.info.context_steps)
            partial = None if (unfinished := pooler.partial) is None else footage.rows(unfinished)
            seen = Observation(footage.rows(steps), partial, pooler.observed)
            yield forecaster.answer(seen, question)

    def outlooks(self, footages: Iterable[Footage], horizons: Sequence[float]) -> Iterator[Outlook]:
        question = Question(horizon=tuple(horizons), output="at", exclude=(END,))
        for recording, steps, forecast in self._sweep(footages, question):
            current = forecast.current[:, : len(self.info.actions)].argmax(1)
            yield Outlook(recording, steps, current, forecast.at, forecast.begins, forecast.start)

    def countdowns(
        self, footages: Iterable[Footage], quantiles: Sequence[float]
    ) -> Iterator[Countdowns]:
        for recording, steps, forecast in self._sweep(footages, Question(output=("when", "next"))):
            curves = _curves(forecast)
            change = time_of(curves.knots, curves.change[..., None], quantiles)[..., 0]
            onset = time_of(curves.knots, curves.onset, quantiles)
            yield Countdowns(recording, steps, curves.next.argmax(1), change, onset)

    def alerts(
        self, footages: Iterable[Footage], watch: Sequence[Watch], thresholds: Sequence[float]
    ) -> Iterator[tuple[int, list[Events]]]:
        """For each recording, when which watch was raised: as given, then at each threshold."""
        watches = Watches(self.info, self.calibration, watch)
        blocks = self._sweep(footages, Question(watch=tuple(watch[:1])))
        for recording, own in groupby(blocks, lambda block: block.recording):
            parts = [watches.signals(_curves(block.forecast)) for block in own]
            signals = Signals(*map(np.concatenate, zip(*parts, strict=True)))
            levels = [watches.thresholds, *np.array(thresholds)[:, None]]
            yield recording, [self._rising(replay(signals, level)) for level in levels]

    def _rising(self, raised: Array) -> Events:
        steps, watches = np.nonzero(np.diff(raised, axis=0, prepend=False) & raised)
        return Events((steps + 1) * self.info.step, watches)

    def _sweep(self, footages: Iterable[Footage], question: Question) -> Iterator[Block]:
        return sweep(self._engine, (footage.steps() for footage in footages), question)


def _curves(forecast: Forecast) -> Curves:
    assert forecast.curves is not None, "the question was checked against the model"
    return forecast.curves
