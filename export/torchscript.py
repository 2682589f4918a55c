"""Write the graphs as TorchScript: one file, so that the three share their weights."""

import io
import warnings
import zipfile
from pathlib import Path

import torch

from foreact.core.manifest import TORCHSCRIPT
from foreact.export.graphs import Graphs


def write_torchscript(graphs: Graphs, bundle: Path) -> None:
    archive = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # TorchScript is deprecated.
        torch.jit.save(
            torch.jit.trace_module(graphs, graphs.examples(), check_trace=False), archive
        )
    # The debug records hold this machine's paths.
    with zipfile.ZipFile(archive) as source, zipfile.ZipFile(bundle / TORCHSCRIPT, "w") as target:
        for name in source.namelist():
            if not name.endswith((".debug_pkl", "serialization_id")):
                target.writestr(zipfile.ZipInfo(name), source.read(name))
