"""What a streamed answer costs with no server around it, in CPU time on one thread."""

import os
import time

os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np

from benchmarks.load import memory_mb
from benchmarks.paper_tos import FEATURES, STEPS, bundle, graph
from benchmarks.untrained import kept_bundle
from foreact.runtime import load
from foreact.runtime.onnx import open_session

AT, TIMELINE = {"horizon": 10, "output": "at"}, {"horizon": 60}


def cpu_ms(work, seconds=0.6):
    """The median of five rounds."""
    work()
    rounds = []
    for _ in range(5):
        began, count = time.process_time(), 0
        while not count or time.process_time() < began + seconds / 5:
            work()
            count += 1
        rounds.append((time.process_time() - began) / count * 1000)
    return float(np.median(rounds))


def step_cost(model, history, question):
    stream = model.stream(fps=1, **question)
    stream.send(history)
    return cpu_ms(lambda: stream.send(history[:1]))


def beside_the_plain_form():
    model, plain = load(bundle()), open_session(graph("plain"), "cpu", 1)
    window = np.random.default_rng(0).standard_normal((STEPS, FEATURES), np.float32)
    print("tos at the paper's sizes: horizons, plain form, whole window, streamed step (ms)")
    for count, question in ((1, AT), (60, TIMELINE)):
        inputs = {"steps": window[None], "horizons": np.arange(count, dtype=np.float32) + 0.5}
        theirs = cpu_ms(lambda inputs=inputs: plain.run(None, inputs))
        whole = cpu_ms(lambda question=question: model.anticipate(window, fps=1, **question))
        ours = step_cost(model, window, question)
        print(f"{count:4} {theirs:8.2f} {whole:6.2f} {ours:6.2f}  {theirs / ours:.1f}x")


def over_ten_hours(family):
    model = load(kept_bundle(family, features=128, actions=48))
    history = np.random.default_rng(0).standard_normal((600, 128), np.float32)
    scratch = cpu_ms(lambda: model.anticipate(history, fps=1, **AT))
    step = step_cost(model, history, AT)
    print(
        f"{family}, online, 10 min: {scratch:.2f} ms from scratch, "
        f"{step:.3f} streamed, {scratch / step:.1f}x"
    )
    stream = model.stream(fps=1, **AT)
    stream.send(history)
    for hour in range(1, 11):
        began = time.process_time()
        for second in range(3600):
            stream.send(history[second % 600, None])
        if hour in (1, 5, 10):
            cost = (time.process_time() - began) / 3.6
            print(f"  hour {hour:2}: {cost:.3f} ms a step, {memory_mb(os.getpid()):.1f} MB")


if __name__ == "__main__":
    beside_the_plain_form()
    for family in ("tos", "anticipatr"):
        over_ten_hours(family)
