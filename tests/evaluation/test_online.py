import math
from dataclasses import replace

import numpy as np
import pytest

from foreact.core.errors import DataError, InputError
from foreact.runtime import load, sweep
from foreact.training.evaluation import Trial, onsets, score_online, score_sparse
from tests.evaluation.known import echo, spelled


def score(text, horizon, *, model=None, actions="abc", train=(), **fields):
    trial = Trial(model or echo("abc"), [spelled(text, actions, **fields)], actions, train=train)
    return score_online(trial, horizons=[horizon]).horizons[0]


def test_scores_match_a_count_by_hand():
    row = score("aaabbbbc", 2)
    # From steps 0 to 5, the actions two seconds on are a b b b b c, against a a a b b b.
    assert row.examples == 6
    assert row.model == row.repeat
    assert row.model.top1 == pytest.approx(3 / 6)
    assert row.model.recall == pytest.approx((1 + 2 / 4 + 0) / 3)
    assert row.model.precision == pytest.approx((1 / 3 + 2 / 3 + 0) / 3)
    assert row.top5 == 1
    assert row.log_likelihood == pytest.approx((math.log(0.8) + math.log(0.1)) / 2)
    assert row.calibration.error == pytest.approx(0.8 - 0.5)


@pytest.mark.parametrize("fps", [2, 15, 29.97])
def test_the_frame_rate_does_not_change_the_examples(fps):
    text = "aaabbbbc"
    frames = "".join(text[int(frame / fps)] for frame in range(math.ceil(len(text) * fps)))
    assert score(frames, 2, fps=fps).model == score(text, 2).model


def test_actions_are_matched_by_name_not_by_position():
    assert score("aaabbbbc", 2, actions="cab") == score("aaabbbbc", 2)


def test_an_action_that_the_model_cannot_name_counts_against_it_alone():
    trial = Trial(echo("abc"), [spelled("aazzz", "abcz")], "abcz")
    scores = score_online(trial, horizons=[1])
    assert (scores.top1, scores.repeat, scores.horizons[0].top5) == (1 / 4, 3 / 4, 1 / 4)
    assert "'z'" in scores.notes[0]


def test_unlabelled_time_is_neither_scored_nor_warned_of():
    row = score("??aaa???bbb", 1, ended=False)
    assert (row.examples, row.model.top1) == (4, 1)
    assert row.warnings.onsets == 0


def test_warnings_match_a_count_by_hand():
    warnings = score("aaaabbbb", 2).warnings
    # The model always warns of the next letter, in 1 s. Only b comes, 1 s and 0 s after two steps.
    assert warnings.onsets == 2
    assert (warnings.model.precision, warnings.model.recall) == (2 / 8, 1)
    assert warnings.model.start_error == 0.5
    assert warnings.calibration.error == pytest.approx(0.8 - 2 / 8)
    assert warnings.usual_successor is None


def test_a_warning_needs_the_threshold_that_was_asked_for():
    trial = Trial(echo("abc", sure=0.4), [spelled("aaaabbbb")], "abc")
    for threshold, recall in ((None, 0), (0.3, 1)):
        [row] = score_online(trial, horizons=[2], threshold=threshold).horizons
        assert row.warnings.model.recall == recall


def test_what_follows_a_recording_that_was_cut_off_is_unknown():
    assert score("aaaabbbb", 2, ended=False).warnings.model.precision == 2 / 6


@pytest.mark.parametrize("horizon", [2, 8])
def test_the_usual_successor_is_perfect_on_a_routine_that_never_varies(horizon):
    routine = "aaaaaaaaaabbbcccccc"
    usual = score(routine, horizon, train=[spelled(routine)]).warnings.usual_successor
    assert usual.f1 == 1
    assert usual.start_error <= 0.5


def test_filling_a_gap_is_not_an_action_to_warn_of():
    segments = np.array([[0, 4, 0], [8, 12, 2]])
    gappy = spelled("aaaabbbbcccc", segments=segments)
    warnings = score("aaaabbbbcccc", 2, segments=segments, train=[gappy]).warnings
    assert warnings.onsets == 2
    assert warnings.model.precision == 2 / 4
    assert warnings.usual_successor.f1 == 1


