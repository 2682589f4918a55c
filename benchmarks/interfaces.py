"""Everything that a user calls, small and large: median wall-clock milliseconds.

python -m benchmarks.interfaces [calls] [commands]
"""

import asyncio
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np
import psutil

from benchmarks.in_process import questions
from benchmarks.untrained import ROOT, kept_bundle
from foreact.clients import AsyncClient, Client
from foreact.runtime import load
from tests import synthetic
from tests.servers import FOREACT, serving

SIZES = {"8-d, 5 actions": (8, 5, 600), "4096-d, 2,500 actions": (4096, 2500, 3600)}
"""Features, actions, and the steps of the context."""
WINDOWS = {"1 min, 1 fps": (60, 1), "1 min, 30 fps": (1800, 30), "10 h, 1 fps": (36_000, 1)}


def median_ms(work, *arguments, seconds=0.15, **keywords):
    times = []
    while len(times) < 3 or sum(times) < seconds:
        began = time.perf_counter()
        work(*arguments, **keywords)
        times.append(time.perf_counter() - began)
    return statistics.median(times) * 1000


class Blocking:
    """An `AsyncClient` or its stream, driven to the end of each call."""

    def __init__(self, inner, runner):
        self.inner, self.runner = inner, runner

    def __getattr__(self, name):
        return lambda *a, **k: self.runner.run(getattr(self.inner, name)(*a, **k))

    def stream(self, **question):
        return Blocking(self.inner.stream(**question), self.runner)

    def __enter__(self):
        self.inner = self.runner.run(self.inner.__aenter__())
        return self

    def __exit__(self, *error):
        self.runner.run(self.inner.__aexit__(*error))


def calls(family, size):
    width, actions, context = SIZES[size]
    bundle = kept_bundle(family, features=width, actions=actions, context=context)
    frames = np.random.default_rng(0).standard_normal((36_000, width), np.float32)
    with (
        serving(bundle) as server,
        asyncio.Runner() as runner,
        Client(server.url) as client,
        Blocking(AsyncClient(server.url), runner) as awaited,
    ):
        callers = {"in process": load(bundle), "Client": client, "AsyncClient": awaited}
        print(f"\n{family}, {size:32}" + "".join(f"{name:>13}" for name in callers))
        asked = questions(callers["in process"])
        for title, fps in (*product(asked, [1]), ("60 s timeline", 30)):
            row = []
            for caller in callers.values():
                with caller.stream(fps=fps, **asked[title]) as stream:
                    row.append(median_ms(stream.send, frames[:fps]))
            show(f"a streamed second, {fps} fps, {title}", row)
        for window, (count, fps) in WINDOWS.items():
            asked = {"features": frames[:count], "fps": fps, "horizon": 60}
            show(
                f"a window of {window}",
                [median_ms(c.anticipate, **asked) for c in callers.values()],
            )


def show(title, row):
    print(f"  {title:42}" + "".join(f"{value:13.2f}" for value in row), flush=True)


def run(*arguments):
    subprocess.run([*FOREACT, *map(str, arguments)], check=True, capture_output=True)


def start_up():
    with serving():
        return time.perf_counter()


def commands():
    print("\ncommands")
    show("--help", [median_ms(run, "--help")])
    show("serve, until ready", [min(-time.perf_counter() + start_up() for _ in range(3)) * 1000])
    with serving() as server:
        process = psutil.Process(server.process.pid)
        time.sleep(1)
        process.cpu_percent()
        time.sleep(5)
        show("serve, idle: % of a core", [process.cpu_percent()])
    example = ROOT / "server" / "page" / "example.txt"
    show(
        "predict", [median_ms(run, "predict", "breakfast-tos", example, "--fps=1", "--horizon=60")]
    )
    with tempfile.TemporaryDirectory() as folder:
        data = synthetic.write_mstcn(synthetic.scripted(20, features=True), Path(folder, "data"))
        for family in ("tos", "anticipatr"):
            out, bundle = Path(folder, family), Path(folder, f"{family}-bundle")
            for arguments in (
                ("train", data, "--fps=2", "--model", family, "--out", out),
                ("export", out, "--out", bundle),
                ("evaluate", bundle, data, "--fps=2"),
            ):
                began = time.perf_counter()
                run(*arguments)
                show(
                    f"{arguments[0]} {family}, 20 recordings",
                    [(time.perf_counter() - began) * 1000],
                )


if __name__ == "__main__":
    chosen = sys.argv[1:] or ("calls", "commands")
    if "calls" in chosen:
        for family, size in product(("tos", "anticipatr"), SIZES):
            calls(family, size)
    if "commands" in chosen:
        commands()
