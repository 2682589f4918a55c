"""Every published table and ablation runs, at a reduced width."""

import tomllib
from pathlib import Path

import numpy as np
import pytest

from benchmarks.ablations import STUDIES, config_for
from foreact.core.dataset import Dataset
from foreact.core.readers import read_dataset
from foreact.export import export
from foreact.runtime import load
from foreact.training.config import make_config
from foreact.training.evaluation import Trial
from foreact.training.evaluation.protocols import make_tasks
from foreact.training.train import train
from tests import synthetic, tiny

CONFIGS = Path(__file__).parents[2] / "configs"
# Each table's protocol, and the width and rate of its features.
TABLES = {
    "ke-sparse": ("sparse", 1024, 1),
    "ke-next-action": ("next-action", 1024, 1),
    "ke-dense-breakfast": ("dense", 64, 15),
    "ke-dense-50salads": ("dense", 64, 30),
    "anticipatr-breakfast": ("dense-remainder", 2048, 15),
    "anticipatr-50salads": ("dense-remainder", 64, 30),
    "anticipatr-epic55": ("future-set", 2048, 2),
    "anticipatr-egtea": ("future-set", 2048, 2),
}
BRIEFLY = {"max_steps": 4, "recordings": 2}


@pytest.mark.parametrize("table", TABLES)
def test_a_published_table_runs_on_features_of_the_published_shape(table, tmp_path):
    protocol, width, fps = TABLES[table]
    settings = tomllib.loads((CONFIGS / f"{table}.toml").read_text())
    family, random = settings["model"], np.random.default_rng(0)
    pace = 1 if family == "tos" else 1 / fps
    script = [(action, seconds * pace) for action, seconds in synthetic.SCRIPT * 3]
    made = tuple(synthetic.performance(f"v{n}", script, random, fps=fps) for n in range(4))
    labels = Dataset(actions=synthetic.ACTIONS, train=made[:3], test=made[3:], feature_dim=None)
    data = synthetic.write_mstcn(labels, tmp_path / "data")
    (data / "features").mkdir()
    for each in made:
        np.save(data / "features" / each.name, random.random((width, len(each.labels)), np.float32))

    dataset = read_dataset(data, fps=fps)
    narrow = {key: size for key, size in tiny.SIZES[family, "paper"].items() if key != "window"}
    context = {"context": 40 * pace, "first_stage": 0.3} if family == "anticipatr" else {}
    config = make_config(CONFIGS / f"{table}.toml", network=narrow, **BRIEFLY, **context)
    train(dataset, config, tmp_path / "run")
    trial = Trial(tiny.eager(tmp_path / "run"), dataset.test, dataset.actions, train=dataset.train)
    scores = make_tasks([protocol])[0].score(trial)
    assert all(0 <= row[0] <= 100 for row in scores.tables()[0].rows.values())


@pytest.mark.parametrize("family", STUDIES)
def test_every_ablation_changes_the_model(family, tmp_path):
    answers = []
    for number, change in enumerate([{}, *STUDIES[family]["variants"].values()]):
        brief = {"max_steps": 6, "recordings": 2, "max_horizon": 20, "step": 1, "context": 34}
        config = config_for(family, brief | {"first_stage": 0.3} | change)
        train(synthetic.scripted(3), config, run := tmp_path / str(number))
        asked = {"labels": ["take"] * 5 + ["cut"] * 5, "fps": 1, "horizon": 5, "output": "at"}
        answers.append(tiny.eager(run).anticipate(**asked).at[0].actions[0].probability)
    assert len(set(answers)) == len(answers)


@pytest.mark.parametrize(
    "network", [{"counts": "segments"}, {"counts": "iterations", "skip": "none", "pooling": "mean"}]
)
def test_tos_that_counts_something_else_exports_too(network, tmp_path):
    config = tiny.config("tos", "paper", network, max_horizon=4, **BRIEFLY)
    train(synthetic.scripted(3), config, tmp_path / "run")
    export(tmp_path / "run", tmp_path / "bundle")
    assert (
        load(tmp_path / "bundle").anticipate(labels=["cut"], fps=1, horizon=4).timeline[-1].end == 4
    )
