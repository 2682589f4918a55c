"""Makes `format1.tar.xz`. Run it with the Python of a checkout of commit 8f284b0, from there:

.venv/bin/python PATH/TO/make.py
"""

import contextlib
import io
import json
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path.cwd()))

from foreact.cli.main import main
from foreact.core.info import ModelInfo
from foreact.core.question import Segment
from foreact.core.readers import read_dataset
from foreact.core.recorder import Recorder
from foreact.runtime import load
from tests import synthetic, tiny

ARCHIVE = Path(__file__).resolve().with_name("format1.tar.xz")
SMALL = "width = 8\nheads = 2\nfeed_forward = 8\nencoder_layers = 1\ndecoder_layers = 1\n"
NETWORKS = {
    "tos-online": "hidden = 8\nfilters = 4\nkernels = [1, 3]\n",
    "tos-paper": "hidden = 8\nfilters = 4\nkernels = [1, 3]\n",
    "anticipatr-online": SMALL + "outlook = 8\nqueries = 8\n",
    "anticipatr-paper": SMALL + "queries = 8\nwindow = 4\n",
}
QUESTIONS = [
    {"horizon": [2, 15], "output": "at", "top_k": 6},
    {"horizon": 20, "output": "set", "threshold": 0},
    {"horizon": 10},
]


def foreact(line):
    sys.argv = ["foreact", *line.split()]
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.suppress(SystemExit):
        main()
    return out.getvalue()


def options(network):
    family, preset = network.split("-")
    Path(f"{network}.toml").write_text(f"[network]\n{NETWORKS[network]}")
    return (
        f"--fps 2 --model {family} --preset {preset} --config {network}.toml --max-steps 12 "
        "--context 20 --max-horizon 30"
    )


def answers(model):
    take = read_dataset("old", fps=2).test[0]
    labels = [synthetic.ACTIONS[label] for label in take.labels[:45]]
    frames = (
        {"labels": labels} if model.info.input == "labels" else {"features": take.frames()[:45]}
    )
    return [model.anticipate(**frames, fps=2, **question).fields() for question in QUESTIONS]


def record():
    """One id for three activities, the first resumed after a hole, and a label stream."""
    model = ModelInfo(
        name="line", version="1", device="cpu", family="tos", input="features", actions=("x", "y"),
        feature_dim=3, fps=2, step=1, context=9, max_horizon=9,
    )  # fmt: skip
    frames = np.random.default_rng(0).normal(size=(60, 3)).astype(np.float32)
    for replica, first, stop in (("one", 0, 10), ("two", 12, 20), ("one", 18, 24)):
        recorder = Recorder(Path("recorded", replica))
        piece = recorder.open(model, stream="line-3", fps=2, first=first)
        piece.append(frames[first:stop])
        piece.truth([Segment(action="xy"[first > 0], start=first / 2, end=stop / 2)])
        for begin in (30, 45) if stop == 24 else ():
            piece.reset()
            piece.append(frames[begin : begin + 8])
        recorder.close()
    with Path("recorded/one/annotations.csv").open("a") as table:
        table.write("line-3,1,2,z\n")
    recorder = Recorder(Path("recorded-labels"))
    piece = recorder.open(
        model.model_copy(update={"input": "labels", "feature_dim": 2}), stream="desk", fps=1
    )
    piece.append(np.array([0, 0, 1, 1]))
    piece.truth([Segment(action="x", start=0, end=1), Segment(action="y", start=1, end=4)])
    piece.reset()
    recorder.close()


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


def make():
    synthetic.write_mstcn(synthetic.scripted(10, features=True), Path("old"))
    synthetic.write_mstcn(synthetic.scripted(6, seed=1), Path("new"))
    expected = {"questions": QUESTIONS, "runs": {}, "bundles": {}}
    for network in NETWORKS:
        for input, flag in (("labels", "--labels-only"), ("features", "")):
            run = Path("runs", f"{network}-{input}")
            foreact(f"train old {options(network)} {flag} --out {run}")
            expected["runs"][run.name] = answers(tiny.eager(run))

    retrain = f"--models models --name line --labels-only --tolerance 9 {options('tos-online')}"
    foreact(f"retrain old {retrain}")
    foreact(f"retrain old new {retrain}")
    expected["benchmark_options"] = options("anticipatr-online")
    benchmark = foreact(f"benchmark old --out benchmark --json {expected['benchmark_options']}")
    expected["benchmark"] = json.loads(benchmark)
    settings = Path("benchmark/benchmark.json")
    settings.write_text(settings.read_text().replace(str(Path.cwd()), "<here>"))
    for manifest in sorted(Path().rglob("manifest.json")):
        expected["bundles"][str(manifest.parent)] = answers(load(manifest.parent, device="cpu"))

    record()
    expected["recordings"] = {each: recordings(each) for each in ("recorded", "recorded-labels")}
    Path("expected.json").write_text(json.dumps(expected, default=vars))


def anonymous(member):
    """Without locks, and without training curves, whose files name the machine."""
    if member.name.endswith(".lock") or "tfevents" in member.name:
        return None
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        make()
        with tarfile.open(ARCHIVE, "w:xz") as archive:
            archive.add(".", filter=anonymous)
