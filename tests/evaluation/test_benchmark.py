import json
import shutil
import statistics

import pytest

from foreact.model.card import read_card
from foreact.training import benchmark
from foreact.training.config import make_config
from foreact.training.evaluation.protocols import make_tasks
from tests import synthetic

TINY = "max_steps = 10\n[network]\nhidden = 8\nfilters = 4\nkernels = [1]\n"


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
    (data / "groundTruth" / "take0-00.txt").write_text("take\n" * 50)
    assert "the data has changed" in foreact(*command).err


def test_a_benchmark_begun_under_the_earlier_defaults_goes_on_under_them(command):
    config, out = command[-3], command[-1]
    config.write_text(f"weight_decay = 0.3\ninvented = 0\nrefit = 0\n{TINY}")
    (out / "split1").mkdir(parents=True)
    stored = make_config(config).model_dump(mode="json", exclude={"invented", "refit"})
    source = {"data": "here"}
    (out / "benchmark.json").write_text(json.dumps({"format": 1, "data": source, "config": stored}))

    config.write_text(TINY)
    dataset, tasks = synthetic.scripted(4), make_tasks(["online"])
    benchmark.benchmark(lambda _: dataset, ["2"], tasks, make_config(config), out, data=source)
    trained = read_card(out / "split2" / "run").training.config
    assert trained == stored | {"invented": 0, "refit": 0}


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
