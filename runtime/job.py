"""The work that one message orders, cut into short calls that other streams can share."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Self

from foreact.core.errors import InputError
from foreact.core.input.steps import Observation
from foreact.core.prediction import Prediction
from foreact.core.rows import Rows
from foreact.runtime.decode import decode, decode_more
from foreact.runtime.engine import Engine
from foreact.runtime.forecast import Forecast, Tensors
from foreact.runtime.plan import Part, Plan
from foreact.runtime.state import State, finite_streams


class Job:
    """Advance `state` by an observation and, given a plan, answer it.

    Once `done`, it holds either an `error`, or the new `state` and any `prediction`. The state that
    it was given stays valid, so a stream that keeps it has lost nothing to a failed job.
    """

    def __init__(
        self,
        engine: Engine,
        state: State,
        observation: Observation,
        plan: Plan | None,
        raised: frozenset[str] = frozenset(),
    ) -> None:
        self.engine, self.plan, self.raised = engine, plan, raised
        self._given, self._observation = state, observation
        self.restart()

    def restart(self) -> None:
        """Forget all work done so far, as after a back end that failed in the middle of a batch."""
        steps, partial, _ = self._observation
        self.state = self._now = self._given
        self.prediction: Prediction | None = None
        self.error: InputError | None = None
        context = self.engine.info.context_steps
        self._steps = (steps[-context:] if len(steps) > context else steps) if len(steps) else None
        self._partial = None if self.plan is None else partial
        self._answered: list[Tensors] = []
        self._forecast: Forecast | None = None
        self._turn = 0
        self.done = self._steps is None and self.plan is None

    @property
    def weight(self) -> float:
        """Roughly the share of one full graph call that a round of this job takes."""
        steps = min(len(self._observation.steps), self.engine.chunk) / self.engine.steps_a_call
        return steps if self.plan is None else steps + self.plan.cost

    def run(self) -> Self:
        """Do all the work now, alone, and raise its error if there is one."""
        while not self.done:
            run_round([self])
        if self.error is not None:
            raise self.error
        return self

    def _decode_more(self, forecast: Forecast) -> None:
        assert self.prediction is not None
        self._turn += 1
        decode_more(forecast, self.prediction, self._turn)
        self.done = self._turn == forecast.plan.rounds - 1

    def _fail(self) -> None:
        self.state, self.error, self.done = self._given, not_finite(), True


def not_finite() -> InputError:
    return InputError(
        "these frames overflow the model; are they on the scale of its training data?",
        code="not_finite",
    )


def run_round(jobs: Iterable[Job]) -> None:
    """Take a chunk of each unfinished job's steps and, if those were its last, answer one part of
    its question. A live step takes one round.

    Jobs share a call only if they need the very same shape, so nothing is padded and no answer
    depends on its batch-mates.
    """
    jobs = [job for job in jobs if not job.done]
    chunks = [(job, job._steps[: job.engine.chunk]) for job in jobs if job._steps is not None]
    for job, state in _advance(chunks):
        job.state = job._now = state
        steps, chunk = job._steps, job.engine.chunk
        job._steps = steps[chunk:] if steps is not None and len(steps) > chunk else None
        job.done = job._steps is None and job.plan is None

    jobs = [job for job in jobs if job._steps is None and not job.done]
    if partials := [(job, job._partial) for job in jobs if job._partial is not None]:
        for job, state in _advance(partials):
            job._now, job._partial = state, None

    asking: defaultdict[Part, list[Job]] = defaultdict(list)
    for job in jobs:
        if job._forecast is not None:
            job._decode_more(job._forecast)
        elif job.plan is not None and not job.done:
            asking[job.plan.parts[len(job._answered)]].append(job)
    for part, group in asking.items():
        for begin in range(0, len(group), part.streams):
            _answer(group[begin : begin + part.streams], part)


def _advance(orders: Iterable[tuple[Job, Rows]]) -> Iterator[tuple[Job, State]]:
    """Each job's state after its steps. A job whose state is not finite fails instead."""
    groups: defaultdict[tuple[Engine, tuple[int, ...]], list[tuple[Job, Rows]]] = defaultdict(list)
    for order in orders:
        groups[order[0].engine, order[1].shape].append(order)
    for (engine, shape), group in groups.items():
        most = max(engine.steps_a_call // shape[0], 1)
        for begin in range(0, len(group), most):
            jobs, steps = zip(*group[begin : begin + most], strict=True)
            states = engine.advance([job.state for job in jobs], steps)
            for job, state in zip(jobs, states, strict=True):
                if state is None:
                    job._fail()
                else:
                    yield job, state


def _answer(jobs: Sequence[Job], part: Part) -> None:
    tensors = jobs[0].engine.answer([job._now for job in jobs], part)
    by_plan: defaultdict[Plan, list[int]] = defaultdict(list)
    for row, finite in enumerate(finite_streams(list(tensors.values()))):
        if finite and (plan := jobs[row].plan) is not None:
            by_plan[plan].append(row)
        else:
            jobs[row]._fail()
    for plan, rows in by_plan.items():
        for begin in range(0, len(rows), plan.streams):
            some = rows[begin : begin + plan.streams]
            own = tensors
            if len(some) < len(jobs):
                own = {name: tensor[some] for name, tensor in tensors.items()}
            _deliver([jobs[row] for row in some], plan, own)


def _deliver(jobs: Sequence[Job], plan: Plan, tensors: Tensors) -> None:
    """Jobs that need several rounds for their parts, or to be decoded, come one at a time."""
    parts = jobs[0]._answered
    parts.append(tensors)
    if len(parts) < len(plan.parts):
        return
    forecast = Forecast.of(plan, parts)
    observed = [job._observation.observed for job in jobs]
    predictions = decode(forecast, observed, [job.raised for job in jobs])
    for job, prediction in zip(jobs, predictions, strict=True):
        job.prediction, job.done = prediction, plan.rounds == 1
    if plan.rounds > 1:
        jobs[0]._forecast = forecast
    else:
        parts.clear()
