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
        # The count belongs to the whole process, which may also be training.
        threads = torch.get_num_threads()
        torch.set_num_threads(self._threads)
        try:
            # The optimiser would compile again for each new shape, in the middle of a request.
            with torch.inference_mode(), torch.jit.optimized_execution(False):  # type: ignore[attr-defined]
                tensors = [torch.tensor(array, device=self.device) for array in inputs]
                return [output.cpu().numpy() for output in getattr(self._module, graph)(*tensors)]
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
