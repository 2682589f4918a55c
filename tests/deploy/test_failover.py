"""Two replicas behind the shipped nginx config."""

import asyncio
import shutil
import signal
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import numpy as np
import pytest

from foreact.clients import AsyncClient
from foreact.runtime import load
from tests.compare import assert_same
from tests.servers import eventually, free_port, listens, serving

KEY = "a-key-for-two-replicas"
# As Compose passes them when only the key is set.
ENV = {"FOREACT_API_KEY": KEY, "FOREACT_RECORD": "", "FOREACT_ALLOW_HOST": ""}
STREAMS, STEPS_A_PHASE = 100, 12
QUESTION = {"horizon": [5, 20], "output": "at", "top_k": 99}
ASKED = {"fps": 3, **QUESTION}

pytestmark = pytest.mark.skipif(not shutil.which("nginx"), reason="nginx is not on PATH")


@contextmanager
def nginx(replica_ports):
    port = free_port()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)  # Under root, the workers run as nobody.
        shutil.copy(Path(__file__).parents[2] / "deploy/nginx/nginx.conf", folder)
        (folder / "listen.conf").write_text(f"listen 127.0.0.1:{port};")
        servers = (f"server 127.0.0.1:{replica} max_fails=0;" for replica in replica_ports)
        (folder / "replicas.conf").write_text("\n".join(servers))
        command = ["nginx", "-p", folder, "-e", "stderr", "-c", folder / "nginx.conf"]
        subprocess.run([*command, "-t"], check=True)
        with subprocess.Popen(command) as process:
            try:
                eventually(lambda: listens(port))
                yield f"http://127.0.0.1:{port}"
            finally:
                process.terminate()


def test_every_stream_gets_the_predictions_of_an_unbroken_run(bundle):
    path = bundle("anticipatr", input="features")
    stops = [(replica, how) for how in (signal.SIGTERM, signal.SIGKILL) for replica in (0, 1)]
    frames = np.random.default_rng(0).random((STREAMS, len(stops), STEPS_A_PHASE, 3, 8))
    found = [[] for _ in frames]

    async def play(stream, steps, predictions, halfway):
        for number, step in enumerate(steps):
            predictions.append(await stream.send(step))
            if number == STEPS_A_PHASE // 2:
                halfway.set()

    async def main(url, replicas, start):
        async with AsyncClient(url, key=KEY, timeout=120) as client:
            streams = await asyncio.gather(*(client.stream(**ASKED) for _ in frames))
            for phase, (position, how) in enumerate(stops):
                victim, halfway = replicas[position], asyncio.Event()
                assert victim.metric("foreact_open_streams") > STREAMS / 4
                async with asyncio.TaskGroup() as tasks:
                    for stream, steps, predictions in zip(streams, frames, found, strict=True):
                        tasks.create_task(play(stream, steps[phase], predictions, halfway))
                    await halfway.wait()
                    victim.process.send_signal(how)
                    assert await client.anticipate(frames[0, 0, 0], **ASKED)
                status = await asyncio.to_thread(victim.process.wait)
                assert status == (0 if how == signal.SIGTERM else -how)
                # Those that finished before the signal took effect move over too.
                await asyncio.gather(*(stream.query(**QUESTION) for stream in streams))
                if phase + 1 < len(stops):
                    replicas[position] = start(victim.port)

    with ExitStack() as stack:

        def start(port=None):
            return stack.enter_context(serving(path, env=ENV, port=port))

        replicas = [start(), start()]
        with nginx([replica.port for replica in replicas]) as url:
            asyncio.run(main(url, replicas, start))

    model = load(path)
    for steps, predictions in zip(frames, found, strict=True):
        unbroken = model.stream(**ASKED)
        for step, prediction in zip(steps.reshape(-1, 3, 8), predictions, strict=True):
            assert_same(prediction, unbroken.send(step))


def test_nginx_passes_a_browser_through_and_words_its_errors_like_the_server(bundle):
    with serving(bundle(), env=ENV) as server, nginx([free_port(), server.port]) as url:
        headers = {"Authorization": f"Bearer {KEY}", "Origin": url}
        with httpx.Client(base_url=url, headers=headers, trust_env=False) as http:
            window = {"labels": ["cut"], "fps": 1, "horizon": 5}
            assert {http.post("/anticipate", json=window).status_code for _ in range(4)} == {200}
            assert http.get("/metrics").json()["error"]["code"] == "not_found"
            too_large = http.post("/anticipate", content=bytes(65 << 20))
            assert (too_large.status_code, too_large.json()["error"]["code"]) == (413, "too_large")
            server.process.kill()
            server.process.wait()
            gone = http.post("/anticipate", json=window)
    assert (gone.status_code, gone.headers["Retry-After"]) == (503, "1")
    assert gone.json()["error"]["code"] == "not_ready"
