"""foreact beside mosec and plain FastAPI, on the same weights, and beside a bare WebSocket echo.

Each server has one core, and the load another. `python -m benchmarks.peers [WORD]` runs the rows
whose names hold WORD. `--build` only makes what they need. `--beside PROGRAM` adds a row for
another installed `foreact`, with its own default model.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from importlib import metadata
from pathlib import Path

import numpy as np
import uvloop

from benchmarks import load, whole_window
from benchmarks.cases import (
    DEFAULT,
    DEFAULT_ALL,
    MAX_STREAMS,
    PAPER_ONE,
    PAPER_TIMELINE,
    PINNED,
    foreact,
    prepare,
)
from benchmarks.untrained import ROOT
from foreact.core.manifest import Manifest
from tests.servers import FOREACT, eventually, free_port, listens

LIMIT_MS, SECONDS, LIGHT, ECHOED = 50, 2, 64, 128
PEERS = {"mosec": ("mosec", 1), "mosec, batches": ("mosec", 8), "fastapi": ("fastapi", 1)}
# Each row: its case, how foreact is asked, the peers' graph and body, and the ratio aimed at.
ROWS = {
    "default: streams, 60 s timeline": (DEFAULT, "stream", "default", "labels", 10),
    "default: with when and next": (DEFAULT_ALL, "stream", "default", "labels", 10),
    "paper: streams, one horizon": (PAPER_ONE, "stream", "plain", "raw", 20),
    "paper: streams, 60 s timeline": (PAPER_TIMELINE, "stream", "plain", "raw", 100),
    "paper: REST, binary": (PAPER_ONE, "raw", "plain", "raw", 4),
    "paper: REST, JSON": (PAPER_ONE, "json", "plain", "json", 2),
    "control: streams": (PAPER_ONE, "stream", "factored", "raw", 6),
    "control: REST": (PAPER_ONE, "raw", "factored", "raw", 1.1),
}


def peer_python():
    environment = ROOT / "build" / "bench" / "peers"
    if not (environment / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        runtime = next(d for d in metadata.distributions() if d.name.startswith("onnxruntime")).name
        packages = ["mosec==0.9.8", "fastapi", "uvicorn[standard]", "numpy", "orjson", runtime]
        install = ["-m", "pip", "install", "--quiet", "--constraint", ROOT / "constraints.txt"]
        subprocess.run([environment / "bin" / "python", *install, *packages], check=True)
        (environment / "ready").touch()
    return environment / "bin" / "python"


@contextmanager
def peer(kind, batch=1, **settings):
    port, script = free_port(), Path(__file__).with_name("peer_server.py")
    options = ["--port", str(port), "--address", "127.0.0.1", "--timeout", "30000"]
    settings = json.dumps({"kind": kind, "batch": batch, **settings}, default=str)
    with subprocess.Popen(
        [*PINNED, peer_python(), script, *options, "--log-level", "error"],
        env=os.environ | {"PEER": settings, "OPENBLAS_NUM_THREADS": "1"},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as process:
        try:
            eventually(lambda: listens(port))
            yield process.pid, port
        finally:
            os.killpg(process.pid, signal.SIGKILL)


async def highest(at, cost):
    """The result at the highest rate, within 12 %, whose p99 is under the limit."""
    best, low, high, rate = None, None, None, 850 / cost
    while low is None or high is None or high / low > 1.12:
        rate = min(rate, MAX_STREAMS)
        result = await at(rate)
        # A second try, so that one hiccup of the machine does not set a server's rate.
        if LIMIT_MS <= result.p99_ms < 4 * LIMIT_MS:
            result = await at(rate)
        if result.p99_ms < LIMIT_MS:
            best, low = result, rate
        else:
            high = rate
        if low == MAX_STREAMS or (low is None and rate < 100 / cost):
            break
        rate = rate / 1.25 if low is None else rate * 1.12 if high is None else (low + high) / 2
    return best or result


class Caller:
    """Whole windows, on connections that stay open."""

    def __init__(self, pid, port, message):
        self.pid, self.port, self.message = pid, port, message

    async def begin(self):
        self.sockets = [await load.connect(self.port) for _ in range(64)]
        # mosec listens before its worker has loaded.
        for _ in range(3):
            self.sockets[0].send(self.message, time.perf_counter())
            await load.settled(self.sockets)
        self.answer = json.loads(self.sockets[0].last)
        self.alone = min(seconds for _, seconds, _ in self.sockets[0].latencies)
        self.cost = await load.saturate(self.pid, self.sockets[:16], self.message, 0.5)
        return self

    async def at(self, rate):
        return await load.measure(self.pid, self.sockets, self.message, rate, SECONDS, shared=True)

    async def best(self):
        if self.alone > LIMIT_MS / 1000:
            return await self.at(0.5 / self.alone)  # No rate meets the limit.
        return await highest(self.at, self.cost)


async def streaming(pid, port, case):
    """The answer to the case's window, and the results at a light load and at the highest."""
    sockets, before = await case.open_streams(port, 1, past=len(case.window)), load.memory_mb(pid)
    answer = json.loads(sockets[0].last)

    async def at(rate):
        sockets.extend(await case.open_streams(port, round(rate) - len(sockets)))
        return await load.measure(pid, sockets, case.step, rate, SECONDS)

    light = await at(LIGHT)
    best = await highest(at, await load.saturate(pid, sockets, case.step, 0.5))
    print(f"  {(load.memory_mb(pid) - before) * 1000 / len(sockets):.0f} KB a stream")
    return answer, light, best


