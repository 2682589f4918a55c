"""CUDA against the CPU: the same answers, and how long each takes, at the papers' sizes.

python -m benchmarks.cuda [DEVICE]. With "cpu" it checks only itself.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks import paper_tos
from benchmarks.untrained import kept_bundle
from foreact.core.errors import SetupError
from foreact.core.input.steps import Observation
from foreact.core.question import Question
from foreact.export.parity import check_parity
from foreact.model.card import load_network
from foreact.runtime import load
from foreact.runtime.job import Job, run_round
from foreact.training.config import make_config
from foreact.training.train import train
from tests import synthetic

BUNDLES = {
    "tos, paper": paper_tos.bundle,
    "tos, online": lambda: kept_bundle("tos", features=128, actions=48),
    "anticipatr, online": lambda: kept_bundle("anticipatr", features=128, actions=48),
    "anticipatr, paper": lambda: kept_bundle(
        "anticipatr", "paper", features=2048, actions=48, context=64
    ),
}


def ms_an_answer(engine, streams):
    plan = engine.plan(Question(horizon=60))
    step = Observation(np.ones((1, engine.manifest.feature_dim), np.float32), None, 1.0)
    times = []
    while len(times) < 2 or sum(times) < 1:
        began, jobs = (
            time.perf_counter(),
            [Job(engine, engine.empty, step, plan) for _ in range(streams)],
        )
        while not jobs[-1].done:
            run_round(jobs)
        times.append(time.perf_counter() - began)
    return min(times) / streams * 1000


def timings(engine):
    return f"{ms_an_answer(engine, 1):.2f} ms, {ms_an_answer(engine, 16):.2f} among 16"


def serving(name, bundle, device):
    reference, network = load(bundle, device="cpu").engine, load_network(bundle)[1]
    print(f"{name}, a new step and a 60 s timeline\n  onnx on one CPU thread: {timings(reference)}")
    for backend in ("onnx", "torchscript"):
        try:
            engine = load(bundle, backend=backend, device=device).engine
        except SetupError as error:
            print(f"  {backend}: not run: {error}")
            continue
        gap = check_parity(reference, {backend: engine}, network)
        print(f"  {backend} on {device}: {timings(engine)}; differs by {gap:.1e}")


def training(family, preset, steps, where):
    config = make_config(model=family, preset=preset, max_steps=steps, refit=0)
    ticks = []

    def tick(stage, done, total):
        if stage == "training":
            ticks.append(time.perf_counter())

    with tempfile.TemporaryDirectory() as run:
        dataset = synthetic.scripted(features=True)
        card = train(dataset, config, Path(run), device=where, progress=tick)
    pace, loss = 1000 * np.median(np.diff(ticks)), card.training.validation["loss"]
    print(f"{family}, {preset}, on {where}: {pace:.0f} ms a step; loss {loss} after {steps}")


def main(device="cuda"):
    for name, bundle in BUNDLES.items():
        serving(name, bundle(), device)
    for family, preset in (("tos", "online"), ("anticipatr", "online"), ("tos", "paper")):
        for where in dict.fromkeys(("cpu", device)):
            training(family, preset, 100, where)
    if device != "cpu":
        training("anticipatr", "paper", 100, device)


if __name__ == "__main__":
    main(*sys.argv[1:])
