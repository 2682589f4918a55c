"""The forecast after every step of whole recordings, as a live stream would get it.

A network may give only its newest state, so steps are taken one at a time. To fill the batches,
recordings are cut into stretches that run side by side, each from the state at its beginning.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np

from foreact.core.question import Question
from foreact.core.rows import Rows
from foreact.runtime.curves import Indices
from foreact.runtime.engine import Engine
from foreact.runtime.forecast import Forecast, Tensors
from foreact.runtime.job import not_finite
from foreact.runtime.plan import Part, chunks
from foreact.runtime.state import State, not_finite_streams

STRETCH = 32
"""More steps than a state has spare rows, so that two stretches never share a buffer."""
MOST_STRETCHES = 64
HELD_NUMBERS = 1 << 23


class Block(NamedTuple):
    recording: int
    steps: Indices
    """[T]: the numbers of consecutive steps of it, from 0."""
    forecast: Forecast
    """After each of them."""


class _Stretch(NamedTuple):
    recording: int
    first: int
    steps: Rows
    states: list[State]
    """Before its first step, and after each that has been taken."""


def sweep(engine: Engine, recordings: Iterable[Rows], question: Question) -> Iterator[Block]:
    """Blocks that cover each recording's steps, in order."""
    plan, manifest = engine.plan(question), engine.manifest
    times = 2 * len(manifest.knots) + 3 * len(plan.horizons) + len(plan.widths)
    held = engine.empty.nbytes // 4 + times * len(manifest.all_actions)
    most = min(max(HELD_NUMBERS // (STRETCH * held), 1), MOST_STRETCHES, engine.steps_a_call)
    stretches = _stretches(engine, recordings)
    while batch := list(islice(stretches, most)):
        for _, alike in groupby(batch, lambda stretch: stretch.steps.ndim):
            _take_steps(engine, list(alike))
        for recording, group in groupby(batch, lambda stretch: stretch.recording):
            own = list(group)
            states = [state for stretch in own for state in stretch.states[1:]]
            forecast = Forecast.of(plan, [answers(engine, states, part) for part in plan.parts])
            yield Block(recording, own[0].first + np.arange(len(states)), forecast)


def answers(engine: Engine, states: Sequence[State], part: Part) -> Tensors:
    """`Engine.answer` for any number of states, which must all give finite numbers."""
    calls = [engine.answer(some, part) for some in chunks(states, part.streams)]
    tensors = {name: np.concatenate([call[name] for call in calls]) for name in calls[0]}
    if not_finite_streams(tensors.values()):
        raise not_finite()
    return tensors


def advanced(engine: Engine, states: Sequence[State], steps: Sequence[Rows]) -> list[State]:
    """`Engine.advance` for streams that must all give finite numbers."""
    finite = [state for state in engine.advance(states, steps) if state is not None]
    if len(finite) < len(states):
        raise not_finite()
    return finite


def _stretches(engine: Engine, recordings: Iterable[Rows]) -> Iterator[_Stretch]:
    for recording, steps in enumerate(recordings):
        state = engine.empty
        for first in range(0, len(steps), STRETCH):
            passed = steps[max(first - STRETCH, 0) : first]
            for begin in range(0, len(passed), engine.chunk):
                [state] = advanced(engine, [state], [passed[begin : begin + engine.chunk]])
            yield _Stretch(recording, first, steps[first : first + STRETCH], [state])


def _take_steps(engine: Engine, stretches: Sequence[_Stretch]) -> None:
    for step in range(max(len(stretch.steps) for stretch in stretches)):
        going = [stretch for stretch in stretches if step < len(stretch.steps)]
        steps = [stretch.steps[step : step + 1] for stretch in going]
        states = advanced(engine, [stretch.states[-1] for stretch in going], steps)
        for stretch, state in zip(going, states, strict=True):
            stretch.states.append(state)
