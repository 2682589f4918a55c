"""The configs of the published tables take the published shapes, and each ablation takes away
what it says."""

import tomllib
from pathlib import Path

import numpy as np
import pytest
import torch

from benchmarks.ablations import VARIANTS
from foreact.export import export
from foreact.model.card import load_network
from foreact.model.families import build
from foreact.runtime import load
from foreact.training.config import make_config
from foreact.training.train import train
from tests import synthetic, tiny

CONFIGS = Path(__file__).parents[2] / "configs"
# The width and rate of each table's features.
TABLES = {
    "ke-sparse": (1024, 1),
    "ke-next-action": (1024, 1),
    "anticipatr-breakfast": (2048, 15),
    "anticipatr-50salads": (64, 30),
    "anticipatr-epic55": (2048, 2),
    "anticipatr-egtea": (2048, 2),
}
BRIEFLY = {"max_steps": 4, "recordings": 2}


@pytest.mark.parametrize("table", TABLES)
def test_a_published_table_trains_on_features_of_the_published_shape(table, tmp_path):
    width, fps = TABLES[table]
    family = tomllib.loads((CONFIGS / f"{table}.toml").read_text())["model"]
    pace, random = 1 if family == "tos" else 1 / fps, np.random.default_rng(0)
    script = [(action, seconds * pace) for action, seconds in synthetic.SCRIPT]
    made = [synthetic.performance(f"v{n}", script, random, fps=fps, jitter=0) for n in range(3)]
    frames = random.random((len(made[0].labels), width), np.float32)
    dataset = synthetic.with_features(made, frames)
    narrow = {key: size for key, size in tiny.SIZES[family, "paper"].items() if key != "window"}
    context = {"context": 40 * pace, "first_stage": 0.3} if family == "anticipatr" else {}
    config = make_config(CONFIGS / f"{table}.toml", network=narrow, **BRIEFLY, **context)
    card = train(dataset, config, tmp_path)

    torch.manual_seed(config.seed)
    fresh, trained = build(card.signature, config.network), load_network(tmp_path)[1]
    assert card.signature.step_dim == width and card.signature.step * fps == pytest.approx(1)
    assert not torch.equal(fresh.recogniser.layers[0].weight, trained.recogniser.layers[0].weight)


def answer(network, labels, times=(5.0,)):
    steps, times = torch.eye(5)[labels][None], torch.tensor(times)[None, :, None]
    rows = network.advance(steps, network.empty_state(1, steps))
    if network.condition(times[..., 0], times):
        state = network.states_at(rows, torch.tensor([len(labels)]))
    else:
        state = {name: row[:, -1:] for name, row in rows.items()}
    return network.answer(state, network.condition(times[..., 0], times))


@pytest.mark.parametrize(
    ("preset", "change", "remembers"),
    [
        ("online", {}, True),
        ("online", VARIANTS["no summary"]["network"], False),
        ("paper", {}, True),
        ("paper", {"pooling": "none"}, False),
    ],
)
def test_an_ablation_of_the_past_hears_only_the_last_step(preset, change, remembers):
    network = tiny.network("tos", preset, **change)
    usual, other_past, other_last = (
        answer(network, labels).at for labels in ([0, 1, 2], [3, 4, 2], [0, 1, 3])
    )
    assert torch.equal(usual, other_past) != remembers and not torch.equal(usual, other_last)


def test_without_pooling_the_first_prediction_joins_the_last_step_and_the_time():
    network = tiny.network("tos", "paper", pooling="none")
    near, far = answer(network, [0, 1], (1.0, 50.0)).inner.initial[0]
    assert not torch.equal(near, far)
    assert not torch.equal(near, answer(network, [0, 2], (1.0,)).inner.initial[0, 0])


def test_without_conditioning_and_skip_all_times_get_one_answer():
    at = answer(tiny.network(**VARIANTS["tos, no time"]["network"]), [0, 1, 1]).at[0]
    torch.testing.assert_close(at, at[:1].expand_as(at))


def test_counted_from_now_the_last_step_is_the_first_of_the_memory():
    network = tiny.network("anticipatr", "paper", positions_from="now", video_encoder=False)

    def first_window(labels):
        steps = torch.eye(5)[labels][None]
        state = network.states_at(network.advance(steps, {}), torch.tensor([len(labels)]))
        return network.memories(state)[0][0][0, :6]

    recent = [1, 1, 2, 2, 2, 3]
    torch.testing.assert_close(first_window([0] * 3 + recent), first_window([4] * 20 + recent))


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
