"""One stream's state, standing question and raised watches, and how an observation moves them.

In process, in the server and in evaluation, a stream is stepped here.
"""

from foreact.core.input.steps import Observation
from foreact.core.prediction import Prediction, raised_after
from foreact.core.question import Question
from foreact.runtime.engine import Engine
from foreact.runtime.job import Job


class Forecaster:
    """It takes one job at a time, and changes only when that job has wholly succeeded."""

    __slots__ = ("engine", "plan", "raised", "state")

    def __init__(self, engine: Engine, question: Question) -> None:
        self.engine = engine
        self.plan = engine.plan(question)
        self.state = engine.empty
        self.raised = frozenset(question.raised or ())

    def job(
        self, observation: Observation, question: Question | None = None, *, answer: bool = True
    ) -> Job:
        """The work of taking in `observation` and answering. `question` replaces the standing
        one, and the watches that it names again stay raised, unless it says which are."""
        plan, raised = self.plan, self.raised
        if question is not None:
            plan = self.engine.plan(question)
            if question.raised is None:
                question = question.with_raised(raised)
            raised = frozenset(question.raised or ())
        return Job(self.engine, self.state, observation, plan if answer else None, raised)

    def commit(self, job: Job) -> Prediction | None:
        """Take over the result of a job that is done and has no error."""
        self.state = job.state
        if job.plan is not None and job.prediction is not None:
            self.plan = job.plan
            self.raised = raised_after(job.raised, job.prediction.alerts)
        return job.prediction

    def take(self, observation: Observation) -> None:
        """Take in steps, now and alone, without answering."""
        self.commit(self.job(observation, answer=False).run())

    def answer(self, observation: Observation, question: Question | None = None) -> Prediction:
        """Take in steps, if there are any, and answer: now and alone."""
        prediction = self.commit(self.job(observation, question).run())
        assert prediction is not None
        return prediction

    def reset(self) -> None:
        """Begin a new activity, in which no watch is raised."""
        self.state, self.raised = self.engine.empty, frozenset()
