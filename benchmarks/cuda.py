"""CUDA against the CPU: the same answers, and how long each takes, at the papers' sizes.

python -m benchmarks.cuda [DEVICE]. With "cpu" it checks only itself.
"""

import sys
import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks import paper_tos
from benchmarks.in_process import TIMELINE, live_ms
from benchmarks.untrained import kept_bundle
from foreact.core.errors import SetupError
from foreact.export.parity import check_parity
from foreact.model.card import load_deployed
from foreact.runtime import EMBEDDED, load
from foreact.training.config import make_config
from foreact.training.train import train
from tests import synthetic

BUNDLES = {
    "tos, paper": paper_tos.bundle,
    "breakfast-tos": lambda: EMBEDDED["breakfast-tos"],
    "breakfast-anticipatr": lambda: EMBEDDED["breakfast-anticipatr"],
    "anticipatr, paper": lambda: kept_bundle(
        "anticipatr", "paper", features=2048, actions=48, context=64
    ),
}


def timings(model):
    """Wall-clock time, since the CPU waits for the GPU."""
    alone, many = (live_ms(model, TIMELINE, count, time.perf_counter) for count in (1, 256))
    return f"{alone:.2f} ms alone, {1000 / many:,.0f} answers a second among 256"


def serving(name, bundle, device):
    reference, network = load(bundle, device="cpu"), load_deployed(bundle)[1]
    print(f"{name}, a new step and a 60 s timeline\n  onnx on one CPU thread: {timings(reference)}")
    for backend, replayed in product(("onnx", "torchscript"), (False, True)):
        title = f"{backend} on {device}" + ", CUDA graphs" * replayed
        try:
            model = load(bundle, backend=backend, device=device, cuda_graphs=replayed)
        except SetupError as error:
            print(f"  {title}: not run: {error}")
            continue
        gap = check_parity(reference.engine, {title: model.engine}, network)
        print(f"  {title}: {timings(model)}; differs by {gap:.1e}")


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
