import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from foreact.core.errors import InputError
from foreact.core.input.frames import check_frames, observe_window
from foreact.core.input.steps import Pooler
from tests import tiny

RATES = ["0.3", "0.5", "1", "1.5", "3", "29.97", "30000/1001"]


def pooled_plainly(frames, fps, step, offset, mean):
    """The rule as the design states it: (complete steps, trailing part or None)."""
    rate = Fraction(fps) * Fraction(step)
    members = {}
    for number, frame in enumerate(frames, offset):
        members.setdefault(math.floor(number / rate), []).append(frame)
    pooled = {key: np.mean(rows, 0) if mean else rows[-1] for key, rows in members.items()}
    complete, steps = math.floor((offset + len(frames)) / rate), []
    for key in range(min(pooled), complete):
        steps.append(pooled[key] if key in pooled else steps[-1])
    return np.reshape(steps, (-1, 2)), pooled.get(complete)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    fps=st.sampled_from(RATES),
    step=st.sampled_from(["1", "1/3", "2.5"]),
    offset=st.sampled_from([0, 7, 10**12 + 1]),
    mean=st.booleans(),
    chunks=st.lists(st.integers(1, 45), min_size=1, max_size=6),
)
def test_any_chunking_pools_as_the_rule_says(fps, step, offset, mean, chunks):
    frames = np.random.default_rng(0).random((sum(chunks), 2), np.float32)
    pooler = Pooler.start(
        fps=float(Fraction(fps)), step=float(Fraction(step)), mean=mean, offset=offset
    )
    steps = []
    for chunk in np.split(frames, np.cumsum(chunks)[:-1]):
        pooler, observation = pooler.push(chunk)
        steps.append(observation.steps)
    expected, partial = pooled_plainly(frames, fps, step, offset, mean)
    np.testing.assert_allclose(np.concatenate(steps), expected, atol=1e-5)
    assert (observation.partial is None) == (partial is None)
    if partial is not None:
        np.testing.assert_allclose(observation.partial[0], partial, atol=1e-5)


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
