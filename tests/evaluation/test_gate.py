"""What retraining trains on, what it is judged on, and the comparison itself."""

import math
from dataclasses import replace

import pytest

from foreact.core.dataset import Dataset
from foreact.core.errors import BundleError, DataError
from foreact.core.readers import HELD_OUT, subject_hash
from foreact.training.retrain.gate import compare
from foreact.training.retrain.journal import JOURNAL, Journal
from foreact.training.retrain.plan import Plan
from tests.evaluation.known import echo, spelled


def batch(prefix, count=20, text="aabbcc", actions="abc", **changes):
    made = [spelled(text, actions, name=f"{prefix}{number}") for number in range(count)]
    made = tuple(replace(recording, **changes) for recording in made)
    return Dataset(actions=tuple(actions), train=made, test=(), feature_dim=None)


def names(recordings):
    return {recording.name for recording in recordings}


def after(plan, journal=None, *, version="1", published=True):
    """The manifest of the version that `plan` makes, and the journal that records it."""
    manifest = echo("abc", trained_on=plan.dataset.train).manifest
    attempt = plan.attempt.model_copy(update={"version": version, "published": published})
    attempts = (*(journal.attempts if journal else ()), attempt)
    journal = Journal(held_out=plan.sides, attempts=attempts)
    return manifest.model_copy(update={"version": version}), journal


@pytest.fixture
def first():
    return after(Plan.make([batch("old")], None, Journal()))


def test_a_fixed_hash_holds_out_old_and_new_recordings_apart(first):
    old, new = batch("old"), batch("new")
    plan = Plan.make([new, old, old], *first)
    for held, dataset in ((plan.old, old), (plan.new, new)):
        assert names(held) == {
            name for name in names(dataset.train) if subject_hash(name) < HELD_OUT
        }
    assert len(plan.dataset.train) + len(plan.old) + len(plan.new) == 40
    assert not names(plan.dataset.train) & names(plan.old + plan.new)
    assert (plan.fresh, plan.tried) == (20 - len(plan.new), None)


def test_old_and_new_are_told_apart_within_one_dataset(first):
    both = replace(batch("old"), train=batch("old").train + batch("new").train)
    apart, together = (Plan.make(data, *first) for data in ([batch("old"), batch("new")], [both]))
    assert (names(together.old), names(together.new)) == (names(apart.old), names(apart.new))


def test_no_change_of_subject_or_labels_moves_a_recording(first):
    before = Plan.make([batch("old")], *first)
    changed = Plan.make([batch("old", text="aaabcc", subject="someone")], *first)
    assert names(changed.dataset.train) == names(before.dataset.train)


def test_one_person_s_recordings_are_still_judged(first):
    regular = next(name for name in "abcdef" if subject_hash(name) > HELD_OUT)
    plan = Plan.make([batch("old"), batch("new", 10, subject=regular)], *first)
    assert (len(plan.new), plan.fresh) == (2, 8)


def test_datasets_that_number_their_actions_differently_are_joined_by_name(first):
    plan = Plan.make([batch("old"), batch("new", text="zzaa", actions="za")], *first)
    recording = next(each for each in plan.dataset.train if each.name.startswith("new"))
    assert [plan.dataset.actions[label] for label in recording.labels] == list("zzaa")
    assert [plan.dataset.actions[label] for label in recording.segments[:, 2]] == list("za")
    with pytest.raises(DataError, match="same frames in every dataset, got labels, 8 features"):
        Plan.make([batch("old"), replace(batch("new"), feature_dim=8)], *first)


def test_a_server_that_has_recorded_nothing_yet_is_no_obstacle():
    plan = Plan.make([batch("none", 0), replace(batch("old"), feature_dim=8)], None, Journal())
    assert plan.dataset.feature_dim == 8


def test_only_new_labels_make_new_data(first):
    assert not Plan.make([batch("old", actions="cba")], *first).fresh
    assert not Plan.make([batch("old", 15)], *first).fresh
    assert not Plan.make([batch("old"), batch("unlabelled", text="????")], *first).fresh
    assert Plan.make([batch("old", text="bbaacc")], *first).fresh


@pytest.mark.parametrize("published", [False, True], ids=["refused", "rolled back"])
def test_data_that_was_tried_stays_tried_until_it_changes(first, published):
    data = [batch("old"), batch("good"), batch("bad")]
    _, journal = after(Plan.make(data, *first), first[1], version="2", published=published)
    assert Plan.make(data, first[0], journal).tried.version == "2"
    assert Plan.make([batch("old", 15), *data[1:]], first[0], journal).tried
    assert not Plan.make(data[:2], first[0], journal).tried
    assert not Plan.make([*data, batch("more")], first[0], journal).tried


def test_a_publishing_that_was_cut_short_is_tried_again(first):
    data = [batch("old"), batch("new")]
    _, journal = after(Plan.make(data, *first), first[1], version="2", published=None)
    assert not Plan.make(data, first[0], journal).tried


def test_a_version_published_by_hand_is_not_judged_on_what_it_learned(first):
    old = batch("old")
    held = Plan.make([old], *first).old
    learned = [recording for recording in old.train if recording.name != held[0].name]
    plan = Plan.make([old, batch("new")], echo("abc", trained_on=learned).manifest, Journal())
    assert names(plan.old) == {held[0].name}
    assert not names(plan.dataset.train) & names(held)
    assert f"already seen {len(held) - 1} held-out" in plan.notes[0]


def test_new_recordings_among_the_old_never_judge_what_is_forgotten(first):
    old = batch("old")
    learned = Plan.make([old], *first).dataset.train
    by_hand = echo("abc", trained_on=learned[2:], validated_on=learned[:2]).manifest
    grown = replace(old, train=old.train + batch("new").train)
    plan = Plan.make([grown], by_hand, Journal())
    assert names(plan.old) == names(learned[:2])
    assert not names(plan.dataset.train) & names(plan.old + plan.new)
    assert not Plan.make([grown], *after(plan)).fresh


def test_a_refitted_version_is_judged_on_its_own_test_side():
    old = batch("old")
    learned, tested = old.train[:15], old.train[15:]
    by_hand = echo("abc", trained_on=learned, validated_on=learned[:2], held_out=tested).manifest
    plan = Plan.make([old, batch("new")], by_hand, Journal())
    assert names(plan.old) == names(tested) and plan.new
    assert not names(plan.dataset.train) & names(plan.old + plan.new)
    assert not Plan.make([old], by_hand, Journal()).fresh
    assert names(Plan.make([batch("old", 15)], by_hand, Journal()).old) == names(learned[:2])


def test_a_newer_journal_is_refused(tmp_path):
    (tmp_path / JOURNAL).write_text('{"format": 2}')
    with pytest.raises(BundleError, match="upgrade foreact"):
        Journal.read(tmp_path)


def test_the_comparison_is_of_log_likelihoods_within_a_tolerance():
    result = compare(echo("abc", sure=0.8), echo("abc", sure=0.9), [spelled("a" * 32)], "abc")
    assert result.horizons == (1, 2, 4, 8, 16)
    assert (result.candidate, result.current) == pytest.approx((math.log(0.8), math.log(0.9)))
    assert result.passes(0.12)
    assert not result.passes(0.11)


def test_naming_a_new_action_wins_nothing_until_it_is_learned():
    recordings = [spelled("z" * 32, "abcz")]
    assert not compare(echo("abcz", sure=0.1), echo("abc"), recordings, "abcz").passes(0.05)
    assert compare(echo("abcz", sure=0.5), echo("abc"), recordings, "abcz").passes(0)
