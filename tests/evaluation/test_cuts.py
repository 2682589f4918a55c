"""The protocols that observe up to a cut: dense, future-set and next-action."""

import numpy as np
import pytest

from foreact.core.errors import DataError, InputError
from foreact.core.readers import read_labels
from foreact.runtime import load
from foreact.training.evaluation import Trial, score_dense, score_future_set, score_next_action
from foreact.training.evaluation.metrics import average_precision
from tests.evaluation.known import echo, hurried, spelled

TWENTY = "aaaaaaaaabbbbbbbcccc"


def trial(text=TWENTY, model=None, **fields):
    return Trial(model or echo("abc"), [spelled(text, **fields)], "abc")


def test_dense_averages_recall_over_the_actions_present():
    scores = score_dense(trial())
    # 20/30 scores frames 4 to 9, which hold a and b; 30/50 scores 6 to 15, which hold no c.
    assert [cell.model for cell in scores.cells] == [1, 1, 0.5, 0.5, 1, 0.5, 0.5, 0.5]
    assert scores.mean == scores.repeat == 5.5 / 8


def test_dense_leaves_unlabelled_frames_out():
    assert score_dense(trial("aaaaaaaaa???????cccc")).mean == 1


def test_the_remainder_variant_predicts_less_and_has_its_own_name():
    scores = score_dense(trial(), remainder=True)
    assert scores.protocol == "dense-remainder"
    assert scores.cells[2].model == 1


def test_recognised_labels_replace_the_observation_and_never_run_past_the_cut():
    def recognised(recording, share):
        return np.array([1] * int(share * 20) + [0] * 9)

    scores = score_dense(trial(), recognised=recognised)
    assert scores.observation == "recognised labels"
    assert (scores.cells[0].model, scores.cells[0].repeat) == (0, 0)
    with pytest.raises(DataError, match=r"expected 4 recognised labels .* got 2"):
        score_dense(trial(), recognised=lambda recording, share: np.array([0, 0]))


def test_dense_says_when_it_needs_more_than_the_model_has():
    with pytest.raises(InputError, match=r"looks 10 s ahead .* max_horizon of 9 s"):
        score_dense(trial(model=echo("abc", max_horizon=9)))
    assert "saw their last 5 s" in score_dense(trial(model=echo("abc", context=5))).notes[0]


def test_result_files_stay_in_their_folder_whatever_a_recording_is_called(tmp_path):
    score_dense(trial(name="../one"), results=tmp_path)
    [file] = (tmp_path / "obs0.2-pred0.5").iterdir()
    assert file.read_text().splitlines() == ["### Frame level recognition: ###", " ".join("a" * 14)]


@pytest.mark.parametrize("family", ["tos", "anticipatr"])
def test_dense_predictions_are_the_timelines_that_a_caller_gets(bundle, family, tmp_path):
    model = load(bundle(family=family))
    actions = model.info.actions[: model.info.feature_dim]
    names = list(np.random.default_rng(2).choice(actions, 13).repeat(7))
    score_dense(Trial(model, [spelled(names, actions, fps=4)], actions), results=tmp_path)
    cut, stop = int(0.3 * 91), int(0.8 * 91)
    timeline = model.anticipate(
        labels=names[:cut], fps=4, horizon=(stop - cut) / 4, balanced=True, exclude=["<end>"]
    ).timeline
    future = [span.action for span in timeline for _ in range(round(4 * (span.end - span.start)))]
    written = read_labels(tmp_path / "obs0.3-pred0.5" / "one.txt", actions)
    assert [actions[label] for label in written] == names[:cut] + future


def test_average_precision_matches_a_count_by_hand_and_shares_ties():
    happened = np.array([True, False, True, False])
    assert average_precision(np.array([4, 3, 2, 1]), happened) == pytest.approx((1 + 2 / 3) / 2)
    assert average_precision(np.ones(4), happened) == 0.5


def test_future_set_needs_three_segments_on_each_side_and_splits_by_frequency():
    scores = score_future_set(trial("aabbaabbaabbccbbccbb"), frequent={"b", "typo"})
    assert "typo" in scores.notes[0]
    assert scores.examples == 1
    assert (scores.all.actions, scores.frequent.actions, scores.rare.actions) == (2, 1, 1)
    with pytest.raises(DataError, match="nothing to score"):
        score_future_set(trial())


def test_future_set_hides_the_label_of_a_segment_that_has_not_ended(monkeypatch):
    model, seen = echo("abc"), []
    advance = model.engine.advance
    monkeypatch.setattr(
        model.engine, "advance", lambda states, steps: seen.extend(*steps) or advance(states, steps)
    )
    score_future_set(trial("aaabbbaaacccbbbaaabb", model))
    assert seen == [0, 0, 0, 1, 1, 1, 0, 0, 0, 0]


def test_future_set_hides_unfinished_segments_of_other_tracks_too(monkeypatch):
    model, seen = hurried("abc", ("x", "y")), []
    advance = model.engine.advance
    monkeypatch.setattr(
        model.engine, "advance", lambda states, steps: seen.extend(*steps) or advance(states, steps)
    )
    recording = spelled("aaabbbaaacccbbbaaabb", parallel=np.array([[2, 4, 0], [8, 12, 1]]))
    score_future_set(Trial(model, [recording], "abc", parallel="yx"))
    assert np.argwhere(np.array(seen)[:, 3:]).tolist() == [[2, 1], [3, 1]]


def test_next_action_observes_until_a_second_before_each_segment():
    scores = score_next_action(trial("aaabbbcaaa"))
    # The model names the letter after the last that it saw. Before the final a, it has not seen c.
    assert scores.examples == 3
    assert (scores.accuracy.top1, scores.repeat.top1) == (2 / 3, 0)
    assert "1 segments" in scores.notes[0]
