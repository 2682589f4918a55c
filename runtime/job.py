"""The work that one message orders, cut into short calls that other streams can share."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Self

from foreact.core.errors import InputError
from foreact.core.input.steps import Observation
from foreact.core.prediction import Prediction
from foreact.core.rows import Rows
from foreact.runtime.decode import decode, decode_more
from foreact.runtime.engine import Engine
from foreact.runtime.forecast import Forecast, Tensors
from foreact.runtime.plan import Part, Plan, chunks
from foreact.runtime.state import State, not_finite_streams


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
        count, context = len(steps), self.engine.context_steps
        self._steps = (steps[-context:] if count > context else steps) if count else None
        self._partial = None if self.plan is None else partial
        self._answered: tuple[Tensors, ...] = ()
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

    def _next_chunk(self) -> Rows:
        steps, chunk = self._steps, self.engine.chunk
        assert steps is not None
        if len(steps) <= chunk:
            self._steps = None
            return steps
        self._steps = steps[chunk:]
        return steps[:chunk]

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
    _advance([(job, job._next_chunk()) for job in jobs if job._steps is not None], kept=True)
    jobs = [job for job in jobs if job._steps is None and not job.done]
    _advance([(job, job._partial) for job in jobs if job._partial is not None], kept=False)

    # A whole forecast also answers nearer questions, so all that ask one model share a call.
    asking: defaultdict[Engine | Part, list[Job]] = defaultdict(list)
    parts: dict[Engine | Part, Part] = {}
    for job in jobs:
        if job._forecast is not None:
            job._decode_more(job._forecast)
        elif job.plan is None:
            job.done = True
        elif not job.done:
            part = job.plan.parts[len(job._answered)]
            asking[call := job.engine if part.knots else part].append(job)
            if parts.setdefault(call, part).knots < part.knots:
                parts[call] = part
    for call, part in parts.items():
        for group in chunks(asking[call], part.streams):
            _answer(group, part)


def _advance(orders: Iterable[tuple[Job, Rows]], *, kept: bool) -> None:
    """Take each job's steps, for good if they are `kept`. It fails if its state is not finite."""
    groups: defaultdict[tuple[Engine, tuple[int, ...]], list[tuple[Job, Rows]]] = defaultdict(list)
    for order in orders:
        groups[order[0].engine, order[1].shape].append(order)
    for (engine, shape), alike in groups.items():
        for group in chunks(alike, engine.steps_a_call // shape[0]):
            jobs, steps = zip(*group, strict=True)
            states = engine.advance([job.state for job in jobs], steps)
            for job, state in zip(jobs, states, strict=True):
                if state is None:
                    job._fail()
                elif kept:
                    job.state = job._now = state
                else:
                    job._now, job._partial = state, None


def _answer(jobs: Sequence[Job], part: Part) -> None:
    tensors = jobs[0].engine.answer([job._now for job in jobs], part)
    for row in not_finite_streams(tensors.values()):
        jobs[row]._fail()
    by_plan: defaultdict[Plan, list[int]] = defaultdict(list)
    for row, job in enumerate(jobs):
        if job.plan is not None and not job.done:
            by_plan[job.plan].append(row)
    for plan, rows in by_plan.items():
        for some in chunks(rows, plan.streams):
            if len(some) == len(jobs):
                _deliver(jobs, plan, tensors)
            else:
                own = {name: tensor[some] for name, tensor in tensors.items()}
                _deliver([jobs[row] for row in some], plan, own)


def _deliver(jobs: Sequence[Job], plan: Plan, tensors: Tensors) -> None:
    """Jobs that need several rounds for their parts, or to be decoded, come one at a time."""
    parts = (*jobs[0]._answered, tensors)
    if len(parts) < len(plan.parts):
        jobs[0]._answered = parts
        return
    forecast, done = Forecast.of(plan, parts), plan.rounds == 1
    observed = [job._observation.observed for job in jobs]
    predictions = decode(forecast, observed, [job.raised for job in jobs])
    for job, prediction in zip(jobs, predictions, strict=True):
        job.prediction, job.done = prediction, done
    if not done:
        jobs[0]._forecast = forecast