async def ours(case, how, bundle, command=FOREACT):
    with foreact(bundle, command) as server:
        pid, port = server.process.pid, server.port
        if how == "stream":
            answer, light, best = await streaming(pid, port, case)
        else:
            caller = await Caller(pid, port, case.request(port, how)).begin()
            answer, light, best = caller.answer, await caller.at(LIGHT), await caller.best()
    print(f"  {'foreact':15} highest {best}\n  {'':15} light   {light}", flush=True)
    return answer, best


async def theirs(case, form, body):
    """The peer that is cheapest at its highest rate, of those that come close when kept full."""
    manifest = Manifest.read(case.bundle())
    settings = {"graph": whole_window.graph(form), "body": body, **case.question}
    settings |= {"actions": manifest.actions, "knots": whole_window.default_knots()}

    def request(port):
        if body == "json":
            return case.request(port, body)
        window = case.window.argmax(1).astype(np.int64) if body == "labels" else case.window
        return load.post(port, "/anticipate", "application/octet-stream", window.tobytes())

    with ExitStack() as stack:
        callers = {}
        for name, (kind, batch) in PEERS.items():
            pid, port = stack.enter_context(peer(kind, batch, **settings))
            callers[name] = await Caller(pid, port, request(port)).begin()
        print("  kept full:", ", ".join(f"{name} {it.cost:.3f} ms" for name, it in callers.items()))
        results, close = {}, 1.3 * min(caller.cost for caller in callers.values())
        for name, caller in callers.items():
            if caller.cost < close:
                results[caller] = await caller.best()
                print(f"  {name:15} highest {results[caller]}", flush=True)
        caller, best = min(results.items(), key=lambda item: item[1].cpu_ms)
        if caller.alone < 1 / LIGHT:
            print(f"  {'the cheapest':15} light   {await caller.at(LIGHT)}")
    return [caller.answer for caller in callers.values()], best


async def beside_echo():
    async def costs(pid, sockets):
        await load.saturate(pid, sockets, DEFAULT.step, 0.5)
        paced = await load.measure(pid, sockets, DEFAULT.step, ECHOED, SECONDS)
        return await load.saturate(pid, sockets, DEFAULT.step, SECONDS), paced.cpu_ms

    with peer("echo") as (pid, port):
        echo = await costs(pid, await load.open_streams(port, ECHOED, {}))
    with foreact(DEFAULT.bundle()) as server:
        own = await costs(server.process.pid, await DEFAULT.open_streams(server.port, ECHOED))
    for pace, a, b in zip(("kept full", "once a second"), own, echo, strict=True):
        print(f"{ECHOED} streams, {pace}: {a:.3f} ms / echo {b:.3f} ms = {a / b:.1f}x (aim: 6x)")


def assert_alike(ours, theirs):
    """Whatever a peer answers, foreact answers too."""
    if isinstance(theirs, dict):
        for name, value in theirs.items():
            assert_alike(ours[name], value)
    elif isinstance(theirs, list):
        for pair in zip(ours, theirs, strict=True):
            assert_alike(*pair)
    else:
        assert ours == theirs or abs(ours - theirs) < 1e-4 * max(ours, 1), (ours, theirs)


async def compare(rows, arguments):
    own, other, lines = {}, {}, []
    for name, (case, how, form, body, aim) in rows.items():
        print(name)
        if (case, how) not in own:
            own[case, how] = await ours(case, how, case.bundle())
        if (case, form, body) not in other:
            other[case, form, body] = await theirs(case, form, body)
        (answer, best), (answers, peers) = own[case, how], other[case, form, body]
        assert_alike([answer] * len(answers), answers)
        costs = f"{peers.cpu_ms:8.3f} ms / {best.cpu_ms:.3f} ms"
        lines.append(f"{name:32} {costs} = {peers.cpu_ms / best.cpu_ms:5.1f}x (aim {aim}x)")
    if arguments.beside and (DEFAULT, "stream") in own:
        print(arguments.beside)
        _, base = await ours(DEFAULT, "stream", "breakfast-tos", (arguments.beside,))
        rate = own[DEFAULT, "stream"][1].rate
        lines.append(f"streams a core: {rate:.0f} / {base.rate:.0f} = {rate / base.rate:.1f}x")
    print(*lines, sep="\n")
    if arguments.word in "echo":
        await beside_echo()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("word", nargs="?", default="")
    parser.add_argument("--build", action="store_true")
    parser.add_argument("--beside", metavar="PROGRAM")
    arguments = parser.parse_args()
    rows = {name: row for name, row in ROWS.items() if arguments.word in name}
    peer_python()
    for _, _, form, *_ in rows.values():
        whole_window.graph(form)
    if not arguments.build:
        prepare()
        uvloop.run(compare(rows, arguments))


if __name__ == "__main__":
    main()
