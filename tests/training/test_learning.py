"""Networks learn a synthetic activity whose future is known."""

import numpy as np
import pytest

from foreact.core.dataset import Dataset
from foreact.training.evaluation import Trial, score_online
from foreact.training.train import train
from tests import synthetic, tiny

CYCLE = (("take", 6), ("cut", 12), ("take", 6), ("mix", 10), ("serve", 8))


def scores(run, dataset, recordings=None, **options):
    trial = Trial(tiny.eager(run), recordings or dataset.test, dataset.actions, train=dataset.train)
    return score_online(trial, **{"horizons": (10, 20)} | options)


@pytest.mark.parametrize(
    ("family", "preset", "features", "settings"),
    [
        ("tos", "online", False, {"max_steps": 200}),
        ("tos", "online", True, {"max_steps": 250}),
        ("anticipatr", "online", False, {"max_steps": 220}),
        ("anticipatr", "online", True, {"max_steps": 250}),
        ("tos", "paper", True, {"max_steps": 900, "recordings": 8, "cuts": 4, "horizons": 4}),
        (
            "anticipatr",
            "paper",
            False,
            {"max_steps": 700, "recordings": 8, "cuts": 4, "learning_rate": 0.02},
        ),
    ],
)
def test_each_family_learns_what_comes_next(tmp_path, family, preset, features, settings):
    dataset = synthetic.scripted(features=features)
    quickly = {"optimizer": "adamw", "learning_rate": 0.01, "schedule": "cosine"}
    train(dataset, tiny.config(family, preset, **quickly | settings), tmp_path)
    found = scores(tmp_path, dataset)
    assert found.top1 > 0.6 and found.repeat < 0.25


@pytest.mark.parametrize("family", ["tos", "anticipatr"])
def test_continuous_work_is_as_well_predicted_at_hour_eight(tmp_path, family):
    random = np.random.default_rng(0)
    short = [
        synthetic.performance(f"shift{n}", (CYCLE[n % 5 :] + CYCLE * 3)[:15], random)
        for n in range(25)
    ]
    dataset = Dataset(actions=synthetic.ACTIONS, train=tuple(short), test=(), feature_dim=None)
    card = train(dataset, tiny.config(family, continuous=True, max_steps=300), tmp_path)
    assert "<end>" not in card.signature.actions

    # The same ten cycles open the shift and close its eighth hour.
    model = tiny.eager(tmp_path)
    cycles = synthetic.performance("cycles", CYCLE * 10, random, fps=1).labels
    between = synthetic.performance("between", CYCLE * 666, random, fps=1).labels
    stream, rows = model.stream(fps=1, horizon=10, output="at"), np.eye(5)

    def top1():
        guesses = [stream.send(rows[[label]]).at[0].actions[0].action for label in cycles]
        return np.mean(np.array(guesses[:-10]) == np.array(synthetic.ACTIONS)[cycles[10:]])

    first = top1()
    stream.send(rows[between])
    assert first > 0.75 and top1() > first - 0.02
    assert stream.observed > 7.9 * 3600
