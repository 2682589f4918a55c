"""A bundle's three graphs, run on batches of streams. It knows no family."""

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from threading import Lock
from typing import Any, TypeVar

import numpy as np
from cachetools import LRUCache, cached

from foreact.core.errors import InputError
from foreact.core.info import ModelInfo
from foreact.core.manifest import Manifest
from foreact.core.question import Question
from foreact.core.rows import Floats, Rows, one_hot
from foreact.runtime.backend import Backend
from foreact.runtime.decode import Forecast, assemble
from foreact.runtime.plan import Part, Plan, make_plan
from foreact.runtime.state import Reader, State

# Numbers in flight in one call: what the CPU's caches hold, and enough to fill a GPU.
BUDGET = {"cpu": 1 << 20, "cuda": 1 << 25}
MAX_CHUNK = 128
CACHED_QUESTIONS = 128
CACHED_TERM_BYTES = 16 << 20

Result = TypeVar("Result")


class Engine:
    def __init__(self, manifest: Manifest, backend: Backend) -> None:
        self.manifest = manifest
        self.backend = backend
        self.info = ModelInfo.model_validate({**dict(manifest), "device": backend.device})
        self.empty = State.empty(manifest.rings)
        """The state of a stream that has seen nothing."""
        budget = BUDGET[backend.device]
        self.steps_a_call = max(budget // manifest.footprint.step, 1)
        """How many steps one call of `advance` should take, over all its streams."""
        self.chunk = min(self.steps_a_call, MAX_CHUNK)
        """How many of them from one stream."""
        self._plan = lru_cache(CACHED_QUESTIONS)(partial(_plan, self.info, manifest, budget))
        terms = LRUCache[Any, Any](CACHED_TERM_BYTES, lambda terms: sum(t.nbytes for t in terms))
        self._terms = cached(terms, lock=Lock())(partial(_condition, backend))
        self._for_advance = Reader(manifest.rings, "advance")
        self._for_answer = Reader(manifest.rings, "answer")

    def plan(self, question: Question) -> Plan:
        """The `Plan` for a question, or an `InputError` if the model cannot answer it."""
        return self._plan(question.with_raised(None))

    def advance(self, states: Sequence[State], steps: Sequence[Rows]) -> list[list[Floats] | None]:
        """Each stream's new state rows, or None if they are not finite. All bring as many steps."""
        batch = np.array([one_hot(rows, self.manifest.feature_dim) for rows in steps])
        outputs = self.backend.run("advance", [batch, *self._for_advance(states)])
        return [
            [output[stream] for output in outputs] if finite else None
            for stream, finite in enumerate(_finite(outputs))
        ]

    def answer(self, states: Sequence[State], part: Part) -> list[Forecast | None]:
        """Each stream's answer to one part of a question, or None if it is not finite."""
        outputs = self.backend.run("answer", [*self._for_answer(states), *self._terms(part)])
        current, at, begins, start = outputs
        at = at.reshape(len(states), -1, at.shape[-1])
        return [
            Forecast(current[stream], at[stream], begins[stream], start[stream]) if finite else None
            for stream, finite in enumerate(_finite(outputs))
        ]

    def sweep(self, steps: Rows, question: Question) -> Iterator[Forecast]:
        """The forecast after every one of a recording's steps, as a live stream would get it."""
        plan, state = self.plan(question), self.empty
        for begin in range(0, len(steps), self.chunk):
            [rows] = all_finite(self.advance([state], [steps[begin : begin + self.chunk]]))
            states = [
                state := state.extended([ring[step : step + 1] for ring in rows])
                for step in range(len(rows[0]))
            ]
            by_part = [self._answer_all(states, part) for part in plan.parts]
            yield from (assemble(plan, parts) for parts in zip(*by_part, strict=True))

    def _answer_all(self, states: Sequence[State], part: Part) -> Iterator[Forecast]:
        for begin in range(0, len(states), part.streams):
            yield from all_finite(self.answer(states[begin : begin + part.streams], part))


def all_finite(results: Sequence[Result | None]) -> Iterator[Result]:
    """For a caller to whom one stream's failure is a failure of all."""
    for result in results:
        if result is None:
            raise not_finite()
        yield result


def not_finite() -> InputError:
    return InputError(
        "these frames overflow the model; are they on the scale of its training data?",
        code="not_finite",
    )


def _plan(info: ModelInfo, manifest: Manifest, budget: int, question: Question) -> Plan:
    info.check(question)
    return make_plan(manifest, question, budget)


def _condition(backend: Backend, part: Part) -> Sequence[Floats]:
    # Any horizon above 0 may be asked, and float32 must not round it to 0.
    inputs = [np.array([seconds], np.float32).clip(1e-9) for seconds in (part.horizons, part.times)]
    return backend.run("condition", inputs)


def _finite(outputs: Sequence[Floats]) -> list[bool]:
    """For each stream of a batch, whether all its numbers are finite."""
    streams = len(outputs[0])
    masks = [np.isfinite(output).reshape(streams, -1) for output in outputs]
    finite: list[bool] = np.logical_and.reduce(np.concatenate(masks, axis=1), axis=1).tolist()
    return finite
