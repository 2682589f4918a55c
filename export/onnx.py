"""Write the graphs as ONNX, with either of torch's exporters.

The tracing one takes a tenth of the time, but it is deprecated, lacks operators, and may fix a size
without a word. So export tries it first, and turns to the other if the result is not right.
"""

import io
import logging
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from unittest.mock import patch

import onnx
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


def trace_onnx(graphs: Graphs, bundle: Path) -> bool:
    """Whether the tracing exporter could write them."""
    if _is_large(graphs):
        return False
    free = graphs.free_axes()
    try:
        torch.onnx.register_custom_op_symbolic("aten::mT", _transposed, 1)  # type: ignore[attr-defined]
        # When it fails, it prints the whole graph to standard output.
        with warnings.catch_warnings(action="ignore"), patch("torch._C._jit_onnx_log"):
            for name, inputs in graphs.examples().items():
                onnx.save(_traced(graphs, name, inputs, free[name]), bundle / f"{name}.onnx")
    except Exception:  # Whatever it was, the other exporter will succeed or say why not.
        return False
    return True


def write_onnx(graphs: Graphs, bundle: Path) -> None:
    for chatty in ("torch.onnx", "onnx_ir"):
        logging.getLogger(chatty).setLevel(logging.ERROR)
    free = graphs.free_axes()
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
        program.save(bundle / f"{name}.onnx", external_data=_is_large(graphs))


def _is_large(graphs: Graphs) -> bool:
    return sum(weight.nbytes for weight in graphs.parameters()) > MAX_INLINE_BYTES


def _traced(
    graphs: Graphs, name: str, inputs: Sequence[Tensor], free: list[list[int]]
) -> onnx.ModelProto:
    names, file = [f"inputs_{place}" for place in range(len(inputs))], io.BytesIO()
    torch.onnx.export(
        _OneGraph(graphs, name).eval(),
        (list(inputs),),
        file,  # type: ignore[arg-type]
        dynamo=False,
        input_names=names,
        dynamic_axes=dict(zip(names, free, strict=True)),
    )
    model = onnx.load_from_string(file.getvalue())
    # It drops the inputs that the graph does not read, but the runtime passes them by position.
    kept = {each.name for each in model.graph.input}
    for place, input_name in enumerate(names):
        if input_name not in kept:
            unread = onnx.helper.make_tensor_value_info(input_name, onnx.TensorProto.FLOAT, None)
            model.graph.input.insert(place, unread)
    return model


def _transposed(graph: Any, matrices: Any) -> Any:
    *batch, rows, columns = range(matrices.type().dim())
    return graph.op("Transpose", matrices, perm_i=[*batch, columns, rows])


def _forget_sources(program: torch.onnx.ONNXProgram) -> None:
    """The exporter notes a stack trace, with this machine's paths, on every node."""
    graph = program.model.graph
    graph.metadata_props.clear()
    for node in graph.all_nodes():
        node.metadata_props.clear()
        for value in filter(None, (*node.inputs, *node.outputs)):
            value.metadata_props.clear()
