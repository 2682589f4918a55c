"""What an answer costs with no server around it, in CPU time on one thread.

python -m benchmarks.in_process [questions] [paper] [hours]
"""

import os
import sys
import time

import numpy as np

from benchmarks.load import memory_mb
from benchmarks.paper_tos import FEATURES, STEPS, bundle, graph
from benchmarks.untrained import kept_bundle
from foreact.core.input.steps import Observation
from foreact.core.question import Question
from foreact.runtime import load
from foreact.runtime.forecaster import Forecaster
from foreact.runtime.job import run_round
from foreact.runtime.onnx import open_session

AT, TIMELINE = {"horizon": 10, "output": "at"}, {"horizon": 60}


def questions(model):
    actions = model.info.actions
    watches = [
        {"name": str(n), "actions": [actions[(n + k) % len(actions)] for k in range(3)], "lead": 8}
        for n in range(50)
    ]
    return {
        "one horizon": AT,
        "60 s timeline": TIMELINE,
        "set": {"horizon": 60, "output": "set", "top_k": 5},
        "when and next": {"output": ["when", "next"]},
        "50 watches": {"watch": watches},
    }


def timed_ms(work, seconds=0.4, clock=time.process_time):
    """The median of five rounds."""
    work()
    rounds = []
    for _ in range(5):
        began, count = clock(), 0
        while not count or clock() < began + seconds / 5:
            work()
            count += 1
        rounds.append((clock() - began) / count * 1000)
    return float(np.median(rounds))


def live_ms(model, question, streams, clock=time.process_time):
    """A new step and a decoded answer, for one of so many streams that are stepped together."""
    info, random = model.info, np.random.default_rng(0)
    forecasters = [Forecaster(model.engine, Question(**question)) for _ in range(streams)]
    steps = random.standard_normal((streams, 1, info.step_dim), np.float32)
    if info.input == "labels":
        steps = random.integers(info.feature_dim, size=(streams, 1))
    observations = [Observation(step, None, 1.0) for step in steps]

    def step():
        jobs = list(map(Forecaster.job, forecasters, observations))
        while not all(job.done for job in jobs):
            run_round(jobs)
        for forecaster, job in zip(forecasters, jobs, strict=True):
            forecaster.commit(job)

    return timed_ms(step, clock=clock) / streams


def every_question():
    models = {name: load(name) for name in ("breakfast-tos", "breakfast-anticipatr")}
    large = kept_bundle("tos", features=128, actions=2500, context=3600)
    models["tos, 2,500 actions, 3,600 steps"] = load(large, device="cpu")
    for name, model in models.items():
        print(f"{name}, {model.engine.empty.nbytes / 1000:.1f} KB a stream: alone, among 64 (ms)")
        for title, question in questions(model).items():
            costs = (live_ms(model, question, streams) for streams in (1, 64))
            print(f"  {title:16}" + "".join(f"{cost:8.3f}" for cost in costs), flush=True)


def beside_the_plain_form():
    model, plain = load(bundle(), device="cpu"), open_session(graph("plain"), "cpu", 1)
    window = np.random.default_rng(0).standard_normal((STEPS, FEATURES), np.float32)
    print("tos at the paper's sizes: horizons, plain form, window, streamed, among 64 (ms)")
    for count, question in ((1, AT), (60, TIMELINE)):
        inputs = {"steps": window[None], "horizons": np.arange(count, dtype=np.float32) + 0.5}
        costs = (
            timed_ms(lambda inputs=inputs: plain.run(None, inputs)),
            timed_ms(lambda question=question: model.anticipate(window, fps=1, **question)),
            *(live_ms(model, question, streams) for streams in (1, 64)),
        )
        print(f"{count:4}" + "".join(f"{cost:9.3f}" for cost in costs))


def over_ten_hours():
    model = load(kept_bundle("tos", features=128, actions=48))
    history = np.random.default_rng(0).standard_normal((600, 128), np.float32)
    scratch = timed_ms(lambda: model.anticipate(history, fps=1, **AT))
    print(f"tos, online, 128 features: 10 minutes from scratch take {scratch:.2f} ms")
    stream = model.stream(fps=1, **AT)
    for hour in range(1, 11):
        began = time.process_time()
        for second in range(3600):
            stream.send(history[second % 600, None])
        if hour in (1, 10):
            cost = (time.process_time() - began) / 3.6
            print(f"  hour {hour:2}: {cost:.3f} ms a step, {memory_mb(os.getpid()):.1f} MB")


if __name__ == "__main__":
    parts = {"questions": every_question, "paper": beside_the_plain_form, "hours": over_ten_hours}
    for name in sys.argv[1:] or parts:
        parts[name]()
