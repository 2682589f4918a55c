"""Write the graphs as ONNX."""

import logging
import warnings
from pathlib import Path

import torch
from torch import Tensor, nn

from foreact.export.graphs import Graphs

# Protobuf cannot hold 2 GB, so larger weights go into a second file, which the manifest lists.
MAX_INLINE_BYTES = 1 << 30


class _OneGraph(nn.Module):
    def __init__(self, graphs: Graphs, name: str) -> None:
        super().__init__()
        self.graphs, self.name = graphs, name

    def forward(self, inputs: list[Tensor]) -> tuple[Tensor, ...]:
        outputs: tuple[Tensor, ...] = getattr(self.graphs, self.name)(*inputs)
        return outputs


def write_onnx(graphs: Graphs, bundle: Path) -> None:
    for chatty in ("torch.onnx", "onnx_ir"):
        logging.getLogger(chatty).setLevel(logging.ERROR)
    free = graphs.free_axes()
    large = sum(weight.nbytes for weight in graphs.parameters()) > MAX_INLINE_BYTES
    for name, inputs in graphs.examples().items():
        sizes = [dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for axes in free[name]]
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                _OneGraph(graphs, name).eval(),
                (list(inputs),),
                dynamic_shapes=(sizes,),
                verbose=False,
            )
        assert program is not None
        _forget_sources(program)
        program.save(bundle / f"{name}.onnx", external_data=large)


def _forget_sources(program: torch.onnx.ONNXProgram) -> None:
    """The exporter notes a stack trace, with this machine's paths, on every node."""
    graph = program.model.graph
    graph.metadata_props.clear()
    for node in graph.all_nodes():
        node.metadata_props.clear()
        for value in filter(None, (*node.inputs, *node.outputs)):
            value.metadata_props.clear()
