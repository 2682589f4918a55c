"""One core of foreact when it is alone, disturbed, overloaded and flooded, on loopback.

`python -m benchmarks.capacity [SCENARIO ...]` runs those named, or all.
"""

import asyncio
import sys
import time
from collections import Counter

import numpy as np
import uvloop

from benchmarks import load
from benchmarks.cases import DEFAULT, PAPER_ONE, PAPER_TIMELINE, foreact, prepare
from foreact.core.protocol import MAX_MESSAGE_BYTES
from foreact.runtime import load as load_model

# Just under the 64 MiB that a body may have.
LARGEST = {"raw": 8180, "json": 3000}
FLOOD_STREAMS, FLOOD_SECONDS, CUTS = 4096, 15, 1000


async def lone(server):
    sockets = await DEFAULT.open_streams(server.port, 1)
    for _ in range(100):
        sockets[0].send(DEFAULT.step, time.perf_counter())
        await asyncio.sleep(0.02)
    median = np.median([seconds for _, seconds, _ in sockets[0].latencies[-100:]])
    print(f"one stream: median round trip {median * 1000:.2f} ms")


async def disturbed(server):
    pid, port, case = server.process.pid, server.port, PAPER_ONE
    sockets, other = await case.open_streams(port, 500), await load.connect(port)
    print(f"500 streams: {await load.measure(pid, sockets, case.step, 500, 3)}")
    for body, frames in LARGEST.items():
        largest = case.request(port, body, np.resize(case.window, (frames, case.window.shape[1])))
        streaming = asyncio.create_task(load.measure(pid, sockets, case.step, 500, 3))
        for _ in range(3):
            await asyncio.sleep(1)
            other.send(largest, 0)
        result = await streaming
        await load.settled([other])
        assert other.latencies[-1][2], other.last
        print(f"  beside {len(largest) / 2**20:.0f} MiB of {body} a second: {result}")


async def overloaded(server):
    """Timelines over REST, at three times what the core can do, beside admitted streams."""
    pid, port = server.process.pid, server.port
    sockets, heavy = await PAPER_ONE.open_streams(port, 50), PAPER_TIMELINE.request(port, "raw")
    callers = [await load.connect(port) for _ in range(1500)]
    rate = 3000 / await load.saturate(pid, callers[:16], heavy, 1)
    flood = load.measure(pid, callers, heavy, rate, 5, shared=True)
    _, result = await asyncio.gather(flood, load.measure(pid, sockets, PAPER_ONE.step, 50, 5))
    outcomes = Counter(good for caller in callers for *_, good in caller.latencies)
    print(f"{rate:.0f} timelines/s: {outcomes[True]} answered, {outcomes[False]} refused")
    print(f"  streams meanwhile: {result}")
    print(f"  timelines after:   {await load.measure(pid, callers, heavy, 100, 1, shared=True)}")


