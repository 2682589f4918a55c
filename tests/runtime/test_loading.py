import json
import shutil
import subprocess
import sys
from unittest.mock import Mock

import pytest
import torch

from foreact.core.errors import BundleError, SetupError
from foreact.core.manifest import Footprint, Manifest
from foreact.runtime import EMBEDDED, backend, load, onnx


@pytest.fixture
def copy(bundle, tmp_path):
    return shutil.copytree(bundle(), tmp_path / "copy")


@pytest.mark.parametrize("name", EMBEDDED)
def test_embedded_bundles_are_small_credited_and_see_far(name):
    manifest = load(name).manifest
    assert sum(path.stat().st_size for path in EMBEDDED[name].iterdir()) < 5_000_000
    assert manifest.max_horizon >= 400 and "CC BY 4.0" in manifest.training.credit


def test_a_missing_or_damaged_file_is_named(copy):
    (copy / "answer.onnx").write_bytes((copy / "answer.onnx").read_bytes()[:-1])
    with pytest.raises(BundleError, match=r"answer\.onnx does not match its checksum"):
        load(copy)
    (copy / "advance.onnx").unlink()
    with pytest.raises(BundleError, match=r"advance\.onnx is missing"):
        load(copy)


def test_a_newer_format_asks_for_an_upgrade(copy):
    (copy / "manifest.json").write_text(json.dumps({"format": 99, "entirely": "different"}))
    with pytest.raises(BundleError, match="format 99 is newer"):
        load(copy)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
@pytest.mark.parametrize("name", ["onnx", "torchscript"])
def test_cuda_is_never_quietly_replaced_by_the_cpu(bundle, name):
    assert load(bundle(), backend=name, device="auto").info.device == "cpu"
    with pytest.raises(SetupError, match="nvidia-smi"):
        load(bundle(), backend=name, device="cuda")


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_a_driver_without_its_libraries_is_noticed(bundle, monkeypatch):
    monkeypatch.setattr(onnx, "_has_driver", lambda: True)
    monkeypatch.setattr(backend, "GPU_WEIGHT_BYTES", 0)
    assert load(bundle(), device="auto").info.device == "cpu"
    with pytest.raises(SetupError, match=r"\[cuda\] extra"):
        load(bundle(), device="cuda")


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_onnxruntimes_own_reason_is_passed_on(bundle, monkeypatch, caplog):
    monkeypatch.setattr(onnx, "_has_driver", lambda: True)
    monkeypatch.setattr(onnx, "_cuda_session", Mock(side_effect=RuntimeError("old driver")))
    with pytest.raises(SetupError, match="could not start it: old driver"):
        load(bundle(), device="cuda")
    assert onnx.open_session(bundle() / "answer.onnx", "auto", 1) and "old driver" in caplog.text


def test_auto_tries_a_gpu_only_for_a_large_network(bundle, monkeypatch):
    tried = Mock(side_effect=RuntimeError)
    monkeypatch.setattr(onnx, "_cuda_session", tried)
    for name in EMBEDDED:
        load(name)
    assert not tried.called
    monkeypatch.setattr(backend, "GPU_WEIGHT_BYTES", 1000)
    assert load(bundle()).info.device == "cpu" and tried.called
    wide = Manifest.read(bundle()).model_copy(
        update={"knots": (), "files": {}, "footprint": Footprint(step=1, time=98 * 512)}
    )
    assert backend.gains_from_gpu(bundle(), wide)


def test_clashing_wheels_are_named(bundle, tmp_path, monkeypatch):
    for wheel in ("onnxruntime", "onnxruntime_gpu"):
        (tmp_path / f"{wheel}-1.0.dist-info").mkdir()
        (tmp_path / f"{wheel}-1.0.dist-info" / "METADATA").write_text(f"Name: {wheel}\n")
    monkeypatch.syspath_prepend(tmp_path)
    onnx._refuse_clashing_wheels.cache_clear()
    with pytest.raises(SetupError, match="overwrite each other"):
        load(bundle())


def test_onnxruntime_runs_on_the_threads_it_is_given_and_does_not_spin(bundle):
    options = load(bundle(), threads=2).engine.backend._sessions["answer"][0].get_session_options()
    assert options.intra_op_num_threads == 2
    assert options.get_session_config_entry("session.intra_op.allow_spinning") == "0"


def test_the_default_back_end_needs_no_torch_and_sends_no_telemetry(bundle, tmp_path):
    program = """
import os, sys
os.environ.pop("ORT_DISABLE_TELEMETRY", None)
from foreact.runtime import load
load(sys.argv[1]).anticipate(labels=["cut"], fps=1, horizon=5)
print("torch" in sys.modules, os.environ["ORT_DISABLE_TELEMETRY"])
"""
    printed = subprocess.check_output([sys.executable, "-c", program, bundle()], cwd=tmp_path)
    assert printed.split() == [b"False", b"1"]
