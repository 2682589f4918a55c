"""A network behind a general server, as well as we know how to put it there; or a bare echo.

It runs in an environment of its own, without foreact. `benchmarks.peers` puts its settings, as
JSON, in the variable PEER.
"""

import json
import os
import sys
from itertools import groupby
from types import SimpleNamespace

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import mosec
import numpy as np
import onnxruntime
import orjson

PEER = SimpleNamespace(**{"output": "timeline", "horizon": 60} | json.loads(os.environ["PEER"]))
PORT = int(sys.argv[sys.argv.index("--port") + 1])
TIMES = np.float32([PEER.horizon] if PEER.output == "at" else np.arange(PEER.horizon) + 0.5)
QUANTILES = (0.1, 0.5, 0.9)
KNOTS = np.array(getattr(PEER, "knots", []))
REACH = np.float32([np.interp(PEER.horizon, KNOTS, one) for one in np.eye(len(KNOTS))])


class Network:
    def __init__(self):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(PEER.graph, options, ["CPUExecutionProvider"])
        self.names, self.others = ("at", "current"), {"horizons": TIMES}
        if PEER.body == "labels":
            self.names, self.others = [each.name for each in self.session.get_outputs()], {}

    def __call__(self, windows):
        steps = np.stack(windows) if len(windows) > 1 else windows[0][None]
        outputs = self.session.run(None, {"steps": steps, **self.others})
        return [dict(zip(self.names, own, strict=True)) for own in zip(*outputs, strict=True)]


def read(body):
    if PEER.body == "json":
        return np.array(orjson.loads(body)["features"], np.float32)
    if PEER.body == "labels":
        return np.frombuffer(body, np.int64)
    return np.frombuffer(body, np.float32).reshape(30, -1)


def write(tensors):
    at, current = tensors["at"], tensors["current"]
    answer = {"current": guess(current, current.argmax())}
    if PEER.output == "at":
        answer["at"] = [{"actions": likeliest(at[0])}]
    else:
        runs = groupby(zip(at.argmax(1).tolist(), at.max(1).tolist(), strict=True), lambda c: c[0])
        cells = [(action, [chance for _, chance in run]) for action, run in runs]
        answer["timeline"] = [
            {"action": PEER.actions[action], "probability": sum(run) / len(run)}
            for action, run in cells
        ]
    if "when" in PEER.output:
        onset = tensors["onset"]
        begun = REACH @ onset
        answer["when"] = [
            guess(begun, action) | {"seconds": seconds(onset[:, action])}
            for action in (-begun).argsort()[:5]
        ]
        answer["next"] = {
            "seconds": seconds(tensors["change"]),
            "actions": likeliest(tensors["next"]),
        }
    if "familiar" in tensors:
        answer["familiar"] = tensors["familiar"].item()
    return orjson.dumps(answer)


def guess(chances, action):
    return {"action": PEER.actions[action], "probability": chances.item(action)}


def likeliest(chances):
    return [guess(chances, action) for action in (-chances).argsort()[:5]]


def seconds(curve):
    times = np.interp(QUANTILES, curve, KNOTS, right=np.inf).tolist()
    return [time if time <= PEER.horizon else None for time in times]


class Worker(mosec.Worker):
    def __init__(self):
        super().__init__()
        self.network = Network()

    def deserialize(self, data):
        return read(data)

    def forward(self, data):
        return self.network(data) if PEER.batch > 1 else self.network([data])[0]

    def serialize(self, data):
        return write(data)


def serve_mosec():
    server = mosec.Server()
    server.append_worker(
        Worker, max_batch_size=PEER.batch, max_wait_time=5, timeout=30, route="/anticipate"
    )
    server.run()


def serve_fastapi():
    from fastapi import FastAPI, Request, Response

    app, network = FastAPI(), Network()

    @app.post("/anticipate")
    async def anticipate(request: Request):
        [tensors] = network([read(await request.body())])
        return Response(write(tensors), media_type="application/json")

    _run(app)


def serve_echo():
    async def app(scope, receive, send):
        await receive()
        await send({"type": "websocket.accept"})
        while (await receive())["type"] == "websocket.receive":
            await send({"type": "websocket.send", "text": '{"current": null}'})

    _run(app, lifespan="off", ws="websockets-sansio")


def _run(app, **options):
    import uvicorn

    uvicorn.run(
        app, host="127.0.0.1", port=PORT, access_log=False, timeout_keep_alive=600, **options
    )


if __name__ == "__main__":
    {"mosec": serve_mosec, "fastapi": serve_fastapi, "echo": serve_echo}[PEER.kind]()
