import asyncio
import time
from types import SimpleNamespace

import pytest

from foreact.core.input.steps import Observation
from foreact.core.question import Question
from foreact.server.scheduler import MAX_BATCH, Scheduler
from foreact.server.served import Served
from tests.server.talk import frames


@pytest.fixture(scope="module")
def run(bundle):
    """Runs `scenario(submit)` beside a scheduler. `submit(steps)` queues a job of that length."""
    served = Served(
        bundle(input="features"), SimpleNamespace(backend="onnx", device="cpu", threads=1)
    )
    plan = served.plan(Question(horizon=5))

    async def beside_scheduler(scenario):
        scheduler = Scheduler()
        running = asyncio.create_task(scheduler.run())

        def submit(steps, *, live=True, parts=1):
            observation = Observation(frames(steps), None, steps)
            asked = plan._replace(parts=plan.parts * parts)
            return scheduler.submit(served, served.engine.empty, observation, asked, live=live)

        submit.scheduler = scheduler
        await asyncio.wait_for(scenario(submit), 60)
        running.cancel()

    return lambda scenario: asyncio.run(beside_scheduler(scenario))


def test_a_live_step_overtakes_windows_and_replays(run):
    async def scenario(submit):
        earlier = [job for _ in range(150) for job in (submit(40), submit(1, live=False))]
        await submit(1)
        assert sum(job.done() for job in earlier) <= MAX_BATCH
        await asyncio.gather(*earlier)

    run(scenario)


def test_a_window_finishes_however_many_live_steps_keep_coming(run):
    async def scenario(submit):
        backlog = [submit(1) for _ in range(10 * MAX_BATCH)]
        assert (await submit(40)).prediction.observed == 40
        assert not backlog[-1].done()
        await asyncio.gather(*backlog)

    run(scenario)


def test_a_wait_counts_across_all_the_turns_of_a_heavy_question(run, monkeypatch):
    async def scenario(submit):
        heavy, lane = submit(1, parts=10_000), submit.scheduler.live
        clock = SimpleNamespace(monotonic=lambda: time.monotonic() + 100)
        clock.thread_time = time.thread_time
        monkeypatch.setattr("foreact.server.scheduler.time", clock)
        await submit(1)
        while not lane.tickets:
            await asyncio.sleep(0)
        assert lane.lag >= 100
        heavy.cancel()

    run(scenario)
