"""A bundle's graphs, run on batches of streams. It knows no family."""

from collections.abc import Sequence
from functools import partial
from threading import Lock
from typing import Any

import numpy as np
from cachetools import LRUCache, cached

from foreact.core.info import ModelInfo
from foreact.core.manifest import Manifest
from foreact.core.question import Question
from foreact.core.rows import Floats, Rows, one_hot
from foreact.runtime.backend import Backend
from foreact.runtime.forecast import Tensors
from foreact.runtime.plan import Part, Plan
from foreact.runtime.state import Layout, State

# Numbers in flight in one call: what the CPU's caches hold, and enough to fill a GPU.
BUDGET = {"cpu": 1 << 21, "cuda": 1 << 25}
CACHED_PLAN_ITEMS = 1 << 18
CACHED_TERM_BYTES = 16 << 20


class Engine:
    def __init__(self, manifest: Manifest, backend: Backend) -> None:
        self.manifest = manifest
        self.backend = backend
        self.info = ModelInfo.model_validate(
            {**dict(manifest), "device": backend.device, "outputs": manifest.outputs}
        )
        self._layout = Layout(manifest.rings)
        self.empty = self._layout.empty
        """The state of a stream that has seen nothing."""
        self.context_steps = manifest.context_steps
        budget = BUDGET[backend.device]
        self.steps_a_call = max(budget // manifest.footprint.step, 1)
        """How many steps one call of `advance` should take, over all its streams."""
        self.chunk = min(self.steps_a_call, manifest.footprint.chunk)
        """How many of them from one stream."""
        self._knots = np.array([[manifest.knots]], np.float32)
        plans = LRUCache[Any, Plan](CACHED_PLAN_ITEMS, _items_held)
        self._plan = cached(plans, lock=Lock())(partial(_plan, self.info, manifest, budget))
        terms = LRUCache[Any, Any](CACHED_TERM_BYTES, lambda terms: sum(t.nbytes for t in terms))
        self._terms = cached(terms, lock=Lock())(partial(_condition, backend))

    def plan(self, question: Question) -> Plan:
        """The `Plan` for a question, or an `InputError` if the model cannot answer it."""
        return self._plan(question.with_raised(None))

    def advance(self, states: Sequence[State], steps: Sequence[Rows]) -> list[State | None]:
        """Each stream's next state, or None if it is not finite. All bring as many steps, and in
        the same form."""
        rows = one_hot(steps[0] if len(steps) == 1 else np.concatenate(steps), self.info.step_dim)
        batch = rows.reshape(len(steps), -1, rows.shape[1])
        short, rings = self._layout.gather(states, "advance")
        outputs = self.backend.run("advance", [batch, *rings])
        return self._layout.extend(states, short, outputs, batch.shape[1])

    def answer(self, states: Sequence[State], part: Part) -> Tensors:
        """The streams' answers to one part of a question. They may not be finite."""
        _, inputs = self._layout.gather(states, "answer")
        inputs += [self._knots[..., 1 : part.knots]] if part.knots else self._terms(part)
        return dict(zip(self.manifest.tensors, self.backend.run("answer", inputs), strict=True))


def _plan(info: ModelInfo, manifest: Manifest, budget: int, question: Question) -> Plan:
    info.check(question)
    return Plan(manifest, question, budget)


def _items_held(plan: Plan) -> int:
    """Large questions count for more, so that they cannot fill the memory."""
    question = plan.question
    lists = [question.exclude, question.actions, *(question.groups or {}).values()]
    lists += [watch.actions for watch in question.watch or ()]
    return 1024 + len(plan.edges) + plan.watches.members.size + sum(map(len, lists))


def _condition(backend: Backend, part: Part) -> Sequence[Floats]:
    # Any horizon above 0 may be asked, and float32 must not round it to 0.
    inputs = [np.array([seconds], np.float32).clip(1e-9) for seconds in (part.horizons, part.times)]
    return backend.run("condition", inputs)
