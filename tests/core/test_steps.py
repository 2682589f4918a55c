import math
from collections import defaultdict
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from foreact.core.errors import InputError
from foreact.core.input.frames import check_frames, observe_window
from foreact.core.input.statistics import describe
from foreact.core.input.steps import Pooler
from tests import tiny

RATES = ["0.3", "0.5", "1", "1.5", "3", "29.97", "30000/1001"]
ALL = ("mean", "spread", "trend", "pitch")


def pooled_plainly(frames, rate, offset, statistics):
    """The rule as the docs state it: (complete steps, trailing part or None)."""

    def pool(rows):
        return describe(np.array([rows]), statistics)[0] if statistics else rows[-1]

    members = defaultdict(list)
    for number, frame in enumerate(frames, offset):
        if not np.isnan(frame).any():
            members[math.floor(number / rate)].append(frame)
    complete = math.floor((offset + len(frames)) / rate)
    steps = [np.zeros(2 * len(statistics) or 2)]
    for key in range(math.floor(offset / rate), complete):
        steps.append(pool(members[key]) if members[key] else steps[-1])
    part = members[complete]
    if part and statistics == ALL:
        part = (members[complete - 1] + part)[-math.ceil(rate) :]
    return np.array(steps)[1:], pool(part) if part else None


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    fps=st.sampled_from(RATES).map(Fraction),
    step=st.sampled_from(["1", "1/3", "2.5"]).map(Fraction),
    offset=st.sampled_from([0, 7, 10**12 + 1]),
    statistics=st.sampled_from([(), ("mean",), ALL]),
    missing=st.sampled_from([0, 0, 0.2, 0.9]),
    chunks=st.lists(st.integers(1, 45), min_size=1, max_size=6),
)
def test_any_chunking_pools_as_the_rule_says(fps, step, offset, statistics, missing, chunks):
    random = np.random.default_rng(0)
    frames = random.random((sum(chunks), 2), np.float32)
    frames[random.random(len(frames)) < missing, 1] = np.nan
    start = pooler = Pooler(float(fps), (fps * step).as_integer_ratio(), statistics, offset)
    steps = []
    for chunk in np.split(frames, np.cumsum(chunks)[:-1]):
        pooler, observation = pooler.push(chunk)
        steps.append(observation.steps)
    newest = start.push(frames, keep=3)[1]

    expected, partial = pooled_plainly(frames, fps * step, offset, statistics)
    np.testing.assert_allclose(np.concatenate(steps), expected, atol=1e-5)
    np.testing.assert_allclose(newest.steps, expected[-3:], atol=1e-5)
    for seen in (observation, newest):
        assert (seen.partial is None) == (partial is None)
        if partial is not None:
            np.testing.assert_allclose(seen.partial[0], partial, atol=1e-5)


def test_a_step_of_statistics_is_sent_as_frames_at_the_models_rate_or_whole():
    model = tiny.signature(input="features", fps=50, statistics=ALL)
    frames = np.random.default_rng(0).normal(size=(151, 8))
    seen = observe_window(model, features=frames, fps=50)
    assert seen.partial[0, 8:16].min() > 0.5, "one frame of a new step still shows the spread"
    assert len(observe_window(model, features=frames, fps=52).steps) == 2
    whole = observe_window(model, features=seen.steps, fps=1, pooled=True)
    np.testing.assert_array_equal(whole.steps, seen.steps)
    for sent, cause in [
        ({"features": frames, "fps": 25}, "about 50 frames a second"),
        ({"features": frames, "fps": 1}, "not their means"),
        ({"features": frames, "fps": 1, "pooled": True}, "32 numbers, got 8; a pooled step"),
        ({"features": seen.steps, "fps": 50, "pooled": True}, "1 / step = 1 with pooled"),
    ]:
        with pytest.raises(InputError, match=cause):
            observe_window(model, **sent)


