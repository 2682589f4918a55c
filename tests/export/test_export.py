import copy
import os
import shutil
import sys
import zipfile
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch

from foreact.core.errors import BundleError
from foreact.core.files import atomic
from foreact.core.manifest import TORCHSCRIPT, Manifest
from foreact.export import bundle as assembling
from foreact.export import export
from foreact.export.graphs import EagerBackend, Graphs
from foreact.export.onnx import trace_onnx
from foreact.export.parity import check_parity
from foreact.model.card import load_deployed
from foreact.runtime import EMBEDDED, load
from foreact.runtime.engine import BUDGET, Engine
from foreact.runtime.torchscript import _moved
from tests.compare import assert_same


def spoil(monkeypatch, *writers):
    """Make them write graphs whose weights are a little off."""

    def spoiled(write):
        def instead(graphs, draft):
            graphs = copy.deepcopy(graphs)
            for weight in graphs.parameters():
                weight += 0.01
            return write(graphs, draft)

        return instead

    for writer in writers:
        monkeypatch.setattr(assembling, writer, spoiled(getattr(assembling, writer)))


@pytest.mark.parametrize(
    ("wrong", "writers"),
    [("ONNX", ["trace_onnx", "write_onnx"]), ("TorchScript", ["write_torchscript"])],
)
def test_graphs_that_differ_from_torch_leave_no_bundle(
    bundle, tmp_path, monkeypatch, wrong, writers
):
    run = bundle()
    monkeypatch.setattr(assembling, "write_onnx", assembling.trace_onnx)
    spoil(monkeypatch, *writers)
    with pytest.raises(BundleError, match=f"the {wrong} graphs differ from torch"):
        export(run, tmp_path / "out")
    assert list(tmp_path.iterdir()) == []


def test_a_wrong_trace_gives_way_to_the_other_exporter(bundle, tmp_path, monkeypatch):
    run = bundle()
    monkeypatch.setattr(assembling, "write_onnx", trace_onnx)
    spoil(monkeypatch, "trace_onnx")
    assert (
        export(run, tmp_path / "out").files["answer.onnx"]
        == Manifest.read(run).files["answer.onnx"]
    )


def test_an_export_outlives_torchscript(bundle, tmp_path, monkeypatch, caplog):
    run = bundle()
    for tracer in ("trace_module", "_get_trace_graph"):
        monkeypatch.setattr(torch.jit, tracer, Mock(side_effect=RuntimeError("too new a Python")))
    export(run, tmp_path / run.name)
    assert "too new a Python" in caplog.text
    asked = {"labels": ["take", "cut"], "fps": 1, "horizon": 9, "output": "at"}
    assert_same(load(tmp_path / run.name).anticipate(**asked).at, load(run).anticipate(**asked).at)
    with pytest.raises(BundleError, match="exported without TorchScript"):
        load(tmp_path / run.name, backend="torchscript")


@pytest.mark.parametrize("preset", ["online", "paper"])
@pytest.mark.parametrize("family", ["tos", "anticipatr"])
def test_every_preset_takes_the_quick_exporter_and_has_both_back_ends(
    bundle, tmp_path, family, preset
):
    folder = bundle(family, preset, "labels" if preset == "online" else "features")
    assert TORCHSCRIPT in Manifest.read(folder).files
    assert trace_onnx(Graphs(load_deployed(folder)[1]), tmp_path)
    assert (tmp_path / "answer.onnx").read_bytes() == (folder / "answer.onnx").read_bytes()


def test_parity_holds_between_devices_that_cut_a_question_differently(bundle, monkeypatch):
    folder = bundle("tos", "paper", "features")
    whole = load(folder).engine
    monkeypatch.setitem(BUDGET, "cpu", 3 * whole.manifest.footprint.time)
    assert check_parity(whole, {"cut": load(folder).engine}, load_deployed(folder)[1]) < 1e-5


def test_a_network_that_sees_past_its_stated_context_is_refused(bundle):
    folder = bundle("tos", "paper", "features")
    _, network = load_deployed(folder)
    short = Manifest(**Manifest.read(folder).model_dump() | {"context": 20})
    engine = Engine(short, EagerBackend(Graphs(network)))
    with pytest.raises(BundleError, match="frames older than the context of 20 s"):
        check_parity(engine, {"same": engine}, network)


def test_export_replaces_nothing_but_a_bundle(bundle, tmp_path):
    out = shutil.copytree(bundle(), tmp_path / "out")
    (out / "notes.txt").write_text("mine")
    with pytest.raises(BundleError, match="holds other files"):
        export(bundle(), out)
    assert (out / "notes.txt").read_text() == "mine" and load(out)


@pytest.mark.parametrize("failing", ["fsync", "replace"])
def test_a_folder_is_replaced_whole_or_not_at_all(tmp_path, monkeypatch, failing):
    def write(text):
        with atomic(tmp_path / "out") as draft:
            draft.mkdir()
            (draft / "file").write_text(text)

    write("first")
    write("second")
    monkeypatch.setattr(os, failing, Mock(side_effect=KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        write("third")
    assert [path.read_text() for path in tmp_path.glob("*/*")] == ["second"]


def test_an_unfinished_run_says_how_to_finish_it(tmp_path):
    with pytest.raises(BundleError, match="--resume"):
        export(tmp_path, tmp_path / "out")


def test_a_bundle_holds_no_path_of_the_machine_that_made_it(bundle):
    for folder in (bundle("anticipatr"), *EMBEDDED.values()):
        content = b"".join(path.read_bytes() for path in folder.iterdir())
        for place in (Path(__file__).parents[2], Path(sys.prefix), Path(torch.__file__).parent):
            assert f"{place}/".encode() not in content


def test_torchscript_is_not_tied_to_the_device_that_traced_it(bundle):
    def code(file):
        with zipfile.ZipFile(file) as archive:
            return b"".join(
                archive.read(name) for name in archive.namelist() if name.endswith(".py")
            )

    assert b'"cpu"' in code(bundle("anticipatr") / TORCHSCRIPT)
    assert b"cpu" not in code(_moved(bundle("anticipatr"), "cuda"))


@pytest.mark.parametrize("name", EMBEDDED)
def test_the_weights_of_a_released_bundle_still_mean_the_same(name):
    """Retraining and export read a bundle's weights with today's networks."""
    model, (_, network) = load(name), load_deployed(EMBEDDED[name])
    rebuilt = type(model)(Engine(model.manifest, EagerBackend(Graphs(network))))
    asked = {"labels": ["SIL"] * 3 + ["take_cup"] * 4, "fps": 1, "horizon": [2, 40], "output": "at"}
    answers = [each.anticipate(**asked, top_k=99) for each in (rebuilt, model)]
    for answer in answers:
        for moment in answer.at:  # Actions with next to no chance come in any order.
            moment.actions.sort(key=lambda guess: guess.action)
    assert_same(*answers)
