"""The default back end: onnxruntime, with no torch."""

import ctypes
import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from foreact.core.errors import BundleError, SetupError
from foreact.core.manifest import GRAPHS
from foreact.core.rows import Floats

# The Linux wheels report usage unless this is set before their first import.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

_CPU = "CPUExecutionProvider"
_CUDA = "CUDAExecutionProvider"
# TF32 moves results by 1e-3, and the default search benchmarks every new convolution shape.
_CUDA_OPTIONS = {"use_tf32": "0", "cudnn_conv_algo_search": "HEURISTIC"}
_FATAL_ONLY = 4


class OnnxBackend:
    def __init__(self, bundle: Path, device: str, threads: int) -> None:
        _refuse_clashing_wheels()
        cuda = device != "cpu" and _CUDA in onnxruntime.get_available_providers()
        self._sessions = {}
        for graph in GRAPHS:
            session = _open(bundle / f"{graph}.onnx", cuda, threads)
            # A missing CUDA library only logs a warning, so ask the session what it got.
            cuda = _CUDA in session.get_providers()
            if device == "cuda" and not cuda:
                raise SetupError(
                    "CUDA was asked for, but onnxruntime could not start it. Check the driver with "
                    "`nvidia-smi` and install the [cuda] extra, or use --device cpu"
                )
            self._sessions[graph] = (
                session,
                [node.name for node in session.get_inputs()],
                [node.name for node in session.get_outputs()],
            )
        self.device = "cuda" if cuda else "cpu"

    def run(self, graph: str, inputs: Sequence[Floats]) -> Sequence[Floats]:
        session, names, outputs = self._sessions[graph]
        results: list[Floats] = session.run(outputs, dict(zip(names, inputs, strict=True)))
        return results


def _open(path: Path, cuda: bool, threads: int) -> Any:
    onnxruntime.set_default_logger_severity(_FATAL_ONLY)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # A plan is kept for every shape ever seen, and batch sizes vary.
    options.enable_mem_pattern = False
    providers: list[Any] = [_CPU]
    if cuda and _cuda_libraries_are_loaded():
        providers.insert(0, (_CUDA, _CUDA_OPTIONS))
    try:
        return onnxruntime.InferenceSession(path, options, providers, enable_fallback=False)
    except Exception as error:  # onnxruntime's exceptions share no base class.
        if len(providers) > 1:
            return _open(path, False, threads)
        raise BundleError(f"onnxruntime cannot load {path}: {error}") from None


@cache
def _cuda_libraries_are_loaded() -> bool:
    """Load what the [cuda] extra installed; False on a machine with no NVIDIA driver."""
    try:
        ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return False
    with redirect_stdout(sys.stderr):  # It prints which libraries are missing.
        onnxruntime.preload_dlls()
    return True


@cache
def _refuse_clashing_wheels() -> None:
    wheels = ("onnxruntime", "onnxruntime-gpu")
    if all(any(metadata.distributions(name=wheel)) for wheel in wheels):
        raise SetupError(
            "onnxruntime and onnxruntime-gpu are both installed and overwrite each other. Run "
            "`pip uninstall onnxruntime onnxruntime-gpu`, then `pip install onnxruntime-gpu`"
        )
