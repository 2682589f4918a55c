"""Streams that come and go in every way, beside requests and model swaps: does anything leak?

`python -m benchmarks.soak [--minutes 20] [BUNDLE]` exits with 1 if memory grew, a task, descriptor
or model version was left behind, or anything failed.
"""

import argparse
import asyncio
import itertools
import json
import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import aiohttp
import numpy as np
import psutil
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed

from foreact.core.manifest import Manifest
from foreact.core.store.publishing import publish, rollback
from foreact.runtime.model import locate
from tests.server.talk import npy, variant
from tests.servers import eventually, serving

# Memory swings by a model's size while streams still hold an old version, so it is sampled often.
SAMPLES = 200
SWAP_SECONDS = 10
MAX_GROWTH = 0.05


def question(model, chance):
    """Ever new horizons, so that the caches must stay bounded too."""
    horizon = chance.choice([min(10, model.max_horizon), chance.uniform(0.1, model.max_horizon)])
    return {"fps": 2, "horizon": horizon, "output": chance.choice(["at", "set", "timeline"])}


def frames(model, count):
    return np.random.default_rng(count).random((count, model.feature_dim), np.float32)


async def one_stream(server, model, chance, seen):
    truth = {"type": "truth", "segments": [{"action": model.actions[0], "start": 0, "end": 0.5}]}
    rare = [json.dumps(truth), '{"type": "reset"}', '{"type": "query"}', "nonsense", b"\0"]
    async with connect(server.ws_url, proxy=None) as socket:
        await socket.send(json.dumps({"type": "start", **question(model, chance)}))
        await socket.recv()
        await socket.send(frames(model, chance.choice([1, 200])).tobytes())
        for _ in range(chance.randrange(40)):
            reply = json.loads(await socket.recv())
            seen[reply["type"]] += 1
            await asyncio.sleep(chance.uniform(0, 0.5))
            usual = frames(model, chance.randint(1, 3)).tobytes()
            await socket.send(chance.choice(rare) if chance.random() < 0.1 else usual)
        if chance.random() < 0.5:
            socket.transport.abort()  # As a crash does, with a reply still owed.
    seen["streams"] += 1


async def streams(server, model, chance, seen):
    while True:
        with suppress(ConnectionClosed):
            await one_stream(server, model, chance, seen)


async def requests(server, model, chance, seen):
    headers = {"content-type": "application/x-npy"}
    async with aiohttp.ClientSession(server.url, headers=headers) as session:
        while True:
            body, asked = npy(frames(model, chance.randint(1, 400))), question(model, chance)
            async with session.post("/anticipate", params=asked, data=body) as response:
                seen["requests" if response.status == 200 else "failed"] += 1
            await asyncio.sleep(0.1)


async def swaps(bundle, folder, seen):
    for number in itertools.count():
        await asyncio.sleep(SWAP_SECONDS)
        if number % 3 == 2:
            rollback(folder / "models", "soak")
        else:
            publish(variant(bundle, folder, number), folder / "models", "soak")
        seen["swaps"] += 1


def holdings(server):
    counts = {name: server.metric(f"foreact_{name}") for name in ("tasks", "loaded_versions")}
    return counts | {"descriptors": psutil.Process(server.process.pid).num_fds()}


async def churn(server, bundle, folder, arguments, seen):
    """The server's memory in MB, at even intervals."""
    model, chance = Manifest.read(bundle), random.Random(0)
    memory, began = [], time.monotonic()
    async with asyncio.TaskGroup() as group:
        work = [streams(server, model, chance, seen) for _ in range(arguments.streams)]
        work += [requests(server, model, chance, seen), swaps(bundle, folder, seen)]
        tasks = [group.create_task(each) for each in work]
        for _ in range(SAMPLES):
            await asyncio.sleep(arguments.minutes * 60 / SAMPLES)
            memory.append(psutil.Process(server.process.pid).memory_info().rss / 1e6)
            if len(memory) % 10 == 0:
                seconds = time.monotonic() - began
                print(f"{seconds:5.0f} s  {memory[-1]:6.1f} MB", dict(seen), flush=True)
        for task in tasks:
            task.cancel()
    return memory


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", nargs="?", default="breakfast-tos", type=locate)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--streams", type=int, default=64)
    arguments, seen = parser.parse_args(), Counter()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        publish(arguments.bundle, folder / "models", "soak")
        options = ["--record", folder / "recorded", "--max-record-mb", 256]
        with serving(folder / "models", options=options) as server:
            before = holdings(server)
            memory = asyncio.run(churn(server, arguments.bundle, folder, arguments, seen))
            with suppress(AssertionError):
                eventually(lambda: holdings(server) == before, 20)
            after = holdings(server)
            failed = seen["failed"] + server.metric("foreact_rejections_total", reason="internal")
    # The first quarter fills the caches and the allocator's pools.
    _, early, _, late = (np.median(quarter) for quarter in np.split(np.array(memory), 4))
    print(f"memory: {early:.1f} MB in the second quarter, {late:.1f} MB in the last")
    print(f"before: {before}\nafter:  {after}\nfailed: {failed:.0f}")
    leaked = any(after[name] > before[name] for name in before)
    sys.exit(int(late > early * (1 + MAX_GROWTH) or leaked or failed > 0))


if __name__ == "__main__":
    main()
