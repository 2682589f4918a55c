import numpy as np
import pytest

from foreact.core.manifest import Ring
from foreact.runtime.state import SHORT_NUMBERS, Layout

RINGS = [
    Ring(name="newest", width=2 * SHORT_NUMBERS, advance_rows=1, answer_rows=1),
    Ring(name="short", width=3, advance_rows=2, answer_rows=3, stride=2),
    Ring(name="unread", width=2),
    Ring(name="wide", width=SHORT_NUMBERS, answer_rows=2),
    Ring(name="long", width=SHORT_NUMBERS // 4, advance_rows=20, answer_rows=4, stride=3),
]


@pytest.mark.parametrize("only_newest", [False, True])
def test_a_graph_reads_the_newest_rows_and_a_step_leaves_the_state_before_it(only_newest):
    random, layout = np.random.default_rng(0), Layout(RINGS)
    states = [layout.empty] * 2
    past = [np.zeros((2, 20, ring.width), np.float32) for ring in RINGS]
    for steps in (1, 1, 5, 1, 1, 3, 30, 8, 1, 19):
        rows = [random.random((2, steps, ring.width), np.float32) for ring in RINGS]
        past = [np.concatenate(both, 1) for both in zip(past, rows, strict=True)]
        if only_newest:
            rows = [new[:, -max(ring.length, 1) :] for new, ring in zip(rows, RINGS, strict=True)]
        older, (short, before) = states, layout.gather(states, "advance")
        states = layout.extend(states, short, rows, steps)
        np.testing.assert_equal(layout.gather(older, "advance")[1], before)
        expected = [past[0][:, -1:], past[1][:, -5::2], past[3][:, -2:], past[4][:, -10::3]]
        np.testing.assert_equal(layout.gather(states, "answer")[1], expected)
        np.testing.assert_equal(layout.gather(states, "advance")[1][2], past[4][:, -20:])


@pytest.mark.parametrize("ring", [1, 4])
def test_only_the_stream_whose_rows_are_not_finite_gets_no_state(ring):
    layout = Layout(RINGS)
    rows = [np.ones((3, 1, each.width), np.float32) for each in RINGS]
    rows[ring][1, 0, 0] = np.nan
    states = [layout.empty] * 3
    after = layout.extend(states, layout.gather(states, "advance")[0], rows, 1)
    assert [state is None for state in after] == [False, True, False]
