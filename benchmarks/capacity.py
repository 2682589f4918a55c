"""One core of foreact, with `tos` at the paper's sizes: alone, full, disturbed and overloaded."""

import asyncio
import time
from collections import Counter

import numpy as np
import uvloop

from benchmarks import load
from benchmarks.peers import QUESTIONS, WINDOW, foreact, prepare, request

STREAMS = 2000
START = {"fps": 1, **QUESTIONS[1]}
STEP = load.frame(WINDOW[0].tobytes())
# Just under the 64 MiB that a body may have.
LARGEST = {"raw": 8180, "json": 3000}


async def lone(pid, port):
    sockets = await load.open_streams(port, 1, START, WINDOW)
    for _ in range(200):
        sockets[0].send(STEP, time.perf_counter())
        await asyncio.sleep(0.02)
    median = np.median([seconds for _, seconds, _ in sockets[0].latencies[-200:]])
    print(f"one stream: median round trip {median * 1000:.2f} ms")


async def full(pid, port):
    before = load.memory_mb(pid)
    sockets = await load.open_streams(port, STREAMS, START, WINDOW)
    result = await load.measure(pid, sockets, STEP, STREAMS, 20, shared=False)
    print(
        f"{STREAMS} streams: {result}, {(result.memory_mb - before) / STREAMS * 1000:.0f} KB each"
    )


async def disturbed(pid, port):
    sockets, other = (
        await load.open_streams(port, 500, START, WINDOW[:10]),
        await load.connect(port),
    )
    print(f"500 streams: {await load.measure(pid, sockets, STEP, 500, 4, shared=False)}")
    for body, frames in LARGEST.items():
        largest = request(port, body, 1, True, np.resize(WINDOW, (frames, WINDOW.shape[1])))
        streaming = asyncio.create_task(load.measure(pid, sockets, STEP, 500, 4, shared=False))
        for _ in range(3):
            await asyncio.sleep(1.1)
            other.send(largest, 0)
        result = await streaming
        await load.settled([other])
        assert other.latencies[-1][2], other.last
        print(f"  beside {len(largest) / 2**20:.0f} MiB of {body} a second: {result}")


async def overloaded(pid, port):
    """Timelines over REST, at three times what the core can do, beside admitted streams."""
    sockets = await load.open_streams(port, 50, START, WINDOW[:10])
    callers, heavy = [await load.connect(port) for _ in range(1500)], request(port, "raw", 60, True)
    cost = (await load.measure(pid, callers, heavy, 200, 2, shared=True)).cpu_ms
    flood = load.measure(pid, callers, heavy, 3000 / cost, 8, shared=True)
    _, result = await asyncio.gather(flood, load.measure(pid, sockets, STEP, 50, 8, shared=False))
    outcomes = Counter(good for caller in callers for *_, good in caller.latencies)
    print(f"{3000 / cost:.0f} timelines/s: {outcomes[True]} answered, {outcomes[False]} refused")
    print(f"  streams meanwhile: {result}")
    print(f"  timelines after:   {await load.measure(pid, callers, heavy, 100, 2, shared=True)}")


if __name__ == "__main__":
    prepare()
    for scenario in (lone, full, disturbed, overloaded):
        with foreact() as (pid, port):
            uvloop.run(scenario(pid, port))