def test_a_feature_model_repeats_what_it_recognises_not_the_truth():
    misread = np.eye(3, dtype=np.float16)[[1, 1, 0, 0, 0]]
    row = score("aaaaa", 1, model=echo("abc", input="features"), features=lambda: misread)
    assert row.repeat.top1 == 2 / 4


def test_a_missing_frame_repeats_the_step_before():
    frames = np.eye(3)[[0, 0, 1, 1, 1]]
    frames[2] = np.nan
    row = score("aabbb", 1, model=echo("abc", input="features"), features=lambda: frames)
    assert row.model.top1 == 2 / 4


def test_the_sparse_variant_begins_after_thirty_seconds():
    scores = score_sparse(Trial(echo("abc"), [spelled("a" * 100)], "abc"))
    assert [(row.horizon, row.examples) for row in scores.horizons][::9] == [(1, 70), (60, 11)]


def test_long_recordings_score_the_same_in_blocks(monkeypatch):
    text = "".join(np.random.default_rng(0).choice(list("abc?"), 40).repeat(4))
    whole = score(text, 3, train=[spelled(text)])
    monkeypatch.setattr(onsets, "BLOCK", 7)
    monkeypatch.setattr(sweep, "MOST_STRETCHES", 1)
    blocks = score(text, 3, train=[spelled(text)])
    assert (blocks.model, blocks.warnings.model) == (whole.model, whole.warnings.model)
    assert blocks.warnings.usual_successor == whole.warnings.usual_successor


def test_recordings_trained_on_are_refused_unless_it_is_said():
    recording = spelled("aaabbb")
    model = echo("abc", trained_on=[recording])
    with pytest.raises(DataError, match="trained or validated on 1 of these 1"):
        Trial(model, [recording], "abc")
    scores = score_online(Trial(model, [recording], "abc", allow_seen=True), horizons=[1])
    assert scores.seen == 1
    assert "not held-out" in scores.notes[0]


def test_horizons_out_of_reach_are_never_dropped_silently():
    trial = Trial(echo("abc", max_horizon=40), [spelled("a" * 20)], "abc")
    scores = score_online(trial)
    assert [row.horizon for row in scores.horizons] == [1, 5, 10]
    assert "max_horizon of 40 s" in scores.notes[0]
    assert "30 s is left out" in scores.notes[1]
    with pytest.raises(InputError, match="max_horizon of 40 s"):
        score_online(trial, horizons=[41])
    with pytest.raises(DataError, match="nothing to score"):
        score_online(trial, horizons=[25])


def test_a_recording_shorter_than_a_step_adds_nothing():
    trial = Trial(echo("abc"), [spelled("a", fps=30), spelled("aab", name="two")], "abc")
    assert [row.name for row in score_online(trial, horizons=[1]).by_recording] == ["two"]


def test_frames_that_do_not_fit_the_model_are_named():
    model, recording = echo("abc", input="features"), spelled("aaa")
    with pytest.raises(DataError, match="'one' has only labels"):
        score_online(Trial(model, [recording], "abc"))
    with pytest.raises(DataError, match="'one': features: expected frames of 3 numbers, got 5"):
        score_online(Trial(model, [replace(recording, features=lambda: np.ones((3, 5)))], "abc"))


@pytest.mark.parametrize("family", ["tos", "anticipatr"])
def test_scores_are_those_of_the_answers_that_a_caller_gets(bundle, family):
    model = load(bundle(family=family))
    actions = model.info.actions[: model.info.feature_dim]
    names = list(np.random.default_rng(1).choice(actions, 8).repeat(5))
    trial = Trial(model, [spelled(names, actions, fps=2)], actions)
    logs = []
    for stop in range(2, len(names) - 5, 2):
        [moment] = model.anticipate(
            labels=names[:stop], fps=2, horizon=3, output="at", top_k=99, exclude=["<end>"]
        ).at
        logs += [math.log(g.probability) for g in moment.actions if g.action == names[stop + 5]]
    assert score_online(trial, horizons=[3]).log_likelihood == pytest.approx(
        np.mean(logs), abs=1e-4
    )
