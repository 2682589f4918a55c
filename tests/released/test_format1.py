"""What release 0.1 (commit 8f284b0) stored still opens, and gives the answers that it gave."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest

from foreact.core.errors import BundleError
from foreact.core.readers import read_dataset
from foreact.core.store import models_folder
from foreact.core.store.publishing import rollback
from foreact.model.card import read_card
from foreact.runtime import load
from tests import synthetic, tiny

RUNS = [
    f"{family}-{preset}-{input}"
    for family in ("tos", "anticipatr")
    for preset in ("online", "paper")
    for input in ("labels", "features")
]


@pytest.fixture
def expected(tmp_path, monkeypatch):
    """What that release answered. The test runs among its files."""
    with tarfile.open(Path(__file__).with_name("format1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return json.loads(Path("expected.json").read_text())


def assert_holds(got, wanted, where=""):
    """`got` may have more fields."""
    if isinstance(wanted, dict):
        for key in wanted:
            assert_holds(got[key], wanted[key], f"{where}.{key}")
    elif isinstance(wanted, list):
        assert len(got) == len(wanted), where
        for place, (own, other) in enumerate(zip(got, wanted, strict=True)):
            assert_holds(own, other, f"{where}[{place}]")
    else:
        assert got == pytest.approx(wanted, abs=1e-4), where


def assert_answers(model, questions, answers):
    take = read_dataset("old", fps=2).test[0]
    frames = {"features": take.frames()[:45]}
    if model.info.input == "labels":
        frames = {"labels": [synthetic.ACTIONS[label] for label in take.labels[:45]]}
    for question, answer in zip(questions, answers, strict=True):
        got = model.anticipate(**frames, fps=2, **question).fields()
        got = json.loads(json.dumps(got, default=vars))
        assert_holds(got, {key: answer[key] for key in answer.keys() - {"model", "version"}})


@pytest.mark.parametrize("backend", ["onnx", "torchscript"])
def test_bundles_answer_as_they_did(expected, backend):
    for path, answers in expected["bundles"].items():
        model = load(path, device="cpu", backend=backend)
        assert model.info.version == answers[0]["version"]
        assert_answers(model, expected["questions"], answers)


@pytest.mark.parametrize("run", RUNS)
def test_finished_runs_answer_as_they_did(expected, run):
    assert_answers(tiny.eager(Path("runs", run)), expected["questions"], expected["runs"][run])


@pytest.mark.parametrize("run", ["tos-online-features", "anticipatr-online-labels"])
def test_finished_runs_still_export(foreact, expected, run):
    assert foreact("export", f"runs/{run}", "--out", "bundle").status == 0
    assert_answers(load("bundle", device="cpu"), expected["questions"], expected["runs"][run])


def test_a_models_folder_remembers_its_versions_and_its_data(foreact, expected):
    models, retrain = Path("models"), ("--models=models", "--name=line", "--fps=2", "--json")
    first, second = models_folder.read_pointer(models, "line").history
    assert models_folder.current(models, "line") == models / "line" / second
    assert models_folder.vocabularies(models, "line") == [synthetic.ACTIONS]
    assert foreact("retrain", "old", "new", *retrain).json["outcome"] == "nothing-new"
    assert foreact("retrain", "new", "--force", *retrain).json["outcome"] == "refused"
    assert rollback(models, "line").version == first
    assert f"was tried: {second}" in foreact("retrain", "old", "new", *retrain).json["reason"]


def test_an_old_version_is_retrained_as_today_s_network(foreact, expected, monkeypatch):
    def stop(run, out, name):
        card = read_card(run)
        raise BundleError(f"{card.signature.max_horizon} s, {card.training.config['network']}")

    monkeypatch.setattr("foreact.export.export", stop)
    options = "--models=models", "--name=line", "--fps=2", "--force", "--max-steps=2"
    failure = foreact("retrain", "old", "new", *options).err
    assert "30.0 s" in failure and "'remembers': True" in failure


def recordings(folder):
    dataset = read_dataset(folder, split="all")
    return {
        each.name: {
            "labels": [[*dataset.actions, "?"][label] for label in each.labels],
            "features": each.features and each.features().tolist(),
            "fps": each.fps,
            "ended": each.ended,
        }
        for each in dataset.train
    }


def test_recordings_read_as_they_did_and_then_keep_their_names(expected):
    for folder, wanted in expected["recordings"].items():
        assert recordings(folder) == wanted
    shutil.rmtree("recorded/two/streams")
    for path in Path("recorded/one/streams").rglob("*.jsonl"):
        if json.loads(path.read_text().partition("\n")[0])["activity"] == 0:
            path.unlink()
    del expected["recordings"]["recorded"]["line-3"]
    assert recordings("recorded") == expected["recordings"]["recorded"]


def test_a_benchmark_gives_its_scores_without_training_again(foreact, expected):
    settings = Path("benchmark/benchmark.json")
    settings.write_text(settings.read_text().replace("<here>", str(Path.cwd())))
    weights = Path("benchmark/split1/bundle/weights.safetensors")
    before, options = weights.read_bytes(), expected["benchmark_options"].split()
    config = Path(options[options.index("--config") + 1])
    config.write_text(config.read_text().replace("outlook = 8", ""))  # The upgrade step.
    ran = foreact("benchmark", "old", "--out", "benchmark", "--json", *options)
    assert (ran.status, weights.read_bytes() == before) == (0, True), ran.err
    (got,), (wanted,) = ran.json["results"], expected["benchmark"]["results"]
    assert_holds(got["tables"][0], wanted["tables"][0])
