from itertools import pairwise

import numpy as np
import pytest

from foreact.core.errors import InputError
from foreact.runtime import load

PAST = {"labels": ["background"] * 4 + ["take"] * 6 + ["cut"] * 8, "fps": 1}


@pytest.fixture(scope="module")
def model(trained):
    return load(trained)


def chances(model, **question):
    moment = model.anticipate(**PAST, output="at", top_k=99, **question).at[0]
    return {guess.action: guess.probability for guess in moment.actions}


@pytest.mark.parametrize("horizon", [1e-300, 0.3, 1, 17.5, 60])
@pytest.mark.parametrize("family", ["tos", "anticipatr"])
def test_a_timeline_covers_the_horizon_with_no_gap_or_overlap(bundle, family, horizon):
    timeline = load(bundle(family)).anticipate(**PAST, horizon=horizon).timeline
    assert (timeline[0].start, timeline[-1].end) == (0, horizon)
    assert all(span.start < span.end and 0 < span.probability <= 1 for span in timeline)
    assert all(a.end == b.start and a.action != b.action for a, b in pairwise(timeline))


def test_the_three_outputs_tell_the_same_story(model):
    timeline = model.anticipate(**PAST, horizon=16).timeline
    assert [span.action for span in timeline] == ["cut", "take", "mix"]
    at = model.anticipate(**PAST, horizon=[1, 7, 15], output="at").at
    assert [moment.actions[0].action for moment in at] == ["cut", "take", "mix"]
    onsets = {
        each.action: each.start for each in model.anticipate(**PAST, horizon=16, output="set").set
    }
    assert onsets == pytest.approx({"take": 4, "mix": 10}, abs=2)


def test_excluded_actions_vanish_and_the_rest_are_renormalised(model):
    whole, rest = chances(model, horizon=4), chances(model, horizon=4, exclude=["cut"])
    left = 1 - whole.pop("cut")
    assert rest == pytest.approx({name: chance / left for name, chance in whole.items()}, abs=1e-4)
    onsets = model.anticipate(**PAST, horizon=16, output="set", threshold=0, exclude=["take"]).set
    assert len(onsets) == 5 and "take" not in {onset.action for onset in onsets}


def test_balanced_weighs_each_action_by_the_bundles_correction(bundle):
    model = load(bundle())
    plain, balanced = chances(model, horizon=30), chances(model, horizon=30, balanced=True)
    weighed = np.array([plain[name] for name in model.info.actions]) * model.manifest.balance
    found = [balanced[name] for name in model.info.actions]
    np.testing.assert_allclose(found, weighed / weighed.sum(), atol=1e-6)


def test_top_k_lifts_the_default_threshold_of_a_set(model):
    assert model.anticipate(**PAST, horizon=0.5, output="set").set == []
    assert len(model.anticipate(**PAST, horizon=0.5, output="set", top_k=3).set) == 3


def test_labels_are_shorthand_for_one_hot_rows(model):
    rows = np.eye(5)[[model.info.index[name] for name in PAST["labels"]]]
    assert model.anticipate(rows, fps=1, horizon=9) == model.anticipate(**PAST, horizon=9)


@pytest.mark.parametrize(
    ("question", "cause"),
    [
        ({"horizon": 0}, "horizon: expected seconds above 0"),
        ({"horizon": float("nan")}, "horizon: expected seconds above 0"),
        ({"horizon": 61}, "max_horizon of 60 s, got 61"),
        ({"horizon": [1, 2]}, "only 'at' takes a list"),
        ({"horizon": 1, "exclude": ["fry"]}, "got 'fry'"),
        ({"horizon": 1, "topk": 1}, "unknown field 'topk'"),
        ({"horizon": 1, "fps": None}, "fps is required"),
        ({"horizon": 1, "fps": 1e-9}, "fps: input should be greater"),
        ({}, "horizon is required"),
    ],
)
def test_a_bad_question_is_refused_with_its_cause(model, question, cause):
    with pytest.raises(InputError, match=cause):
        model.anticipate(**PAST | question)


def test_one_wild_frame_leaves_a_stream_usable(bundle):
    stream = load(bundle(input="features")).stream(fps=1, horizon=5, output="at")
    for frame in (np.full((1, 8), 1e15), np.ones((1, 8))):
        assert 0 < stream.send(frame).at[0].actions[0].probability <= 1
