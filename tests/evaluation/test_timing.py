import numpy as np
import pytest

from foreact.core.errors import DataError, InputError
from foreact.training.evaluation import Trial, score_timing
from tests.evaluation.known import echo, hurried, spelled


def score(text, *, model=None, train=(), **fields):
    return score_timing(
        Trial(model or hurried("abc"), [spelled(text, **fields)], "abc", train=train)
    )


def test_scores_match_a_count_by_hand():
    scores = score("aaaaabbb", train=[spelled("aaaabbbbbb", name="usual")])
    # After each step the action has 4 3 2 1 0 and 2 1 0 s left. The model says 0.4, 2 and 3.6.
    assert (scores.next.examples, scores.next.model, scores.next.baseline) == (8, 5 / 8, 1)
    assert scores.end.model == pytest.approx((2 + 1 + 0 + 1 + 2 + 0 + 1 + 2) / 8)
    assert scores.end.coverage == 5 / 8
    assert scores.end.baseline == pytest.approx((4 * 1 + 0 + 3 * 3) / 8)
    # The activity has 7 to 0 s left. The model says 2, 10 and 18.
    assert scores.remaining.model == pytest.approx(6.5)
    assert (scores.remaining.coverage, scores.remaining.baseline) == (6 / 8, 2)


def test_times_are_seconds_whatever_the_step_and_the_rate():
    scores = score("a" * 20 + "b" * 12, fps=4, model=hurried("abc", step=0.5))
    left = np.append(np.arange(10), np.arange(6)) / 2
    assert scores.end.model == pytest.approx(np.abs(left - 2).mean())


def test_what_is_not_labelled_is_not_scored():
    scores = score("aaa??bbcc", ended=False)
    assert (scores.next.examples, scores.remaining, scores.next.baseline) == (2, None, None)
    assert score("aaa??bbcc").remaining.examples == 7
    with pytest.raises(DataError, match="nothing to score"):
        score("aaa", ended=False)


def test_a_model_without_a_whole_forecast_is_refused():
    with pytest.raises(InputError, match="when"):
        score("aabb", model=echo("abc"))


def operation(name, *segments):
    return spelled("a" * 600, name=name, parallel=np.array(segments))


def occurrence(test, train=(), validated_on=(), **settings):
    model = hurried("abc", ("x", "y"), validated_on=validated_on)
    scores = score_timing(Trial(model, [test], "abc", parallel="xy", train=train), **settings)
    return scores.occurrence[0]


def test_the_minutes_until_an_occurrence_match_a_count_by_hand():
    two = occurrence(operation("test", (300, 310, 0)))
    # The median says "never". Within the cap, x is 0 to 119 s away. y never has both cases.
    assert (two.track, two.minutes, two.quantile, list(two.by_action)) == (
        "parallel",
        2,
        0.5,
        ["x"],
    )
    assert (two.model.in_mae, two.model.out_mae) == pytest.approx((60.5 / 60, 0))
    assert two.model.wmae == pytest.approx(60.5 / 120) == two.baseline.wmae


def test_the_quantile_is_chosen_on_the_validation_recordings_alone():
    # Low quantiles always say "in a few seconds". That pays only where x comes again and again.
    busy = [(first, first + 1, 0) for first in range(4, 478, 4)]
    rare = [(300, 310, 0)]

    def chosen(tested, validated):
        other = operation("other", *validated)
        return occurrence(operation("test", *tested), [other], [other]).quantile

    assert chosen(rare, busy) < 0.25
    assert chosen(busy, rare) == 0.5


def test_actions_can_be_chosen():
    test = operation("test", (300, 310, 0), (400, 401, 1))
    assert list(occurrence(test).by_action) == ["x", "y"]
    assert list(occurrence(test, actions=["y"]).by_action) == ["y"]


def test_a_model_of_several_tracks_needs_them():
    with pytest.raises(DataError, match="only one track"):
        score("aabb", model=hurried("abc", ("x",)))
