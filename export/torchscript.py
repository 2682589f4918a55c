"""Write the graphs as TorchScript: one file, so that the three share their weights."""

import io
import logging
import warnings
import zipfile
from pathlib import Path

import torch

from foreact.core.manifest import TORCHSCRIPT
from foreact.export.graphs import Graphs

log = logging.getLogger("foreact.export")


def write_torchscript(graphs: Graphs, bundle: Path) -> None:
    """TorchScript is deprecated, and a bundle serves without it, so its failure only warns."""
    archive = io.BytesIO()
    try:
        with warnings.catch_warnings(action="ignore"):
            traced = torch.jit.trace_module(graphs, graphs.examples(), check_trace=False)
            torch.jit.save(traced, archive)
            torch.jit.load(io.BytesIO(archive.getvalue()))
    except Exception as error:  # It fails in a different way on each Python that it predates.
        log.warning("TorchScript failed, so this bundle has only the onnx back end: %s", error)
        return
    # The debug records hold this machine's paths.
    with zipfile.ZipFile(archive) as source, zipfile.ZipFile(bundle / TORCHSCRIPT, "w") as target:
        for name in source.namelist():
            if not name.endswith((".debug_pkl", "serialization_id")):
                target.writestr(zipfile.ZipInfo(name), source.read(name))
