"""`familiar` is even on input like the training data, and near 0 on nonsense."""

from dataclasses import replace

import numpy as np
import pytest

from foreact.training.train import train
from tests import synthetic, tiny


def familiar(model, **frames):
    with model.stream(fps=synthetic.FPS, horizon=5) as stream:
        [(kind, rows)] = frames.items()
        answers = (stream.send(**{kind: rows[n : n + 2]}) for n in range(0, len(rows) - 1, 2))
        return np.array([answer.familiar for answer in answers])


@pytest.fixture(scope="module", params=["online", "paper"])
def sensors(request, tmp_path_factory):
    dataset, run = synthetic.scripted(features=True, tests=8), tmp_path_factory.mktemp("run")
    train(dataset, tiny.config("tos", request.param, max_steps=1, invented=0), run)
    return tiny.eager(run), [each.features() for each in dataset.test]


def test_new_recordings_are_spread_evenly(sensors):
    model, recordings = sensors
    found = np.concatenate([familiar(model, features=frames) for frames in recordings])
    np.testing.assert_allclose(np.quantile(found, [0.25, 0.5, 0.75]), [0.25, 0.5, 0.75], atol=0.1)
    assert np.mean(found < 0.01) < 0.05


@pytest.mark.parametrize(
    "spoil",
    [lambda x: x * 0, lambda x: x * 0 + x[0], lambda x: x * 1000, lambda x: x[:, ::-1]],
    ids=["zeros", "frozen", "huge", "reversed"],
)
def test_broken_input_is_unfamiliar_within_eight_seconds(sensors, spoil):
    model, recordings = sensors
    for frames in recordings[:3]:
        broken = np.concatenate([frames[:10], spoil(frames[10:26])])
        assert familiar(model, features=broken)[-1] < 0.01


@pytest.mark.parametrize(("idle", "noticed"), [(3, True), (15, False)])
def test_zeros_are_unfamiliar_unless_the_sensors_often_rest_for_as_long(tmp_path, idle, noticed):
    def resting(each):
        frames = each.features() * (np.arange(len(each.labels)) % 40 >= 2 * idle)[:, None]
        frames *= np.random.default_rng(0).random(frames.shape) < 0.4
        return replace(each, features=lambda: frames)

    dataset = synthetic.scripted(features=True).changed(resting)
    train(dataset, tiny.config(max_steps=1, invented=0), tmp_path)
    frames = np.concatenate([dataset.test[0].features()[:40], np.zeros((16, 8))])
    assert (familiar(tiny.eager(tmp_path), features=frames)[-1] < 0.01) == noticed


def test_actions_in_an_unknown_order_are_unfamiliar(tmp_path):
    train(synthetic.scripted(), tiny.config(max_steps=1, invented=0), tmp_path)
    model, usual = tiny.eager(tmp_path), [a for a, s in synthetic.SCRIPT for _ in range(2 * s)]
    assert familiar(model, labels=usual[:40])[-1] > 0.05
    assert familiar(model, labels=usual[:20] + usual[-8:])[-1] < 0.01


def test_missing_frames_in_training_are_not_taken_for_usual_input(tmp_path):
    def with_holes(each):
        frames = each.features() + 1000
        frames[:4] = frames[30:50] = np.nan
        return replace(each, features=lambda: frames)

    dataset = synthetic.scripted(features=True)
    train(dataset.changed(with_holes), tiny.config(max_steps=1, invented=0), tmp_path)
    model, frames = tiny.eager(tmp_path), dataset.test[0].features()[:20] + 1000
    assert np.median(familiar(model, features=frames)) > 0.1
    assert familiar(model, features=frames[[*range(10), *[10] * 16]])[-1] < 0.01
    assert familiar(model, features=frames + 5)[-1] < 0.01
