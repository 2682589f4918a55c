"""The default back end: onnxruntime, with no torch."""

import ctypes
import io
import itertools
import logging
import os
from collections.abc import Sequence
from contextlib import redirect_stdout
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from foreact.core.device import Device
from foreact.core.errors import BundleError, SetupError
from foreact.core.rows import Floats
from foreact.runtime.replay import Replay

# The Linux wheels report usage unless this is set before their first import.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

_CPU = "CPUExecutionProvider"
_CUDA = "CUDAExecutionProvider"
# TF32 moves results by 1e-3, and the default search benchmarks every new convolution shape.
_CUDA_OPTIONS = {"use_tf32": "0", "cudnn_conv_algo_search": "HEURISTIC"}
_FATAL_ONLY = 4


log = logging.getLogger("foreact.runtime")


class OnnxBackend:
    def __init__(
        self, bundle: Path, graphs: Sequence[str], device: Device, threads: int, capture: bool
    ) -> None:
        self._plainly = _as_recording(-1) if capture else None
        self._recordings = itertools.count(1)
        self._sessions = {}
        for graph in graphs:
            few_shapes = graph == "answer" and "condition" not in graphs
            path = bundle / f"{graph}.onnx"
            session = open_session(path, device, threads, capture=capture, few_shapes=few_shapes)
            device = "cuda" if _CUDA in session.get_providers() else "cpu"
            self._sessions[graph] = (
                session,
                [node.name for node in session.get_inputs()],
                [node.name for node in session.get_outputs()],
            )
        self.device: str = device

    def run(self, graph: str, inputs: Sequence[Floats]) -> Sequence[Floats]:
        session, names, outputs = self._sessions[graph]
        feed = dict(zip(names, inputs, strict=True))
        results: list[Floats] = session.run(outputs, feed, self._plainly)
        return results

    def record(self, graph: str, inputs: Sequence[Floats]) -> Replay:
        session, names, outputs = self._sessions[graph]
        held, results = (
            [onnxruntime.OrtValue.ortvalue_from_numpy(each.copy(), self.device) for each in arrays]
            for arrays in (inputs, self.run(graph, inputs))
        )
        binding, options = session.io_binding(), _as_recording(next(self._recordings))
        for name, value in zip(names, held, strict=True):
            binding.bind_ortvalue_input(name, value)
        for name, value in zip(outputs, results, strict=True):
            binding.bind_ortvalue_output(name, value)

        def replay(inputs: Sequence[Floats]) -> Sequence[Floats]:
            for value, array in zip(held, inputs, strict=True):
                value.update_inplace(array)
            session.run_with_iobinding(binding, options)  # The first run captures it.
            return [value.numpy().copy() for value in results]

        return replay


def open_session(
    path: Path, device: Device, threads: int, *, capture: bool = False, few_shapes: bool = False
) -> Any:
    """An `InferenceSession`. Only "auto" falls back to the CPU."""
    _refuse_clashing_wheels()
    onnxruntime.set_default_logger_severity(_FATAL_ONLY)
    if device != "cpu":
        try:
            return _cuda_session(path, threads, capture)
        except Exception as error:  # onnxruntime's exceptions share no base class.
            if device == "cuda":
                raise SetupError(
                    f"CUDA was asked for, but onnxruntime could not start it: {error}. It needs "
                    "the [cuda] extra and a driver for CUDA 13 (580 or later, see `nvidia-smi`). "
                    "Or use --device cpu"
                ) from None
            if _has_driver():
                log.warning("running on the CPU, since CUDA did not start: %s", error)
    try:
        return _session(path, [_CPU], threads, few_shapes)
    except Exception as error:
        raise BundleError(f"onnxruntime cannot load {path}: {error}") from None


def _session(path: Path, providers: list[Any], threads: int, few_shapes: bool = False) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # Planning its memory saves a lone call a sixth, but a plan is kept for every shape ever seen.
    options.enable_mem_pattern = few_shapes
    return onnxruntime.InferenceSession(path, options, providers, enable_fallback=False)


def _cuda_session(path: Path, threads: int, capture: bool) -> Any:
    if _CUDA not in onnxruntime.get_available_providers():
        raise SetupError("this build of it has no CUDA provider")
    if not _has_driver():
        raise SetupError("no NVIDIA driver was found")
    missing = _load_cuda_libraries()
    options = _CUDA_OPTIONS | {"enable_cuda_graph": str(int(capture))}
    session = _session(path, [(_CUDA, options), _CPU], threads)
    # A missing CUDA library only logs a warning, so ask the session what it got.
    if _CUDA not in session.get_providers():
        raise SetupError(missing or "its CUDA provider did not load")
    return session


def _as_recording(number: int) -> Any:
    """The options of a run that captures or replays the CUDA graph `number`, or with -1 none."""
    options = onnxruntime.RunOptions()
    options.add_run_config_entry("gpu_graph_id", str(number))
    return options


@cache
def _has_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return False
    return True


@cache
def _load_cuda_libraries() -> str:
    """Load what the [cuda] extra installed, and return what onnxruntime says is missing."""
    with redirect_stdout(io.StringIO()) as printed:
        onnxruntime.preload_dlls()
    return "; ".join(printed.getvalue().splitlines()[:3]).rstrip(".")


@cache
def _refuse_clashing_wheels() -> None:
    wheels = ("onnxruntime", "onnxruntime-gpu")
    if all(any(metadata.distributions(name=wheel)) for wheel in wheels):
        raise SetupError(
            "onnxruntime and onnxruntime-gpu are both installed and overwrite each other. Run "
            "`pip uninstall onnxruntime onnxruntime-gpu`, then `pip install onnxruntime-gpu`"
        )
