"""A network's three methods as functions of flat tensors, the form that the runtime calls."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from foreact.core.rows import Floats
from foreact.model.card import Card
from foreact.model.deployed import Deployed

# Distinct and above 1, or the exporter would tie sizes together or fix them.
STREAMS, STEPS, HORIZONS, TIMES = 2, 7, 3, 5


class Graphs(nn.Module):
    def __init__(self, deployed: Deployed) -> None:
        super().__init__()
        self.deployed = deployed
        self.for_advance = [ring for ring in deployed.rings if ring.advance_rows]
        self.for_answer = [ring for ring in deployed.rings if ring.answer_rows]
        self.eval()

    def advance(self, steps: Tensor, *rings: Tensor) -> tuple[Tensor, ...]:
        state = {ring.name: rows for ring, rows in zip(self.for_advance, rings, strict=True)}
        rows = self.deployed.advance(steps, state)
        return tuple(rows[ring.name] for ring in self.deployed.rings)

    def condition(self, horizons: Tensor, times: Tensor) -> tuple[Tensor, ...]:
        return self.deployed.condition(horizons, times)

    def answer(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        state = {ring.name: rows for ring, rows in zip(self.for_answer, inputs, strict=False)}
        tensors = self.deployed.answer(state, inputs[len(state) :])
        return tuple(tensors[name] for name in self.deployed.tensors)

    def examples(self) -> dict[str, tuple[Tensor, ...]]:
        """Inputs to trace each graph with."""
        steps = torch.rand(STREAMS, STEPS, self.deployed.signature.step_dim)
        advance = [torch.rand(STREAMS, ring.advance_rows, ring.width) for ring in self.for_advance]
        answer = [torch.rand(STREAMS, ring.answer_rows, ring.width) for ring in self.for_answer]
        question = self._question(HORIZONS, TIMES)
        terms = [term.clone() for term in self.condition(*question)]
        examples = {"advance": (steps, *advance), "answer": (*answer, *terms)}
        return examples if self.deployed.knots else examples | {"condition": question}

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


def describe(card: Card, deployed: Deployed) -> dict[str, Any]:
    """The fields of its manifest, but for the name, the version and the files."""
    own = {name: getattr(deployed, name) for name in ("rings", "footprint", "tensors", "knots")}
    return card.signature.model_dump() | card.model_dump(exclude={"format", "signature"}) | own
