import numpy as np
import pytest

from foreact.training.evaluation import Trial, score_alerts
from foreact.training.evaluation.course import Course, Events
from foreact.training.evaluation.events import match
from tests.evaluation.known import hurried, spelled


def score(text, *, train=(), fps=1.0, ended=True, **settings):
    trial = Trial(hurried("abc"), [spelled(text, fps=fps, ended=ended)], "abc", train=train)
    return score_alerts(trial, **{"lead": 2, **settings})


def test_an_alert_is_right_from_half_to_twice_the_lead_and_once_an_onset():
    course = Course(np.array([0, 20, 30]), np.array([0, 1, 2]), np.array([0, 20]), np.array([0, 1]))

    def leads(*times):
        alerts = Events(np.array(times, float), np.ones(len(times), int))
        return np.nan_to_num(match(course, alerts, 4).times).tolist()

    assert [leads(time) for time in (11.9, 12, 18, 18.1, 25)] == [[0], [8], [2], [0], [0]]
    assert leads(5, 13, 15) == [0, 7, 0]


def test_scores_match_a_count_by_hand():
    # A second into each action, the model announces the next letter: 3 s early, 7 s early, never.
    scores = score("aaaabbbbbbbbccc")
    own = scores.all.model
    assert (own.alerts, own.onsets, own.precision, own.recall, own.f1) == (3, 2, 1 / 3, 0.5, 0.4)
    assert (own.false_an_hour, own.lead_times) == (2 * 3600 / 15, (3, 3, 3))
    assert {each.name: each.model.f1 for each in scores.by_action} == {"a": 0, "b": 1, "c": 0}
    assert scores.all.timer is None


def test_each_threshold_scores_as_if_it_had_been_given():
    scores = score("aaaabbbbbbbbccc")
    by_threshold = {each.threshold: each.model for each in scores.by_threshold}
    assert (by_threshold[0.7].alerts, by_threshold[0.8].alerts) == (3, 0)
    assert score("aaaabbbbbbbbccc", threshold=0.8).all.model == by_threshold[0.8]


def test_an_alert_that_the_labels_cannot_judge_is_left_out():
    assert score("aaaabbbbbbbbccc", ended=False).all.model.alerts == 2


@pytest.mark.parametrize("fps", [1, 3])
def test_the_timer_is_perfect_on_a_routine_that_never_varies(fps):
    routine = "".join(letter * fps for letter in "aaaaaaaaaabbbbbcccccc")
    timer = score(routine, fps=fps, train=[spelled(routine, fps=fps)]).all.timer
    assert (timer.f1, timer.lead_times) == (1, (2, 2, 2))


def test_a_group_begins_once_for_a_run_of_its_actions():
    scores = score(
        "aaaabbbbcccc", actions=["b", "c"], together=True, train=[spelled("aaaabbbbcccc")]
    )
    assert (scores.all.model.onsets, scores.all.model.f1, scores.all.timer.f1) == (1, 1, 1)
    assert not scores.by_action


def test_other_tracks_are_watched_too_and_scored_apart():
    test, usual = (spelled("aaaaaaaabb", parallel=np.array([[3, 5, 0], [7, 8, 1]])) for _ in "12")
    trial = Trial(hurried("abc", ("y", "x")), [test], "abc", parallel="xy", train=[usual])
    scores = score_alerts(trial, lead=2, threshold=0.1)
    assert {each.name: each.model.recall for each in scores.by_action if each.name in "xy"} == {
        "x": 1,
        "y": 0,
    }
    assert [(each.name, each.timer.recall) for each in scores.by_track] == [
        ("main", 1),
        ("parallel", 0.5),
    ]
