"""A network's three methods as functions of flat tensors, the form that the runtime calls."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from foreact.core.manifest import Calibration
from foreact.core.rows import Floats
from foreact.model.network import Network

# Distinct and above 1, or the exporter would tie sizes together or fix them.
STREAMS, STEPS, HORIZONS, TIMES = 2, 7, 3, 5


class Graphs(nn.Module):
    def __init__(self, network: Network, calibration: Calibration) -> None:
        super().__init__()
        self.network = network
        self.calibration = calibration
        self.for_advance = [ring for ring in network.rings if ring.advance_rows]
        self.for_answer = [ring for ring in network.rings if ring.answer_rows]
        self.eval()

    def advance(self, steps: Tensor, *rings: Tensor) -> tuple[Tensor, ...]:
        state = {ring.name: rows for ring, rows in zip(self.for_advance, rings, strict=True)}
        rows = self.network.advance(steps, state)
        return tuple(rows[ring.name] for ring in self.network.rings)

    def condition(self, horizons: Tensor, times: Tensor) -> tuple[Tensor, ...]:
        return *self.network.condition(horizons, times), horizons[..., None]

    def answer(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        """Calibrated probabilities: `current`, `at` for each time, and `begins` and `start` (in
        seconds) for the last time of each horizon."""
        state = {ring.name: rows for ring, rows in zip(self.for_answer, inputs, strict=False)}
        *terms, horizons = inputs[len(state) :]
        answer, fix = self.network.answer(state, tuple(terms)), self.calibration
        return (
            F.pad(answer.current, (0, self.network.actions - self.network.observable)),
            (answer.at * fix.at_scale).softmax(-1),
            (answer.begins[:, :, -1] * fix.begins_scale + fix.begins_shift).sigmoid(),
            answer.start[:, :, -1] * horizons,
        )

    def examples(self) -> dict[str, tuple[Tensor, ...]]:
        """Inputs to trace each graph with."""
        steps = torch.rand(STREAMS, STEPS, self.network.signature.feature_dim)
        advance = [torch.rand(STREAMS, ring.advance_rows, ring.width) for ring in self.for_advance]
        answer = [torch.rand(STREAMS, ring.answer_rows, ring.width) for ring in self.for_answer]
        question = self._question(HORIZONS, TIMES)
        return {
            "advance": (steps, *advance),
            "condition": question,
            "answer": (*answer, *(term.clone() for term in self.condition(*question))),
        }

    def free_axes(self) -> dict[str, list[list[int]]]:
        """For each input of each graph, the axes whose size may vary."""
        small, large = (self.condition(*self._question(HORIZONS + n, TIMES + n)) for n in (0, 1))
        terms = [
            [axis for axis, size in enumerate(one.shape) if size != other.shape[axis]]
            for one, other in zip(small, large, strict=True)
        ]
        return {
            "advance": [[0, 1]] + [[0]] * len(self.for_advance),
            "condition": [[1], [1, 2]],
            "answer": [[0]] * len(self.for_answer) + terms,
        }

    def _question(self, horizons: int, times: int) -> tuple[Tensor, Tensor]:
        return torch.full((1, horizons), 2.0), torch.ones(1, horizons, times)


class EagerBackend:
    """The graphs in plain torch: what the exported ones are held to."""

    device = "cpu"

    def __init__(self, graphs: Graphs) -> None:
        self._graphs = graphs

    def run(self, graph: str, inputs: Sequence[Floats]) -> Sequence[Floats]:
        with torch.inference_mode():
            outputs = getattr(self._graphs, graph)(*(torch.tensor(array) for array in inputs))
        return [np.asarray(output) for output in outputs]
