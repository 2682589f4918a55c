"""Real `foreact serve` processes on loopback, for tests and benchmarks."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

FOREACT = (sys.executable, "-m", "foreact.cli")


@dataclass
class Server:
    process: subprocess.Popen
    log: Path
    key: str | None
    port: int = 0

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def ws_url(self):
        return f"ws://127.0.0.1:{self.port}/stream"

    def logs(self, event=None):
        """The JSON lines logged so far. They are written a few times a second."""
        whole = self.log.read_text().split("\n")[:-1]
        lines = [json.loads(line) for line in whole if line.startswith("{")]
        return [line for line in lines if event in (None, line["event"])]

    def metric(self, name, **labels):
        """The sum of the samples called `name` that carry `labels`."""
        headers = {"Authorization": f"Bearer {self.key}"} if self.key else {}
        request = urllib.request.Request(f"{self.url}/metrics", headers=headers)
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(request, timeout=60) as response:
            families = text_string_to_metric_families(response.read().decode())
        return sum(
            sample.value
            for family in families
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def eventually(condition, seconds=60):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.05)
    return value


@contextmanager
def serving(*paths, options=(), env=None, port=None, command=FOREACT):
    """A server that is listening. It gets no FOREACT_* variable but those in `env`."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("FOREACT_")}
    env = {name: str(value) for name, value in (env or {}).items()}
    arguments = [*command, "serve", *paths, "--port", port or 0, *options]
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "server.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                list(map(str, arguments)), stdout=output, stderr=output, env=inherited | env
            )
        server = Server(process, log, env.get("FOREACT_API_KEY"))
        try:
            eventually(lambda: server.logs("listening") or process.poll() is not None, 120)
            assert process.poll() is None, log.read_text()
            server.port = int(server.logs("listening")[0]["url"].rpartition(":")[2])
            yield server
        finally:
            process.terminate()
            try:
                process.wait(10)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
