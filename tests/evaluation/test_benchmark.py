import shutil
import statistics
from dataclasses import replace

import pytest

from foreact.training import benchmark
from tests import synthetic

TINY = "max_steps = 10\n[network]\nhidden = 8\noutlook = 8\n"


@pytest.fixture
def command(tmp_path):
    """Two splits that trade sides, with recognised labels that are all wrong."""
    dataset = synthetic.scripted(4)
    data = synthetic.write_mstcn(dataset, tmp_path / "data")
    for side, other in (("train", "test"), ("test", "train")):
        shutil.copy(data / f"splits/{side}.split1.bundle", data / f"splits/{other}.split2.bundle")
    for split, recordings in (("1", dataset.test), ("2", dataset.train)):
        for share in ("0.2", "0.3"):
            (folder := data / f"decoded/split{split}/obs{share}").mkdir(parents=True)
            for recording in recordings:
                (folder / f"{recording.name}.txt").write_text("background\n" * 40)
    (tmp_path / "tiny.toml").write_text(TINY)
    return (
        "benchmark",
        data,
        "--fps",
        2,
        "--config",
        tmp_path / "tiny.toml",
        "--out",
        tmp_path / "b",
    )


def test_a_benchmark_goes_on_where_it_stopped_and_never_mixes(foreact, command, monkeypatch):
    data, out = command[1], command[-1]
    with monkeypatch.context() as patch:
        patch.setattr(benchmark, "export", lambda *_, **__: (out / "disk" / "full").touch())
        assert foreact(*command).status == 1
    weights = out / "split1" / "run" / "weights.safetensors"
    trained_at = weights.stat().st_mtime_ns

    dense = "--protocol", "dense", "--recognised", f"{data}/decoded/split{{split}}"
    true, recognised = foreact(*command, *dense, "--json").json["results"]
    assert weights.stat().st_mtime_ns == trained_at
    assert (true["observation"], recognised["observation"]) == ("true labels", "recognised labels")
    assert recognised["tables"][0]["rows"]["repeat"][-1] == {"mean": 0, "deviation": 0}
    means = [100 * true["splits"][split]["mean"] for split in "12"]
    spread = {"mean": statistics.mean(means), "deviation": statistics.stdev(means)}
    assert true["tables"][0]["rows"]["model"][-1] == pytest.approx(spread)
    alone = "evaluate", out / "split2" / "bundle", data, "--fps", 2, "--split", 2, *dense[:2]
    assert foreact(*alone, "--json").json == true["splits"]["2"]

    monkeypatch.delattr(benchmark, "train")
    assert "{mean:.1f} ± {deviation:.1f}".format(**spread) in foreact(*command, *dense).out
    assert "usual successor" in foreact(*command, "--split", 2, "--horizon", 5).out
    assert "holds a benchmark with another seed" in foreact(*command, "--seed", 1).err
    alerts = foreact(*command, "--protocol", "alerts", "--lead", 4, "--json").json["results"][0]
    assert alerts["tables"][0]["rows"]["timer"][5]["mean"] > 50

    for file in (data / "decoded").glob("*/*/*"):
        file.write_text("cut\n" * 40)
    assert foreact(*command, *dense, "--json").json["results"][1] != recognised
    labels = data / "groundTruth" / "take0-00.txt"
    labels.write_text(labels.read_text().replace("mix", "cut"))
    assert "the data has changed" in foreact(*command).err


def test_changed_features_are_other_data():
    dataset = synthetic.scripted(2, features=True)
    before = benchmark._contents(dataset, dataset.train)
    dataset.train[1].features()[7, 3] += 1
    dataset = dataset.changed(replace)
    assert benchmark._contents(dataset, dataset.train) != before


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--split", "3"], "one of 1, 2"),
        (["--split", "all"], "would score what it trains on"),
        (["--recognised", "x"], "--recognised is for --protocol dense"),
        (["--protocol", "dense", "--recognised", "x{split}"], "recognised labels at x1"),
        (["--features", "x{split}"], "x1"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_trained(foreact, command, options, cause):
    assert cause in foreact(*command, *options).err
    assert not list(command[-1].glob("split*"))


def test_a_folder_of_other_files_is_left_alone(foreact, command):
    assert "has other files" in foreact(*command, "--out", command[1]).err
