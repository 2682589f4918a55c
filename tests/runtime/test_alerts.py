"""The alert rule, on forecasts that are known exactly."""

import numpy as np
import pytest
from pytest import approx

from foreact.core.errors import InputError
from foreact.core.question import MAX_WATCHES
from foreact.runtime.alerts import Signals, replay, transition
from tests.runtime.told import frame, told

BOWL = {"name": "bowl", "actions": ["cut", "mix"], "lead": 8}
DUE = frame(cut=(0.8, 7, 9))


def states(frames, model=None, watch=BOWL, **question):
    """For each frame, the state that its alert gives, or None."""
    stream = (model or told()).stream(fps=1, watch=[watch], **question)
    return [next((alert.state for alert in stream.send(each).alerts), None) for each in frames]


def test_a_sharp_forecast_is_raised_once_near_its_lead_and_then_begins():
    left = range(30, 0, -1)
    frames = [frame(cut=(0.8, seconds - 1, seconds)) for seconds in left] + [frame("cut")] * 2
    changes = dict(zip([*left, 0, -1], states(frames), strict=True))
    assert {at: state for at, state in changes.items() if state} == {10: "raised", 0: "began"}


def test_an_alert_carries_the_chance_in_its_window_and_the_times_of_its_group():
    now = frame(cut=(0.5, 0, 10), mix=(0.4, 0, 10))
    answer = told().anticipate(now, fps=1, watch=[BOWL], quantiles=[0.45, 0.95])
    [alert] = answer.alerts
    assert (alert.name, alert.state, alert.probability) == ("bowl", "raised", approx(0.9 * 0.6))
    assert alert.seconds == approx([5, None])
    assert answer.timeline is None and answer.when is None


def test_a_wavering_chance_cancels_only_under_half_the_threshold():
    frames = [frame(cut=(chance, 7, 9)) for chance in (0.4, 0.6, 0.3, 0.6, 0.2, 0.4, 0.6)]
    assert states(frames) == [None, "raised", None, None, "cancelled", None, "raised"]


def test_nothing_is_raised_while_one_of_its_actions_is_under_way():
    assert states([frame("mix", cut=(0.8, 7, 9)), DUE]) == [None, "raised"]
    frames = [frame(holding=holding, hold=(0.9, 7, 9)) for holding in (True, False, True)]
    assert states(frames, watch=BOWL | {"actions": ["left/hold"]}) == [None, "raised", "began"]


def test_the_default_threshold_is_the_bundles_own_for_the_lead():
    model = told(alert_thresholds=((4, 0.2), (16, 0.4)))
    frames = [frame(cut=(chance, 7, 9)) for chance in (0.29, 0.31)]
    assert states(frames, model) == [None, "raised"]
    assert states(frames, model, BOWL | {"threshold": 0.1}) == ["raised", None]


def test_balanced_does_not_move_an_alert_off_its_threshold():
    assert states([frame(cut=(0.3, 7, 9))], balanced=True) == [None]


def test_a_watch_may_name_a_group():
    watch = BOWL | {"actions": ["kitchen"]}
    assert states([DUE], watch=watch, groups={"kitchen": ["cut"]}) == ["raised"]


def test_what_was_raised_elsewhere_is_not_raised_again():
    assert states([DUE, frame("cut")], raised=["bowl"]) == [None, "began"]
    assert told().anticipate(DUE, fps=1, watch=[BOWL], raised=["bowl"]).alerts == []


def test_a_new_question_keeps_the_watches_that_it_names_again_and_a_reset_keeps_none():
    stream = told().stream(fps=1, watch=[BOWL])
    assert stream.send(DUE).alerts
    alerts = stream.query(watch=[BOWL, BOWL | {"name": "other"}]).alerts
    assert [alert.name for alert in alerts] == ["other"]
    with pytest.raises(InputError):
        stream.query(watch=[BOWL | {"lead": 99}])
    assert stream.send(DUE).alerts == []
    stream.reset()
    assert len(stream.send(DUE).alerts) == 2


def test_a_watch_that_a_gap_interrupts_is_cancelled():
    stream = told().stream(fps=1, watch=[BOWL], max_gap=5)
    assert stream.send(DUE, times=[0]).alerts[0].state == "raised"
    assert stream.send(frame(), times=[100]).alerts[0].state == "cancelled"


def test_an_empty_list_of_watches_gives_an_empty_list_of_alerts():
    assert told().anticipate(DUE, fps=1, watch=[]).alerts == []


def test_as_many_watches_as_the_limit_are_each_judged_by_their_own_threshold():
    thresholds = np.linspace(0.001, 1, MAX_WATCHES)
    watch = [BOWL | {"name": str(n), "threshold": each} for n, each in enumerate(thresholds)]
    alerts = told().anticipate(DUE, fps=1, watch=watch).alerts
    assert [int(alert.name) for alert in alerts] == np.flatnonzero(thresholds < 0.8).tolist()


def test_replaying_a_recording_is_one_transition_after_another():
    random = np.random.default_rng(0)
    soon, share, due, under_way = random.random((4, 300, 3), np.float32)
    signals = Signals(soon * share, soon, due < 0.7, under_way < 0.1)
    thresholds = np.array([[0.1], [0.4], [0.7]])
    raised, replayed = np.zeros((3, 3), bool), replay(signals, thresholds)
    for step, expected in enumerate(replayed):
        raised = transition(Signals._make(each[step] for each in signals), thresholds, raised)
        assert (raised == expected).all()
    assert 0.1 < replayed.mean() < 0.9
