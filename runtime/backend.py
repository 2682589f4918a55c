"""What the runtime needs of whatever executes a bundle's graphs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Protocol, get_args

from foreact.core.device import Device
from foreact.core.errors import BundleError, InputError, SetupError, quoted
from foreact.core.manifest import TORCHSCRIPT, WEIGHTS, Manifest
from foreact.core.rows import Floats
from foreact.runtime.replay import RecordingBackend, ReplayBackend

BackendName = Literal["onnx", "torchscript"]

GPU_WEIGHT_BYTES = 32 << 20
GPU_TIME_NUMBERS = 32_768


class Backend(Protocol):
    device: str
    """Where the graphs really run: "cpu" or "cuda"."""

    def run(self, graph: str, inputs: Sequence[Floats]) -> Sequence[Floats]: ...


def open_backend(
    bundle: Path,
    manifest: Manifest,
    name: BackendName,
    device: Device,
    threads: int,
    cuda_graphs: bool,
) -> Backend:
    if device not in get_args(Device):
        raise InputError(f"device: expected auto, cpu or cuda, got {quoted(device)}")
    if name not in get_args(BackendName):
        raise InputError(f"backend: expected onnx or torchscript, got {quoted(name)}")
    if device == "auto" and not gains_from_gpu(bundle, manifest):
        device = "cpu"
    backend: RecordingBackend
    if name == "onnx":
        from foreact.runtime.onnx import OnnxBackend

        backend = OnnxBackend(bundle, manifest.graphs, device, threads, cuda_graphs)
    elif TORCHSCRIPT not in manifest.files:
        raise BundleError(f"{bundle} was exported without TorchScript; use the onnx back end")
    else:
        try:
            from foreact.runtime.torchscript import TorchScriptBackend
        except ModuleNotFoundError as error:
            raise SetupError("the torchscript back end needs torch: `pip install torch`") from error
        backend = TorchScriptBackend(bundle, device, threads)
    return ReplayBackend(backend, manifest) if cuda_graphs else backend


def gains_from_gpu(bundle: Path, manifest: Manifest) -> bool:
    """Whether the network is large, in its weights or in its work for each time that is asked. On a
    GPU, a small one spends longer in launching kernels than one CPU thread takes for the answer."""
    weights = (bundle / WEIGHTS).stat().st_size if WEIGHTS in manifest.files else 0
    work = 0 if manifest.knots else manifest.footprint.time
    return weights >= GPU_WEIGHT_BYTES or work >= GPU_TIME_NUMBERS
