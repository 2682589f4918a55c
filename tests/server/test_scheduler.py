import asyncio

import pytest

from foreact.core.input.steps import Observation
from foreact.core.question import Question
from foreact.runtime.forecaster import Forecaster
from foreact.server import scheduler as scheduling
from foreact.server.loaded_model import LoadedModel
from foreact.server.scheduler import MAX_BATCH, Scheduler
from foreact.server.settings import Settings
from tests.server.talk import frames

LIGHT = Question(horizon=5)
HEAVY = Question(horizon=[1 + step / 20 for step in range(1024)], output="at", top_k=6)


@pytest.fixture(scope="module")
def run(bundle):
    """Runs `scenario(submit)` beside a scheduler. `submit(steps)` queues a job of that length."""
    loaded = LoadedModel(bundle(input="features"), Settings())

    async def beside_scheduler(scenario):
        scheduler = Scheduler()
        running = asyncio.create_task(scheduler.run())

        def submit(steps, *, live=True, question=LIGHT):
            observation = Observation(frames(steps), None, steps)
            job = Forecaster(loaded.engine, question).job(observation)
            return scheduler.submit(loaded, job, live=live and steps == 1)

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


def test_a_light_step_overtakes_heavy_questions(run):
    async def scenario(submit):
        heavy = [submit(1, question=HEAVY) for _ in range(8)]
        await submit(1)
        assert sum(job.done() for job in heavy) <= 1
        await asyncio.gather(*heavy)

    run(scenario)


@pytest.mark.parametrize("steps", [1, 5])
def test_a_batch_waits_to_be_as_large_as_the_last_but_only_so_long(run, monkeypatch, steps):
    def wait_at_most(seconds):
        for name in ("GATHER_SECONDS", "MOST_GATHER_SECONDS"):
            monkeypatch.setattr(scheduling, name, seconds)

    async def scenario(submit):
        wait_at_most(600)
        for callers in (1, 1, 3, 3):
            await asyncio.gather(*(submit(steps) for _ in range(callers)))
        early = [submit(steps), submit(steps)]
        assert not (await asyncio.wait(early, timeout=0.1))[0]
        wait_at_most(0.1)
        await asyncio.gather(*early, submit(steps))
        await submit(steps)

    run(scenario)
