"""Assemble a bundle, and let it appear only once it is known to be right."""

import re
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from foreact.core.errors import BundleError, quoted
from foreact.core.files import atomic
from foreact.core.manifest import MANIFEST, NAME_PATTERN, TORCHSCRIPT, WEIGHTS, Manifest
from foreact.export.graphs import EagerBackend, Graphs, describe
from foreact.export.onnx import trace_onnx, write_onnx
from foreact.export.parity import check_parity
from foreact.export.torchscript import write_torchscript
from foreact.model.card import load_deployed
from foreact.runtime import load
from foreact.runtime.engine import Engine
from foreact.video.graphs import add_to_bundle


def export(run: Path, out: Path, *, name: str | None = None) -> Manifest:
    """Export a finished run, or a bundle anew, to `out`. It replaces only an earlier bundle."""
    out = out.resolve()
    name = name or re.sub(r"[^A-Za-z0-9._-]+", "-", out.name).strip("._-")[:64] or "model"
    if not re.fullmatch(NAME_PATTERN, name):
        raise BundleError(
            f"name: expected up to 64 letters, digits, '.', '_' or '-', got {quoted(name)}"
        )
    check_replaceable(out)
    card, deployed = load_deployed(run)
    graphs = Graphs(deployed)
    with atomic(out) as draft:
        draft.mkdir()
        shutil.copyfile(run / WEIGHTS, draft / WEIGHTS)
        write_torchscript(graphs, draft)
        if card.signature.backbone:
            add_to_bundle(card.signature.backbone, draft, run)
        fields = {**describe(card, deployed), "name": name}
        manifest = None
        if trace_onnx(graphs, draft):
            # A size that tracing fixed raises one of onnxruntime's errors, which share no base.
            with suppress(Exception):
                manifest = _seal_and_check(draft, fields, graphs)
        if manifest is None:
            write_onnx(graphs, draft)
            manifest = _seal_and_check(draft, fields, graphs)
        check_replaceable(out)
    return manifest


def _seal_and_check(draft: Path, fields: dict[str, Any], graphs: Graphs) -> Manifest:
    manifest = Manifest.seal(draft, **fields)
    exported = {"ONNX": load(draft, backend="onnx", device="cpu").engine}
    if TORCHSCRIPT in manifest.files:
        exported["TorchScript"] = load(draft, backend="torchscript", device="cpu").engine
    check_parity(Engine(manifest, EagerBackend(graphs)), exported, graphs)
    return manifest


def check_replaceable(out: Path) -> None:
    found = {path.name for path in out.iterdir()} if out.is_dir() else set()
    own = {MANIFEST, *Manifest.read(out).files} if MANIFEST in found else set()
    if out.is_file() or found - own:
        raise BundleError(
            f"expected {out} to be new, empty or an earlier bundle, but it holds other files"
        )
