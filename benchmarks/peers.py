"""foreact beside mosec and plain FastAPI: `tos` at the paper's sizes, on the same weights.

Each server has one core, and the load another. `python -m benchmarks.peers [WORD]` runs the
servers whose names hold WORD.
"""

import gc
import io
import json
import os
import resource
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path

import numpy as np
import orjson
import uvloop

from benchmarks import load
from benchmarks.paper_tos import FEATURES, STEPS, bundle, graph
from benchmarks.untrained import ROOT
from tests.servers import FOREACT, eventually, free_port, listens, serving

LIMIT_MS, SECONDS, LIGHT = 50, 3, 64
CORES = sorted(os.sched_getaffinity(0))
PINNED = ("taskset", "--cpu-list", str(CORES[0]))
WINDOW = np.random.default_rng(0).standard_normal((STEPS, FEATURES), np.float32)
QUESTIONS = {1: {"horizon": 10, "output": "at"}, 60: {"horizon": 60, "output": "timeline"}}
PEERS = {"mosec": ("mosec", 1), "mosec, batches": ("mosec", 8), "fastapi": ("fastapi", 1)}
# Each case: how foreact is asked, its horizons, the peer's graph and body, and the ratio aimed at.
CASES = {
    "streams, one horizon": ("stream", 1, "plain", "raw", 10),
    "streams, 60 s timeline": ("stream", 60, "plain", "raw", 40),
    "REST, binary": ("raw", 1, "plain", "raw", 2.5),
    "REST, JSON": ("json", 1, "plain", "json", 1.5),
    "control: streams": ("stream", 1, "factored", "raw", 2),
    "control: REST": ("raw", 1, "factored", "raw", 0.9),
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
def peer(name, form, horizons, body):
    port = free_port()
    settings = {"GRAPH": graph(form), "HORIZONS": horizons, "BODY": body}
    settings |= {"PEER": PEERS[name][0], "BATCH": PEERS[name][1], "OPENBLAS_NUM_THREADS": 1}
    options = ["--port", str(port), "--address", "127.0.0.1", "--timeout", "30000"]
    script = Path(__file__).with_name("peer_server.py")
    with subprocess.Popen(
        [*PINNED, peer_python(), script, *options, "--log-level", "error"],
        env=os.environ | {key: str(value) for key, value in settings.items()},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as process:
        try:
            eventually(lambda: listens(port))
            time.sleep(1)  # mosec listens before its worker has loaded.
            yield process.pid, port
        finally:
            os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def foreact():
    options = {"FOREACT_MAX_STREAMS": 10_000}
    with serving(bundle(), command=(*PINNED, *FOREACT), env=options) as server:
        yield server.process.pid, server.port


def request(port, body, horizons, ours, window=WINDOW):
    question = QUESTIONS[horizons]
    if body == "json":
        fields = {"features": window, "fps": 1, **question}
        content = orjson.dumps(fields, option=orjson.OPT_SERIALIZE_NUMPY)
        return load.post(port, "/anticipate", "application/json", content)
    if not ours:
        return load.post(port, "/anticipate", "application/octet-stream", window.tobytes())
    np.save(file := io.BytesIO(), window)
    query = "&".join(f"{key}={value}" for key, value in question.items())
    return load.post(port, f"/anticipate?fps=1&{query}", "application/x-npy", file.getvalue())


async def exercise(pid, port, body, horizons, ours):
    """The answer to `WINDOW`, the result at a light load, and that at the highest rate."""
    start, streaming = {"fps": 1, **QUESTIONS[horizons]}, body == "stream"
    if streaming:
        sockets = await load.open_streams(port, 1, start, WINDOW)
        message = load.frame(WINDOW[0].tobytes())
    else:
        sockets = [await load.connect(port) for _ in range(64)]
        message = request(port, body, horizons, ours)
        for _ in range(3):
            sockets[0].send(message, time.perf_counter())
            await load.settled(sockets)
    answer = json.loads(sockets[0].last)

    async def at(rate):
        if streaming and len(sockets) < round(rate):
            sockets.extend(
                await load.open_streams(port, round(rate) - len(sockets), start, WINDOW[:10])
            )
        return await load.measure(pid, sockets, message, rate, SECONDS, shared=not streaming)

    if not streaming and (alone := sockets[0].latencies[-1][1]) > LIMIT_MS / 1000:
        # No rate meets the limit, so report it at half its capacity.
        return answer, None, await at(0.5 / alone)
    light = best = await at(LIGHT)
    low, high = LIGHT, None
    # Batching makes answers cheaper as the rate grows, so climb by the latest cost, then bisect.
    while high is None or high / low > 1.12:
        rate = max(900 / best.cpu_ms, 1.15 * low) if high is None else (low + high) / 2
        # A second try, so that one hiccup of the machine does not set a server's rate.
        if (result := await at(rate)).p99_ms < LIMIT_MS or (
            result := await at(rate)
        ).p99_ms < LIMIT_MS:
            best, low = result, rate
        else:
            high = rate
    return answer, light, best


def chances(answer):
    guesses = answer["timeline"] if "timeline" in answer else answer["at"][0]["actions"]
    return [(guess["action"], guess["probability"]) for guess in (answer["current"], *guesses)]


def prepare():
    """Build the models, then keep this process out of the servers' way."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    graph("plain")
    os.sched_setaffinity(0, CORES[-1:])
    gc.disable()  # Its pauses would count as the server's.


def main(word=""):
    prepare()
    runs = {}
    for how, horizons, form, body, _ in CASES.values():
        runs["foreact", how, horizons] = foreact, ()
        for name in PEERS:
            runs[f"{name}, {form}", body, horizons] = peer, (name, form, horizons, body)
    costs, answers = {}, {}
    for (name, body, horizons), (server, arguments) in runs.items():
        title = f"{name}, {body}, {horizons}"
        if word not in title:
            continue
        with server(*arguments) as (pid, port):
            answer, light, best = uvloop.run(exercise(pid, port, body, horizons, server is foreact))
        expected = answers.setdefault(horizons, chances(answer))
        for (a, p), (b, q) in zip(chances(answer), expected, strict=True):
            assert a == b and abs(p - q) < 1e-4, f"{title} answers differently"
        costs[name, body, horizons] = best.cpu_ms
        print(f"{title:36} highest {best}\n{'':36} light   {light or 'beyond it'}", flush=True)
    for case, (how, horizons, form, body, target) in () if word else CASES.items():
        cost, name = min((costs[f"{name}, {form}", body, horizons], name) for name in PEERS)
        ours = costs["foreact", how, horizons]
        print(
            f"{case:24} {name:15} {cost:8.3f} ms / {ours:.3f} ms "
            f"= {cost / ours:5.1f}x (aim {target}x)"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
