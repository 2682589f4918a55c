"""What the runtime needs of whatever executes a bundle's graphs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Protocol, get_args

from foreact.core.device import Device
from foreact.core.errors import InputError, SetupError, quoted
from foreact.core.rows import Floats

BackendName = Literal["onnx", "torchscript"]


class Backend(Protocol):
    device: str
    """Where the graphs really run: "cpu" or "cuda"."""

    def run(self, graph: str, inputs: Sequence[Floats]) -> Sequence[Floats]: ...


def open_backend(bundle: Path, name: BackendName, device: Device, threads: int) -> Backend:
    if device not in get_args(Device):
        raise InputError(f"device: expected auto, cpu or cuda, got {quoted(device)}")
    if name == "onnx":
        from foreact.runtime.onnx import OnnxBackend

        return OnnxBackend(bundle, device, threads)
    if name != "torchscript":
        raise InputError(f"backend: expected onnx or torchscript, got {quoted(name)}")
    try:
        from foreact.runtime.torchscript import TorchScriptBackend
    except ModuleNotFoundError as error:
        raise SetupError("the torchscript back end needs torch: `pip install torch`") from error
    return TorchScriptBackend(bundle, device, threads)
