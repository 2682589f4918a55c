"""Networks learn a synthetic activity whose future is known."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import foreact
from foreact.core.dataset import Dataset
from foreact.training.config import make_config
from foreact.training.train import train
from tests import synthetic, tiny

CYCLE = (("take", 6), ("cut", 12), ("take", 6), ("mix", 10), ("serve", 8))
CONFIGS = Path(__file__).parents[2] / "configs"
QUICKLY = {"learning_rate": 0.01, "recordings": 6, "refit": 0}


def scores(run, dataset, protocol="online", **options):
    return foreact.evaluate(tiny.eager(run), dataset, protocol, quiet=True, **options)


@pytest.mark.parametrize("features", [False, True])
@pytest.mark.parametrize("family", ["tos", "anticipatr"])
def test_each_family_learns_what_comes_next_and_when(tmp_path, family, features):
    dataset = synthetic.scripted(features=features, tests=16)
    card = train(dataset, tiny.config(family, max_steps=300, **QUICKLY), tmp_path)
    found = scores(tmp_path, dataset, horizon=(10, 20))
    assert found.top1 > 0.75 and found.repeat < 0.25
    timing = scores(tmp_path, dataset, "timing")
    assert timing.next.model > 0.9 and timing.end.model < 1.5 and timing.remaining.model < 2.5
    assert card.training.validation["alerts"][0]["f1"] > 0.8


@pytest.mark.parametrize("config", ["ke-dense-breakfast", "anticipatr-dense-breakfast"])
def test_the_papers_networks_learn_it_too(tmp_path, config):
    sizes = {"step": 2, "context": 32, "max_horizon": 30, "max_steps": 300, "invented": 0}
    narrow = {"filters": 16} if config.startswith("ke") else {"width": 24, "decoder_layers": 1}
    settings = make_config(
        CONFIGS / f"{config}.toml", network=narrow, **sizes, **QUICKLY, stretch=0, observed=(0, 1)
    )
    dataset = synthetic.scripted()
    train(dataset, settings, tmp_path)
    found = scores(tmp_path, dataset, horizon=(10, 20))
    assert found.top1 > 0.7 and found.repeat < 0.25


def test_actions_that_differ_only_in_a_vibration_are_told_apart(tmp_path):
    """Two sizes and two pitches, at 50 frames a second, in any order."""
    random, sizes, hertz = np.random.default_rng(0), np.array([0, 1, 1, 3, 3]), [0, 5, 12, 5, 12]

    def shaken(number):
        script = [(action, 8) for action in random.permutation(synthetic.ACTIONS[1:] * 2)]
        each = synthetic.performance(f"r{number}", script, random, fps=50)
        phases = np.cumsum(np.take(hertz, each.labels))[:, None] * 2 * np.pi / 50 + [0, 1, 2]
        frames = sizes[each.labels, None] * np.sin(phases) + random.normal(0, 0.2, phases.shape)
        return replace(each, features=lambda: frames)

    made = tuple(map(shaken, range(16)))
    dataset = Dataset(actions=synthetic.ACTIONS, train=made[:12], test=made[12:], feature_dim=3)
    train(dataset, tiny.config(max_steps=200, **QUICKLY), tmp_path)
    model, right = tiny.eager(tmp_path), []
    for each in dataset.test:
        with model.stream(fps=50, horizon=1) as stream:
            for stop in range(50, len(each.labels), 50):
                current = stream.send(each.features()[stop - 50 : stop]).current
                right.append(current.action == synthetic.ACTIONS[each.labels[stop - 25]])
    print(f"told apart: {np.mean(right):.3f}")
    assert np.mean(right) > 0.9


@pytest.mark.parametrize("features", [False, True])
def test_an_action_of_another_track_is_announced(tmp_path, features):
    """The knife is taken up at about 8 s."""
    dataset = synthetic.with_tool(synthetic.scripted(features=features))
    train(dataset, tiny.config(max_steps=200, **QUICKLY), tmp_path)
    first = {"labels": ["background"] * 8} if not features else {}
    first = first or {"features": dataset.test[0].features()[:8]}
    asked = {"fps": 2, "horizon": 20, "output": "when", "actions": ["knife"]}
    [knife] = tiny.eager(tmp_path).anticipate(**first, **asked).when
    assert knife.probability > 0.85 and knife.seconds[1] == pytest.approx(4, abs=1.5)


def test_continuous_work_is_as_well_predicted_at_hour_eight(tmp_path):
    random = np.random.default_rng(0)
    short = [
        synthetic.performance(f"shift{n}", (CYCLE[n % 5 :] + CYCLE * 3)[:15], random)
        for n in range(25)
    ]
    dataset = Dataset(actions=synthetic.ACTIONS, train=tuple(short), test=(), feature_dim=None)
    card = train(dataset, tiny.config(continuous=True, max_steps=300, **QUICKLY), tmp_path)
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


def test_an_action_done_three_times_over_ends_after_the_third(tmp_path):
    """It begins again every 6 s, and a filled gap follows it."""
    script = [("take", 4), *[("cut", 6)] * 3, ("background", 6), ("serve", 4)]
    dataset = synthetic.scripted(script=script)
    dataset = dataset.changed(lambda r: replace(r, segments=r.segments[r.segments[:, 2] > 0]))
    train(dataset, tiny.config(max_steps=300, **QUICKLY), tmp_path)
    asked = {"fps": 1, "output": ["next", "when"], "actions": ["cut"]}
    answer = tiny.eager(tmp_path).anticipate(labels=["take"] * 4 + ["cut"] * 3, **asked)
    assert answer.next.seconds[0] > 10 and answer.when[0].seconds[1] < 6
    assert answer.next.actions[0].action == "background"
    assert answer.next.actions[0].probability > 0.9
