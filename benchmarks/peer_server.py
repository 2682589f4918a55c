"""A network behind a general server, as well as we know how to put it there.

It runs in an environment of its own, without foreact:
PEER=mosec|fastapi GRAPH=file.onnx HORIZONS=1|60 BODY=raw|json BATCH=n peer_server.py --port N
"""

import os
import sys
from itertools import groupby

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import mosec
import numpy as np
import onnxruntime
import orjson

COUNT, BATCH = int(os.environ["HORIZONS"]), int(os.environ["BATCH"])
HORIZONS = np.array([10], np.float32) if COUNT == 1 else np.arange(COUNT, dtype=np.float32) + 0.5


def open_session():
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(os.environ["GRAPH"], options, ["CPUExecutionProvider"])


def read(body):
    if os.environ["BODY"] == "json":
        return np.array(orjson.loads(body)["features"], np.float32)
    return np.frombuffer(body, np.float32).reshape(30, -1)


def write(at, current):
    answer = {"current": guess(current, current.argmax())}
    if COUNT == 1:
        answer["at"] = [{"actions": [guess(at[0], action) for action in (-at[0]).argsort()[:5]]}]
    else:
        runs = groupby(zip(at.argmax(1).tolist(), at.max(1).tolist(), strict=True), lambda c: c[0])
        cells = [(action, [chance for _, chance in run]) for action, run in runs]
        answer["timeline"] = [
            {"action": f"action{action}", "probability": sum(run) / len(run), "seconds": len(run)}
            for action, run in cells
        ]
    return orjson.dumps(answer)


def guess(chances, action):
    return {"action": f"action{action}", "probability": chances.item(action)}


class Worker(mosec.Worker):
    def __init__(self):
        super().__init__()
        self.session = open_session()

    def deserialize(self, data):
        return read(data)

    def forward(self, data):
        steps = np.stack(data) if BATCH > 1 else data[None]
        answers = list(
            zip(*self.session.run(None, {"steps": steps, "horizons": HORIZONS}), strict=True)
        )
        return answers if BATCH > 1 else answers[0]

    def serialize(self, data):
        return write(*data)


def serve_mosec():
    server = mosec.Server()
    server.append_worker(
        Worker, max_batch_size=BATCH, max_wait_time=5, timeout=30, route="/anticipate"
    )
    server.run()


def serve_fastapi():
    import uvicorn
    from fastapi import FastAPI, Request, Response

    app, session = FastAPI(), open_session()

    @app.post("/anticipate")
    async def anticipate(request: Request):
        steps = read(await request.body())[None]
        at, current = session.run(None, {"steps": steps, "horizons": HORIZONS})
        return Response(write(at[0], current[0]), media_type="application/json")

    port = int(sys.argv[sys.argv.index("--port") + 1])
    uvicorn.run(app, host="127.0.0.1", port=port, access_log=False, timeout_keep_alive=600)


if __name__ == "__main__":
    {"mosec": serve_mosec, "fastapi": serve_fastapi}[os.environ["PEER"]]()