def heaviest_questions():
    info = load_model(DEFAULT.bundle()).info
    names, far = info.vocabulary, info.max_horizon
    horizons = {"horizon": np.linspace(1, far, 1024).tolist(), "top_k": 50_000 // 1024}
    sets = [
        [names[(first + k) % len(names)] for k in range(1 + first // 32)] for first in range(1024)
    ]
    watches = [
        {"name": f"w{n}", "actions": each, "lead": 1 + n / 20} for n, each in enumerate(sets)
    ]
    groups = {f"g{n}": each for n, each in enumerate(sets[-495:])}
    quantiles = np.linspace(0.005, 0.995, 100).tolist()
    return {
        "1,024 horizons of 48 actions": {"output": "at", **horizons},
        "1,024 watches": {"watch": watches},
        "495 groups of 100 quantiles": {"groups": groups, "quantiles": quantiles},
    }


async def fair(server):
    """Light streams, beside eight that ask a heavy question as fast as they are answered."""
    pid, port = server.process.pid, server.port
    light = await DEFAULT.open_streams(port, 200)
    print(f"200 light streams: {await load.measure(pid, light, DEFAULT.step, 200, 2)}")
    for name, question in heaviest_questions().items():
        heavy = await load.open_streams(port, 8, {"fps": 1, **question}, DEFAULT.step)
        result, cost = await asyncio.gather(
            load.measure(pid, light, DEFAULT.step, 200, 4),
            load.saturate(pid, heavy, DEFAULT.step, 4.5),
        )
        print(f"  beside {name}, at {cost:.1f} ms each: p99 {result.p99_ms:.1f} ms")


async def followed(server):
    """Taken in turns, since the machine's speed drifts."""
    pid, port, costs = server.process.pid, server.port, {0: [], 100: []}
    sockets = await DEFAULT.open_streams(port, 1000, named=True)
    for count in 3 * [*costs]:
        followers = [await load.follow(port, number) for number in range(count)]
        while server.metric("foreact_followers") != count:
            await asyncio.sleep(0.05)
        costs[count].append((await load.measure(pid, sockets, DEFAULT.step, 1000, 2)).cpu_ms)
        for follower in followers:
            assert follower.events >= 2
            follower.transport.close()
    alone, beside = map(np.mean, costs.values())
    print(f"1000 streams: {alone:.3f} ms; with 100 followers, {beside / alone - 1:+.1%}")


def largest_message():
    row = DEFAULT.window[0]
    return memoryview(load.frame(np.tile(row, MAX_MESSAGE_BYTES // row.nbytes).tobytes()))


async def flooded(server):
    """Every stream sends the largest message, again and again."""
    pid, port, largest = server.process.pid, server.port, largest_message()
    sockets = await DEFAULT.open_streams(port, FLOOD_STREAMS)
    before, light = load.memory_mb(pid), sockets.pop()
    peak, answered = before, server.metric("foreact_predictions_total")
    for socket in sockets:
        # The kernel's buffers on this side would otherwise take gigabytes.
        socket.limit_sending(128 << 10)
        socket.on_reply = lambda socket: socket.send(largest, 0)
        socket.send(largest, 0)
    live = asyncio.create_task(load.measure(pid, [light], DEFAULT.step, 1, FLOOD_SECONDS))
    while not live.done():
        await asyncio.sleep(0.05)
        peak = max(peak, load.memory_mb(pid))
    answered = server.metric("foreact_predictions_total") - answered - len(light.latencies)
    print(
        f"{FLOOD_STREAMS} streams of 8 MiB messages, {answered:.0f} answered: {before:.0f} MB idle,"
    )
    print(f"  {peak:.0f} MB at most; a light step took at most {live.result().p99_ms:.0f} ms")
    for socket in sockets:
        socket.transport.abort()


async def cut(server):
    """Connections end in the middle of the largest message, with no close handshake."""
    pid, port, largest, peak = server.process.pid, server.port, largest_message(), 0
    for _ in range(CUTS // 10):
        for socket in (group := await DEFAULT.open_streams(port, 10)):
            socket.transport.write(largest[:-1])
        while any(socket.transport.get_write_buffer_size() for socket in group):
            await asyncio.sleep(0.002)
        peak = max(peak, load.memory_mb(pid))
        for socket in group:
            socket.transport.abort()
    await asyncio.sleep(1)
    print(
        f"{CUTS} cut in an 8 MiB message: {peak:.0f} MB at most, {load.memory_mb(pid):.0f} MB after"
    )


SCENARIOS = {
    lone: DEFAULT,
    disturbed: PAPER_ONE,
    overloaded: PAPER_ONE,
    fair: DEFAULT,
    followed: DEFAULT,
    flooded: DEFAULT,
    cut: DEFAULT,
}

if __name__ == "__main__":
    chosen = {
        f: case for f, case in SCENARIOS.items() if f.__name__ in sys.argv or not sys.argv[1:]
    }
    bundles = {scenario: case.bundle() for scenario, case in chosen.items()}
    prepare()
    for scenario, bundle in bundles.items():
        with foreact(bundle) as server:
            uvloop.run(scenario(server))
