"""The TorchScript back end. Its file is a program: load only bundles that you trust."""

import io
import warnings
import zipfile
from collections.abc import Sequence
from pathlib import Path

import torch

from foreact.core.device import torch_device
from foreact.core.errors import BundleError
from foreact.core.manifest import TORCHSCRIPT
from foreact.core.rows import Floats
from foreact.runtime.replay import Replay


class TorchScriptBackend:
    def __init__(self, bundle: Path, device: str, threads: int) -> None:
        self.device: str = torch_device(device, has_gpu=torch.cuda.is_available())
        self._threads = threads
        try:
            with warnings.catch_warnings(action="ignore"):  # TorchScript is deprecated.
                self._module = torch.jit.load(_moved(bundle, self.device), map_location=self.device)
        except (RuntimeError, zipfile.BadZipFile) as error:
            raise BundleError(f"torch cannot load {bundle / TORCHSCRIPT}: {error}") from None

    def run(self, graph: str, inputs: Sequence[Floats]) -> Sequence[Floats]:
        tensors = [torch.tensor(array, device=self.device) for array in inputs]
        return [output.cpu().numpy() for output in self._call(graph, tensors)]

    def record(self, graph: str, inputs: Sequence[Floats]) -> Replay:
        held = [torch.tensor(array, device=self.device) for array in inputs]
        # Libraries set themselves up in their first call, which must not be captured.
        outputs, captured = self._call(graph, held), None
        if self.device == "cuda":
            captured = torch.cuda.CUDAGraph()
            with torch.cuda.graph(captured):
                outputs = self._call(graph, held)

        def replay(inputs: Sequence[Floats]) -> Sequence[Floats]:
            for tensor, array in zip(held, inputs, strict=True):
                tensor.copy_(torch.from_numpy(array))
            if captured is not None:
                captured.replay()
            results = self._call(graph, held) if captured is None else outputs
            return [result.to("cpu", copy=True).numpy() for result in results]

        return replay

    def _call(self, graph: str, tensors: Sequence[torch.Tensor]) -> Sequence[torch.Tensor]:
        # The count belongs to the whole process, which may also be training.
        threads = torch.get_num_threads()
        torch.set_num_threads(self._threads)
        try:
            # The optimiser would compile again for each new shape, in the middle of a request.
            with torch.inference_mode(), torch.jit.optimized_execution(False):  # type: ignore[attr-defined]
                return tuple(getattr(self._module, graph)(*tensors))
        finally:
            torch.set_num_threads(threads)


def _moved(bundle: Path, device: str) -> io.BytesIO:
    """The archive for `device`. Tracing writes "cpu" into the code wherever a tensor is created,
    and `map_location` moves only the weights."""
    moved = io.BytesIO()
    with zipfile.ZipFile(bundle / TORCHSCRIPT) as source, zipfile.ZipFile(moved, "w") as target:
        for name in source.namelist():
            content = source.read(name)
            if name.endswith(".py"):
                content = content.replace(b'device("cpu")', f'device("{device}")'.encode())
            target.writestr(name, content)
    moved.seek(0)
    return moved
