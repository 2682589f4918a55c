"""A bare client of the wire protocol, so that the server is tested apart from foreact's own."""

import io
import json
import shutil
from contextlib import contextmanager
from urllib.parse import quote

import httpx
import numpy as np
import orjson
import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from foreact.core.manifest import Manifest
from tests import synthetic

FEATURES, LABELS, ANTICIPATR = (
    "tos-online-features",
    "tos-online-labels",
    "anticipatr-online-labels",
)
AT = {"horizon": [1, 7.5], "output": "at", "top_k": 2}

http = httpx.Client(timeout=60, trust_env=False, limits=httpx.Limits(max_connections=None))


class Talk:
    def __init__(self, socket):
        self.socket = socket

    def send(self, message):
        if isinstance(message, np.ndarray):
            message = message.astype("<f4").tobytes()
        self.socket.send(json.dumps(message) if isinstance(message, dict) else message)

    def reply(self):
        return json.loads(self.socket.recv(60))

    def __call__(self, message=None, **fields):
        self.send(fields if message is None else message)
        return self.reply()

    def closed(self):
        """The code and reason of the close, which must come next."""
        with pytest.raises(ConnectionClosed) as closed:
            self.reply()
        return closed.value.rcvd.code, closed.value.rcvd.reason


@contextmanager
def socket(server, **options):
    with connect(
        server.ws_url, proxy=None, max_size=None, ping_interval=None, **options
    ) as connection:
        yield Talk(connection)


@contextmanager
def stream(server, **start):
    with socket(server) as talk:
        talk.ready = talk(**{"type": "start", "fps": 1, "horizon": 5} | start)
        assert talk.ready["type"] == "ready", talk.ready
        yield talk


def post(server, **fields):
    body = orjson.dumps({"fps": 1, "horizon": 5} | fields, option=orjson.OPT_SERIALIZE_NUMPY)
    return http.post(f"{server.url}/anticipate", content=body)


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def post_npy(server, body, **fields):
    return http.post(
        f"{server.url}/anticipate",
        params={"model": FEATURES, "fps": 1, "horizon": 5} | fields,
        content=body if isinstance(body, bytes) else npy(body),
        headers={"content-type": "application/x-npy"},
    )


def frames(count, seed=0):
    return np.random.default_rng(seed).normal(size=(count, synthetic.FEATURE_DIM)).astype("f4")


def problem(response):
    """The status, code and message of an error response."""
    [(key, error)] = response.json().items()
    assert (key, error.keys()) == ("error", {"code", "message"})
    return response.status_code, error["code"], error["message"]


def variant(bundle, folder, number=0, **changes):
    """A copy of `bundle` in `folder` with a version of its own, and `changes` to its manifest."""
    copy = shutil.copytree(bundle, folder / f"variant-{number}")
    fields = Manifest.read(copy).model_dump(exclude={"files", "version"})
    fields["training"]["credit"] = f"variant {number}"
    Manifest.seal(copy, **fields | changes)
    return copy


class Events:
    def __init__(self, response):
        self._lines = response.iter_lines()
        self.last_id = None

    def next(self):
        """The name and the data of the next event. A prediction has no name."""
        fields = {}
        for line in self._lines:
            if not line and "data" in fields:
                return fields.get("event"), json.loads(fields["data"])
            name, _, fields[name] = line.partition(": ")
            self.last_id = fields.get("id", self.last_id)
        return None

    def until(self, wanted):
        """The data of the next event with this name."""
        return next(data for name, data in iter(self.next, None) if name == wanted)


@contextmanager
def following(server, name, headers=None, **query):
    url = f"{server.url}/streams/{quote(name, safe='')}/events"
    with http.stream("GET", url, params=query, headers=headers) as response:
        assert response.headers["content-type"] == "text/event-stream", response.read()
        yield Events(response)


def listed(server):
    return http.get(f"{server.url}/streams").json()["streams"]
