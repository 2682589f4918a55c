"""Run live steps as recorded CUDA graphs, which launch all of a call's kernels at once.

A recording has fixed shapes, so batches are padded to a power of two. On the CPU the same buffers
are used, and nothing is captured.
"""

from collections.abc import Callable, Sequence
from threading import Lock
from typing import Protocol, TypeAlias

import numpy as np

from foreact.core.manifest import Manifest
from foreact.core.rows import Floats

Replay: TypeAlias = Callable[[Sequence[Floats]], Sequence[Floats]]

MAX_RECORDINGS = 64
"""Each keeps its buffers on the device for good. Any further shapes run plainly."""


class RecordingBackend(Protocol):
    device: str

    def run(self, graph: str, inputs: Sequence[Floats]) -> Sequence[Floats]: ...

    def record(self, graph: str, inputs: Sequence[Floats]) -> Replay:
        """What runs `graph` on any inputs of these shapes, one call at a time."""


class ReplayBackend:
    def __init__(self, backend: RecordingBackend, manifest: Manifest) -> None:
        self.device, self._backend = backend.device, backend
        self._answer_rings = sum(ring.answer_rows > 0 for ring in manifest.rings)
        self._recordings: dict[tuple[object, ...], Replay] = {}
        self._lock = Lock()

    def run(self, graph: str, inputs: Sequence[Floats]) -> Sequence[Floats]:
        # Nothing else may use the device while a call is captured.
        with self._lock:
            if graph == "condition" or (graph == "advance" and inputs[0].shape[1] > 1):
                return self._backend.run(graph, inputs)
            count = len(inputs[0])
            # The padding repeats a real stream, so it is as finite as that one.
            rows = np.arange(1 << (count - 1).bit_length()).clip(max=count - 1)
            batched = len(inputs) if graph == "advance" else self._answer_rings
            padded = [*(each.take(rows, 0) for each in inputs[:batched]), *inputs[batched:]]
            key = graph, *(each.shape for each in padded)
            if key not in self._recordings:
                if len(self._recordings) >= MAX_RECORDINGS:
                    return self._backend.run(graph, inputs)
                self._recordings[key] = self._backend.record(graph, padded)
            return [output[:count] for output in self._recordings[key](padded)]