def test_only_a_file_may_have_missing_frames():
    model, frames = tiny.signature(input="features"), np.array([[np.nan] * 8, [1] * 8])
    np.testing.assert_array_equal(check_frames(model, frames, missing=True), frames)
    frames[1, 2] = np.inf
    with pytest.raises(InputError, match="inf in frame 1"):
        check_frames(model, frames, missing=True)


def test_other_tracks_are_flags_after_the_action_as_labels_and_as_segments():
    model = tiny.signature(parallel=("knife", "spoon"), feature_dim=7)
    names = [["knife"], "take", ["knife", "cut"], ["cut", "knife", "spoon"], ["spoon", "mix"]]
    labels = observe_window(model, labels=[name for name in names for _ in "ab"][:-1], fps=2)
    spans = [("knife", 0, 1), ("take", 1, 2), ("cut", 2, 4), ("mix", 4, 4.5)]
    spans += [("knife", 2, 4), ("spoon", 3, 4.5)]
    segments = observe_window(
        model, segments=[dict(zip(("action", "start", "end"), it, strict=True)) for it in spans]
    )
    for seen in (labels, segments):
        rows = np.concatenate([seen.steps, seen.partial])
        assert [row.nonzero()[0].tolist() for row in rows] == [[5], [1], [2, 5], [2, 5, 6], [3, 6]]
        assert seen.observed == 4.5
    with pytest.raises(InputError, match="one action of the main track in frame 0"):
        check_frames(model, labels=[["cut", "mix"]])


def test_a_tiny_request_cannot_order_more_steps_than_the_context():
    model = tiny.signature()
    slow = observe_window(model, labels=["take", "cut"], fps=0.001)
    year = observe_window(model, segments=[{"action": "cut", "start": 0, "end": 3.2e7}])
    assert slow.steps.tolist() == year.steps.tolist() == [2] * tiny.CONTEXT
    assert (slow.observed, year.observed) == (2000, 3.2e7)


def test_segments_give_the_steps_of_the_same_labels():
    model = tiny.signature()
    labels = observe_window(model, labels=["take"] * 6 + ["cut"] * 6 + ["mix"] * 5, fps=4)
    segments = observe_window(
        model,
        segments=[
            {"action": "mix", "start": 3, "end": 4.25},
            {"action": "take", "start": 0, "end": 1.5},
            {"action": "cut", "start": 1.5, "end": 2.2},
        ],
    )
    assert segments.steps.tolist() == labels.steps.tolist() == [1, 2, 2, 3]
    assert segments.partial.tolist() == labels.partial.tolist() == [3]
    assert segments.observed == labels.observed


@pytest.mark.parametrize(
    ("input", "frames", "cause"),
    [
        ("features", {"features": np.zeros((8, 3))}, "8 numbers, got 3; is the array transposed"),
        ("features", {"features": [[0] * 8, [0] * 7]}, "uneven rows"),
        ("features", {"features": []}, "no frames"),
        ("features", {"features": [0] * 8}, r"shape \[T, 8\]"),
        ("features", {"features": [[0] * 8, [np.nan] * 8]}, "NaN in frame 1"),
        ("features", {"features": [[1e39] * 8]}, r"1e\+39 in frame 0"),
        ("features", {"features": np.full((1, 8), np.inf, np.float16)}, "inf in frame 0"),
        ("features", {"features": [[None] * 8]}, "only finite numbers"),
        ("features", {"labels": ["cut"]}, "only a label model"),
        ("labels", {"features": [[-2, 0, 0, 0, 1]]}, "softmax"),
        ("labels", {"labels": ["cutt"]}, "unknown label 'cutt'; did you mean 'cut'"),
        ("labels", {"labels": ["<end>"]}, "unknown label '<end>'"),
        ("labels", {"labels": "cut"}, "a list of action names"),
        ("labels", {}, "exactly one of features, labels, got none"),
    ],
)
def test_bad_frames_are_refused_with_their_cause(input, frames, cause):
    with pytest.raises(InputError, match=cause):
        check_frames(tiny.signature(input=input), **frames)
