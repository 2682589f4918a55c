"""What the server's benchmarks ask, of which model, and how they start a server on one core."""

import gc
import io
import os
import resource
import signal
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from importlib import resources
from urllib.parse import urlencode

import numpy as np
import orjson

from benchmarks import load, paper_tos
from foreact.core.manifest import Manifest
from foreact.runtime import EMBEDDED
from tests.servers import FOREACT, serving

CORES = sorted(os.sched_getaffinity(0))
PINNED = ("taskset", "--cpu-list", str(CORES[0]))
MAX_STREAMS = min(resource.getrlimit(resource.RLIMIT_NOFILE)[1], 25_000) - 100


@dataclass(frozen=True, eq=False)
class Case:
    bundle: Callable[[], object]
    window: np.ndarray
    """What a server without state must be sent for each answer."""
    question: dict

    @cached_property
    def step(self):
        return load.frame(self.window[-1].tobytes())

    async def open_streams(self, port, count, *, past=10, named=False):
        opening = load.frame(self.window[-past:].tobytes())
        return await load.open_streams(
            port, count, {"fps": 1, **self.question}, opening, named=named
        )

    def request(self, port, body, window=None):
        window, fields = self.window if window is None else window, {"fps": 1, **self.question}
        if body == "json":
            content = orjson.dumps({"features": window} | fields, option=orjson.OPT_SERIALIZE_NUMPY)
            return load.post(port, "/anticipate", "application/json", content)
        np.save(file := io.BytesIO(), window)
        target = f"/anticipate?{urlencode(fields, doseq=True)}"
        return load.post(port, target, "application/x-npy", file.getvalue())


def _breakfast():
    """A whole context of one-hot rows: the page's example, repeated, and 100 s of it at the end."""
    labels = (resources.files("foreact.server") / "page/example.txt").read_text().split()
    model = Manifest.read(_default())
    labels = (labels * model.context_steps + labels[:100])[-model.context_steps :]
    rows = np.eye(model.feature_dim, dtype=np.float32)
    return rows[[model.vocabulary.index(label) for label in labels]]


def _default():
    return EMBEDDED["breakfast-tos"]


_NOISE = np.random.default_rng(0).standard_normal((paper_tos.STEPS, paper_tos.FEATURES), np.float32)
PAPER_ONE = Case(paper_tos.bundle, _NOISE, {"horizon": 10, "output": "at"})
PAPER_TIMELINE = Case(paper_tos.bundle, _NOISE, {"horizon": 60})
DEFAULT = Case(_default, _breakfast(), {"horizon": 60})
DEFAULT_ALL = Case(
    _default, DEFAULT.window, {"horizon": 60, "output": ["timeline", "when", "next"]}
)


def prepare():
    """Keep this process out of the servers' way."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    os.sched_setaffinity(0, CORES[-1:])
    gc.disable()  # Its pauses would count as the server's.
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers are stopped.


def foreact(bundle, command=FOREACT):
    limits = {"FOREACT_MAX_STREAMS": MAX_STREAMS, "FOREACT_MAX_STATE_MB": 8192}
    return serving(bundle, command=(*PINNED, *command), env=limits)
