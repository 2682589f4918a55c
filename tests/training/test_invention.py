"""Invented recordings keep to what the real ones show, and the validation ones are learned last."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest

from foreact.core.dataset import UNLABELLED, Dataset
from foreact.training.invention import invent
from foreact.training.streams import stream
from foreact.training.train import cut_validation, train
from tests import synthetic, tiny

SECONDS = {"take": 4, "cut": 16, "mix": 8}


def invented_from(recordings, **settings):
    width = recordings[0].features and recordings[0].frames().shape[1]
    dataset = Dataset(actions=synthetic.ACTIONS, train=recordings, test=(), feature_dim=width)
    sampler = tiny.sampler(tiny.config(**settings), dataset, context=None)
    corpus = sampler.corpus
    return corpus, invent(sampler.takes, corpus.signature, count=400, max_steps=1000, seed=0)


def in_any_order(orders, **options):
    random = np.random.default_rng(0)
    scripts = [[*((a, SECONDS[a]) for a in order), ("serve", 5)] for order in orders]
    return [synthetic.performance(f"r{n}", s, random, **options) for n, s in enumerate(scripts)]


def test_invented_recordings_do_each_step_once_for_its_usual_time():
    _, takes = invented_from(in_any_order([*permutations(SECONDS)] * 4))
    sound = [t for t in takes if [*sorted(t.actions[:3]), *t.actions[3:]] == [1, 2, 3, 4, 5]]
    assert len(sound) > 0.9 * len(takes) > 300
    assert len({tuple(take.actions) for take in sound}) == 6
    lengths = np.array([np.diff(t.edges)[t.actions[:-1].argsort()] for t in sound])
    np.testing.assert_allclose(np.median(lengths, 0), [4, 16, 8, 5], rtol=0.1)
    np.testing.assert_allclose(np.log(lengths).std(0), 0.11, atol=0.05)


def test_a_person_keeps_their_pace():
    random = np.random.default_rng(0)
    scripts = [[(a, s * pace) for a, s in synthetic.SCRIPT] for pace in np.geomspace(0.5, 2, 24)]
    _, takes = invented_from([synthetic.performance("r", script, random) for script in scripts])
    logs = np.log([np.diff(take.edges) for take in takes if len(take.edges) == 7])
    assert np.corrcoef(logs[:, 2], logs[:, 4])[0, 1] > 0.7


def test_an_invented_run_has_the_features_of_its_action():
    corpus, takes = invented_from(in_any_order([*permutations(SECONDS)] * 2, features=True))
    streams = stream(corpus, takes[:50], np.ones(50))
    halfway = streams.whole.actions[streams.whole.course.run_at(streams.now - 0.5)]
    assert np.mean(streams.steps.argmax(1) == halfway) > 0.93


def test_features_that_foretell_the_next_action_still_do_when_they_are_lent():
    """The last feature shows, all through "take", whether "cut" or "mix" comes next."""

    def with_cue(each):
        frames = each.frames().copy()
        frames[:, -1] = (each.labels == 1) * (each.segments[1, 2] == 2)
        return replace(each, features=lambda: frames)

    orders = [("take", "cut", "mix"), ("take", "mix", "cut")] * 6
    corpus, takes = invented_from([*map(with_cue, in_any_order(orders, features=True))])
    streams = stream(corpus, takes, np.ones(len(takes)))
    cues = streams.steps[streams.firsts + 1, -1] > 0.5
    assert np.mean(np.equal(cues, [take.actions[1] == 2 for take in takes])) > 0.95


@pytest.mark.parametrize("continuous", [False, True])
def test_recordings_that_were_cut_off_invent_no_end(continuous):
    recordings = [replace(each, ended=continuous) for each in synthetic.scripted(8).train]
    _, takes = invented_from(recordings, continuous=continuous)
    assert {take.actions[-1] for take in takes} == {UNLABELLED}
    assert np.median([take.duration for take in takes]) == pytest.approx(46, abs=1.5)


def test_an_invented_recording_stops_where_the_real_labels_do():
    def trimmed(each):
        labels = each.labels.copy()
        labels[:4] = labels[-4:] = UNLABELLED
        return replace(each, labels=labels, segments=each.segments.clip(4 * np.array([1, 1, 0])))

    _, takes = invented_from([*map(trimmed, synthetic.scripted(12).train)])
    assert np.mean([t.actions.tolist() == [0, 1, 2, 1, 3, 4, UNLABELLED] for t in takes]) > 0.85


def test_a_segment_that_goes_on_after_one_inside_it_does_not_begin_again():
    def nested(each):
        outer = [each.segments[0, 0], each.segments[2, 1], 1]
        return replace(each, segments=np.array([outer, *each.segments[[1, 3]]]))

    _, takes = invented_from([*map(nested, in_any_order([["take", "cut", "take"]] * 12))])
    onsets = {tuple(t.onset_actions) for t in takes if t.actions.tolist() == [1, 2, 1, 4, 5]}
    assert onsets == {(1, 2, 4, 5)}


def test_nothing_is_invented_across_an_unlabelled_gap():
    def without_cut(each):
        return replace(each, labels=np.where(each.labels == 2, UNLABELLED, each.labels))

    whole = in_any_order([["take", "cut", "mix"]] * 4)
    _, takes = invented_from([*whole, *map(without_cut, whole)])
    assert np.mean([take.actions[1] in (2, UNLABELLED) for take in takes]) > 0.97


def test_labels_with_a_gap_after_every_run_invent_nothing():
    def gapped(each):
        return replace(
            each, labels=np.where(np.diff(each.labels, append=0), UNLABELLED, each.labels)
        )

    assert invented_from([*map(gapped, synthetic.scripted(8).train)])[1] == []


def test_an_action_that_is_done_twice_in_a_row_begins_twice():
    _, takes = invented_from(in_any_order([["take", "cut", "cut", "mix"]] * 12))
    assert np.mean([t.onset_actions.tolist() == [1, 2, 2, 3, 4, 5] for t in takes]) > 0.85


@pytest.mark.parametrize("has_test_side", [True, False])
def test_the_validation_recordings_are_learned_last(tmp_path, has_test_side):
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
    assert len(card.training.trained_on) == 8
    assert len(card.training.held_out) == has_test_side
    answer = tiny.eager(tmp_path).anticipate(labels=["mix"] * 4, fps=1, horizon=10, output="at")
    assert answer.at[0].actions[0].action == "background"


def test_an_invented_run_has_the_other_tracks_of_the_run_that_it_is_like():
    dataset = synthetic.with_tool(synthetic.scripted(8))
    sampler = tiny.sampler(tiny.config(), dataset)
    takes = invent(sampler.takes, sampler.signature, count=50, max_steps=200, seed=0)
    streams = stream(sampler.corpus, takes, np.ones(len(takes)))
    cutting = streams.labels == synthetic.ACTIONS.index("cut")
    assert streams.flags[cutting, 0].mean() > 0.95
    knives = [
        np.count_nonzero(take.onset_actions == sampler.signature.index["knife"]) for take in takes
    ]
    assert np.mean(np.equal(knives, 1)) > 0.9
