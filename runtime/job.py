"""The work that one message orders, cut into short calls that other streams can share."""

from collections import defaultdict
from collections.abc import Generator, Iterable
from typing import Any, TypeAlias

from foreact.core.errors import InputError
from foreact.core.input.steps import Observation
from foreact.core.prediction import Prediction
from foreact.core.rows import Rows
from foreact.runtime.decode import assemble, decode
from foreact.runtime.engine import Engine, not_finite
from foreact.runtime.plan import Part, Plan
from foreact.runtime.state import State

Call: TypeAlias = tuple[State, Rows | Part]
"""A state, with the steps to advance it by or the part of a question to answer from it."""


class Job:
    """Advance `state` by an observation and, given a plan, answer it.

    Once `done`, it holds either an `error`, or the new `state` and any `prediction`. The state that
    it was given stays valid, so a stream that keeps it has lost nothing to a failed job.
    """

    __slots__ = (
        "_call",
        "_calls",
        "_order",
        "done",
        "engine",
        "error",
        "plan",
        "prediction",
        "raised",
        "state",
    )

    def __init__(
        self,
        engine: Engine,
        state: State,
        observation: Observation,
        plan: Plan | None,
        raised: frozenset[str] = frozenset(),
    ) -> None:
        self.engine, self.plan, self.raised = engine, plan, raised
        self._order = state, observation
        self.restart()

    def restart(self) -> None:
        """Forget all work done so far, as after a back end that failed in the middle of a batch."""
        self.state, observation = self._order
        self.done = False
        self.prediction: Prediction | None = None
        self.error: InputError | None = None
        self._calls = self._work(self.state, observation, self.plan)
        self._resume(None)

    @property
    def weight(self) -> float:
        """Roughly the share of one full graph call that a round of this job takes."""
        steps = min(len(self._order[1].steps), self.engine.chunk) / self.engine.steps_a_call
        return steps if self.plan is None else max(steps, 1 / self.plan.parts[0].streams)

    def run(self) -> "Job":
        """Do all the work now, alone, and raise its error if there is one."""
        while not self.done:
            run_round([self])
        if self.error is not None:
            raise self.error
        return self

    def finish(self) -> Prediction | None:
        return self.run().prediction

    def _work(
        self, state: State, observation: Observation, plan: Plan | None
    ) -> Generator[Call, Any, None]:
        manifest, chunk = self.engine.manifest, self.engine.chunk
        steps = observation.steps[-manifest.context_steps :]
        for begin in range(0, len(steps), chunk):
            state = state.extended((yield state, steps[begin : begin + chunk]))
        if plan is not None:
            now = state
            if observation.partial is not None:
                now = state.extended((yield state, observation.partial))
            parts = []
            for part in plan.parts:
                parts.append((yield now, part))
            self.prediction = decode(manifest, plan, assemble(plan, parts), observation.observed)
        self.state = state

    def _resume(self, result: object) -> None:
        try:
            self._call = self._calls.send(result)
        except StopIteration:
            self.done = True

    def _receive(self, result: object) -> None:
        if result is None:
            self._calls.close()
            self.error, self.done = not_finite(), True
        else:
            self._resume(result)


def run_round(jobs: Iterable[Job]) -> None:
    """Make the next call of every unfinished job. A live step takes two rounds.

    Jobs share a call only if they need the very same shape, so nothing is padded and no answer
    depends on its batch-mates.
    """
    groups: defaultdict[tuple[Engine, int | Part], list[Job]] = defaultdict(list)
    for job in jobs:
        if not job.done:
            work = job._call[1]
            groups[job.engine, work if isinstance(work, Part) else len(work)].append(job)
    for (engine, shape), group in groups.items():
        most = shape.streams if isinstance(shape, Part) else max(engine.steps_a_call // shape, 1)
        for begin in range(0, len(group), most):
            batch = group[begin : begin + most]
            states, works = zip(*(job._call for job in batch), strict=True)
            results = (
                engine.answer(states, shape)
                if isinstance(shape, Part)
                else engine.advance(states, works)
            )
            for job, result in zip(batch, results, strict=True):
                job._receive(result)
