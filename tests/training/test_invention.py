"""Invented recordings keep to what the real ones show, and the validation ones are learned last."""

import io
from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest

from foreact.core.dataset import UNLABELLED, Dataset
from foreact.core.progress import silent
from foreact.training.config import make_signature
from foreact.training.corpus import Corpus, cut_validation
from foreact.training.invention import invent
from foreact.training.train import train
from tests import synthetic, tiny

SECONDS = {"take": 4, "cut": 16, "mix": 8}


def invented_from(recordings, **settings):
    width = recordings[0].features and recordings[0].frames().shape[1]
    dataset = Dataset(actions=synthetic.ACTIONS, train=recordings, test=(), feature_dim=width)
    signature = make_signature(dataset, tiny.config(**settings))
    corpus = Corpus(signature, dataset.actions, io.BytesIO())
    return corpus, invent(corpus.add(recordings, silent), signature, count=400, seed=0)


def in_any_order(orders, **options):
    random = np.random.default_rng(0)
    scripts = [[*((a, SECONDS[a]) for a in order), ("serve", 5)] for order in orders]
    return [synthetic.performance(f"r{n}", s, random, **options) for n, s in enumerate(scripts)]


def test_invented_recordings_do_each_step_once_for_its_usual_time():
    _, tracks = invented_from(in_any_order([*permutations(SECONDS)] * 4))
    sound = [t for t in tracks if [*sorted(t.actions[:3]), *t.actions[3:]] == [1, 2, 3, 4, 5]]
    assert len(sound) > 0.9 * len(tracks) > 300
    assert len({tuple(track.actions) for track in sound}) == 6
    lengths = np.array([np.diff(t.edges)[t.actions[:-1].argsort()] for t in sound])
    np.testing.assert_allclose(np.median(lengths, 0), [4, 16, 8, 5], rtol=0.1)
    np.testing.assert_allclose(np.log(lengths).std(0), 0.11, atol=0.05)


def test_a_person_keeps_their_pace():
    random = np.random.default_rng(0)
    scripts = [[(a, s * pace) for a, s in synthetic.SCRIPT] for pace in np.geomspace(0.5, 2, 24)]
    _, tracks = invented_from([synthetic.performance("r", script, random) for script in scripts])
    logs = np.log([np.diff(track.edges) for track in tracks if len(track.edges) == 7])
    assert np.corrcoef(logs[:, 2], logs[:, 4])[0, 1] > 0.7


def test_an_invented_run_has_the_features_of_its_action():
    corpus, tracks = invented_from(in_any_order([*permutations(SECONDS)] * 2, features=True))
    right = []
    for track in tracks[:50]:
        steps = np.arange(int(track.duration))
        right.extend(corpus.features(track, steps).argmax(1) == track.action_before(steps + 0.5))
    assert np.mean(right) > 0.93


def test_features_that_foretell_the_next_action_still_do_when_they_are_lent():
    """The last feature shows, all through "take", whether "cut" or "mix" comes next."""

    def with_cue(each):
        frames = each.frames().copy()
        frames[:, -1] = (each.labels == 1) * (each.segments[1, 2] == 2)
        return replace(each, features=lambda: frames)

    orders = [("take", "cut", "mix"), ("take", "mix", "cut")] * 6
    corpus, tracks = invented_from([*map(with_cue, in_any_order(orders, features=True))])
    cues = [corpus.features(track, np.array([1]))[0, -1] > 0.5 for track in tracks]
    assert np.mean(np.equal(cues, [track.actions[1] == 2 for track in tracks])) > 0.95


@pytest.mark.parametrize("continuous", [False, True])
def test_recordings_that_were_cut_off_invent_no_end(continuous):
    recordings = [replace(each, ended=continuous) for each in synthetic.scripted(8).train]
    _, tracks = invented_from(recordings, continuous=continuous)
    assert {track.actions[-1] for track in tracks} == {UNLABELLED}
    assert np.median([track.duration for track in tracks]) == pytest.approx(46, abs=1.5)


def test_an_invented_recording_stops_where_the_real_labels_do():
    def trimmed(each):
        labels = each.labels.copy()
        labels[:4] = labels[-4:] = UNLABELLED
        return replace(each, labels=labels, segments=each.segments.clip(4 * np.array([1, 1, 0])))

    _, tracks = invented_from([*map(trimmed, synthetic.scripted(12).train)])
    assert np.mean([t.actions.tolist() == [0, 1, 2, 1, 3, 4, UNLABELLED] for t in tracks]) > 0.85


def test_a_segment_that_goes_on_after_one_inside_it_does_not_begin_again():
    def nested(each):
        outer = [each.segments[0, 0], each.segments[2, 1], 1]
        return replace(each, segments=np.array([outer, *each.segments[[1, 3]]]))

    _, tracks = invented_from([*map(nested, in_any_order([["take", "cut", "take"]] * 12))])
    onsets = {tuple(t.onset_actions) for t in tracks if t.actions.tolist() == [1, 2, 1, 4, 5]}
    assert onsets == {(1, 2, 4, 5)}


def test_nothing_is_invented_across_an_unlabelled_gap():
    def without_cut(each):
        return replace(each, labels=np.where(each.labels == 2, UNLABELLED, each.labels))

    whole = in_any_order([["take", "cut", "mix"]] * 4)
    _, tracks = invented_from([*whole, *map(without_cut, whole)])
    assert np.mean([track.actions[1] in (2, UNLABELLED) for track in tracks]) > 0.97


def test_labels_with_a_gap_after_every_run_invent_nothing():
    def gapped(each):
        return replace(
            each, labels=np.where(np.diff(each.labels, append=0), UNLABELLED, each.labels)
        )

    assert invented_from([*map(gapped, synthetic.scripted(8).train)])[1] == []


def test_an_action_that_is_done_twice_in_a_row_begins_twice():
    _, tracks = invented_from(in_any_order([["take", "cut", "cut", "mix"]] * 12))
    assert np.mean([t.onset_actions.tolist() == [1, 2, 2, 3, 4, 5] for t in tracks]) > 0.85


@pytest.mark.parametrize("has_test_side", [True, False])
def test_the_validation_recordings_are_learned_last_unless_no_others_are_held_out(
    tmp_path, has_test_side
):
    """Only the validation recordings ever show what follows "mix"."""
    recordings = in_any_order([["take", "cut"]] * 8)
    validating = {each.name for each in cut_validation(recordings, 0.25)[1]}
    script, random = [("mix", 6), ("background", 20)], np.random.default_rng(0)
    recordings = [
        synthetic.performance(each.name, script, random) if each.name in validating else each
        for each in recordings
    ]
    test = [synthetic.performance("other", script, random)] if has_test_side else recordings
    dataset = Dataset(actions=synthetic.ACTIONS, train=recordings, test=test, feature_dim=None)
    card = train(
        dataset, tiny.config(max_steps=200, validation=0.25, refit=4, recordings=4), tmp_path
    )
    assert len(card.training.trained_on) == (8 if has_test_side else 6)
    assert len(card.training.held_out) == has_test_side
    answer = tiny.eager(tmp_path).anticipate(labels=["mix"] * 4, fps=1, horizon=10, output="at")
    assert (answer.at[0].actions[0].action == "background") == has_test_side
