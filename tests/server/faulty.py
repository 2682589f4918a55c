"""`foreact`, on a slow back end that misbehaves when a frame begins with one of these numbers."""

import os
import time
from pathlib import Path

import numpy as np

CRASH, HANG, OVERFLOW = 666, 777, 888


def main():
    from foreact.cli.main import main
    from foreact.runtime.onnx import OnnxBackend
    from foreact.server.scheduler import SHORT_SECONDS

    real, hold = OnnxBackend.run, Path(os.environ["HOLD_FILE"])

    def run(self, graph, inputs):
        outputs = real(self, graph, inputs)
        if graph == "advance":
            slow_until = time.thread_time() + SHORT_SECONDS
            while time.thread_time() < slow_until:
                pass
            marks = inputs[0][:, :, 0]
            if CRASH in marks:
                raise RuntimeError("the back end crashed")
            if HANG in marks:
                hold.with_suffix(".reached").touch()
                while hold.exists():
                    time.sleep(0.02)
            outputs[0][(marks == OVERFLOW).any(1)] = np.inf
        return outputs

    OnnxBackend.run = run
    main()


if __name__ == "__main__":
    main()
