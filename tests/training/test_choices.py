"""What is left open follows from the data."""

from dataclasses import replace

import numpy as np
import pytest

from foreact.training.choices import make_signature, settle
from foreact.training.config import make_config
from tests import synthetic


def paced(pace, fps, frames=None):
    script, random = [(a, s * pace) for a, s in synthetic.SCRIPT], np.random.default_rng(0)
    recording = synthetic.performance("r", script, random, fps=fps, features=True, jitter=0)
    if frames is not None:
        changed = frames(recording.frames())
        recording = replace(recording, features=lambda: changed)
    return replace(synthetic.scripted(0, features=True), train=(recording,))


def test_context_and_horizon_cover_the_longest_recording_by_default():
    dataset = synthetic.scripted()
    longest = max(recording.duration for recording in dataset.train)
    signature = make_signature(dataset, make_config(step=2))
    assert longest <= signature.context == signature.max_horizon < longest + 2
    assert make_signature(dataset, make_config(preset="paper")).context == 30


@pytest.mark.parametrize(
    ("pace", "fps", "step"), [(1, 30, 1), (0.5, 30, 0.5), (0.1, 50, 0.1), (0.5, 1, 1), (30, 1, 5)]
)
def test_the_step_follows_the_lengths_of_the_actions(pace, fps, step):
    assert make_signature(paced(pace, fps), make_config()).step == step


@pytest.mark.parametrize(("fps", "count"), [(2, 1), (6, 2), (50, 4)])
def test_a_step_stays_far_smaller_than_its_frames(fps, count):
    assert len(make_signature(paced(1, fps), make_config()).statistics) == count
    assert make_signature(paced(1, fps), make_config(preset="paper")).statistics == ("mean",)


def test_recordings_at_several_rates_give_only_means():
    mixed = replace(paced(1, 50), train=paced(1, 50).train * 2 + paced(1, 25).train)
    assert make_signature(mixed, make_config()).statistics == ("mean",)


@pytest.mark.parametrize(
    ("frames", "flags"),
    [
        (lambda x: x, False),
        (lambda x: x > 0.5, True),
        (lambda x: x**2 / (x**2).sum(1)[:, None], True),
    ],
)
def test_flags_and_class_scores_are_trusted_like_labels(frames, flags):
    config = settle(paced(1, 30, frames), make_config())
    assert (config.network["flags"], config.shift == 0) == (flags, flags)
    assert config.noise == 0.05 or not flags


@pytest.mark.parametrize(("blur", "noise"), [(0, 0.3), (1, 0.05)])
def test_only_features_that_give_the_action_away_are_made_much_worse(blur, noise):
    random = np.random.default_rng(0)

    def blurred(each):
        frames = each.features() + random.normal(0, blur, each.features().shape)
        return replace(each, features=lambda: frames)

    assert settle(synthetic.scripted(features=True).changed(blurred), make_config()).noise == noise


def test_a_setting_that_changed_between_recordings_does_not_hide_how_clean_features_are():
    def with_setting(each):
        frames = np.pad(each.features(), [(0, 0), (0, 1)], constant_values=each.name > "take0-09")
        return replace(each, features=lambda: frames)

    dataset = synthetic.scripted(features=True).changed(with_setting, feature_dim=9)
    assert settle(dataset, make_config()).noise == 0.3


def test_features_get_fewer_updates_unless_a_number_is_given():
    labels, features = synthetic.scripted(), synthetic.scripted(features=True)
    assert settle(features, make_config()).max_steps < settle(labels, make_config()).max_steps
    assert settle(features, make_config(max_steps=2400)).max_steps == 2400
