"""What retraining trains on, what it is judged on, and the comparison itself."""

import math
from dataclasses import replace

import numpy as np
import pytest

from foreact.core.dataset import Dataset, Pooled
from foreact.core.errors import BundleError, DataError
from foreact.core.identity import trace
from foreact.core.manifest import Provenance
from foreact.core.readers import HELD_OUT, subject_hash
from foreact.training.retrain.comparison import choose_horizons, compare, mark
from foreact.training.retrain.division import Division
from foreact.training.retrain.journal import JOURNAL, Attempt, Journal
from foreact.training.retrain.verdict import Verdict
from tests.evaluation.known import echo, spelled


def batch(prefix, count=20, text="aabbcc", actions="abc", **changes):
    made = [spelled(text, actions, name=f"{prefix}{number}") for number in range(count)]
    made = tuple(replace(recording, **changes) for recording in made)
    width = 2 if "features" in changes else None
    return Dataset(actions=tuple(actions), train=made, test=(), feature_dim=width)


def names(recordings):
    return {recording.name for recording in recordings}


def by_hand(version="0", **roles):
    training = Provenance(**{role: tuple(map(trace, each)) for role, each in roles.items()})
    return echo("abc").manifest.model_copy(update={"version": version, "training": training})


def after(division, *, version="1", published=True):
    """The manifest of the version that `division` makes, and the journal that records it."""
    data, journal = division.dataset, division.journal
    train = tuple(division.keys[each] for each in data.train)
    attempts = (*journal.attempts, Attempt(version=version, train=train, published=published))
    manifest = by_hand(version, trained_on=data.train, held_out=data.test)
    return manifest, journal.model_copy(update={"attempts": attempts})


@pytest.fixture
def first():
    return after(Division.make([batch("old")], None, Journal()))


def test_a_fixed_hash_holds_out_old_and_new_recordings_apart(first):
    old, new = batch("old"), batch("new")
    both = replace(old, train=old.train + new.train)
    for datasets in ([new, old, old], [both]):
        made = Division.make(datasets, *first)
        for held, dataset in ((made.old, old), (made.new, new)):
            assert names(held) == {n for n in names(dataset.train) if subject_hash(n) < HELD_OUT}
        assert len(made.dataset.train) + len(made.old) + len(made.new) == 40
        assert not names(made.dataset.train) & names(made.old + made.new)
        assert (made.fresh, made.tried, made.absent) == (20 - len(made.new), None, 0)


def test_any_old_recording_that_is_left_out_is_missed(first):
    second = after(Division.make([batch("old"), batch("new")], *first), version="2")
    assert Division.make([batch("new"), batch("newer")], *second).absent == 20
    assert Division.make([batch("old", 19), batch("new"), batch("newer")], *second).absent == 1


def test_no_change_of_subject_or_labels_moves_a_recording(first):
    before = Division.make([batch("old")], *first)
    changed = Division.make([batch("old", text="aaabcc", subject="someone")], *first)
    assert (names(changed.old), changed.absent) == (names(before.old), 0)
    assert names(changed.dataset.train) == names(before.dataset.train)


def test_one_person_s_recordings_are_still_judged(first):
    regular = next(name for name in "abcdef" if subject_hash(name) > HELD_OUT)
    made = Division.make([batch("old"), batch("new", 10, subject=regular)], *first)
    assert (len(made.new), made.fresh) == (2, 8)


def test_datasets_that_number_their_actions_differently_are_joined_by_name(first):
    dataset = Division.make([batch("old"), batch("new", text="zzaa", actions="za")], *first).dataset
    recording = next(each for each in dataset.train if each.name.startswith("new"))
    assert [dataset.actions[label] for label in recording.labels] == list("zzaa")
    with pytest.raises(DataError, match="same frames in every dataset, got labels, 8 features"):
        Division.make([batch("old"), replace(batch("new"), feature_dim=8)], *first)


def test_a_server_that_has_recorded_nothing_yet_is_no_obstacle():
    made = Division.make([batch("none", 0), replace(batch("old"), feature_dim=8)], None, Journal())
    assert made.dataset.feature_dim == 8


def test_only_new_labels_or_features_make_new_data(first):
    assert not Division.make([batch("old", actions="cba")], *first).fresh
    assert not Division.make([batch("old", 15)], *first).fresh
    assert not Division.make([batch("old"), batch("unlabelled", text="????")], *first).fresh
    assert Division.make([batch("old", text="bbaacc")], *first).fresh
    frames = np.zeros((6, 2), np.float32)
    sensed = after(Division.make([batch("old", features=frames.copy)], None, Journal()))
    assert not Division.make([batch("old", features=frames.copy)], *sensed).fresh
    frames[-1] = 1
    assert Division.make([batch("old", features=frames.copy)], *sensed).fresh


def test_means_are_left_out_where_the_model_needs_more():
    fields = {"input": "features", "feature_dim": 2, "fps": 50, "statistics": ("mean", "spread")}
    current = by_hand().model_copy(update=fields)
    means = batch("means", 1, features=np.zeros((6, 2)).copy)
    steps = batch(
        "steps", 3, features=np.zeros((6, 4)).copy, pooled=Pooled(fields["statistics"], 50)
    )
    made = Division.make([means, steps], current, Journal())
    assert names(made.dataset.train + made.dataset.test) == names(steps.train)
    assert "['means0'] are left out" in made.notes[0]


def test_recordings_without_the_other_tracks_do_not_teach_that_those_are_empty():
    current = by_hand().model_copy(update={"parallel": ("hook",)})
    tracked = replace(batch("both", 3, parallel=np.array([[0, 2, 0]])), parallel=("hook",))
    made = Division.make([batch("main", 1), tracked], current, Journal())
    assert names(made.dataset.train + made.dataset.test) == names(tracked.train)


@pytest.mark.parametrize("published", [False, True], ids=["refused", "rolled back"])
def test_data_that_was_tried_stays_tried_until_it_changes(first, published):
    data = [batch("old"), batch("good"), batch("bad")]
    _, journal = after(Division.make(data, *first), version="2", published=published)
    assert Division.make(data, first[0], journal).tried.version == "2"
    assert not Division.make(data[:2], first[0], journal).tried
    assert not Division.make([*data, batch("more")], first[0], journal).tried


def test_a_publishing_that_was_cut_short_is_tried_again(first):
    data = [batch("old"), batch("new")]
    _, journal = after(Division.make(data, *first), version="2", published=None)
    assert not Division.make(data, first[0], journal).tried


def test_a_version_published_by_hand_keeps_its_own_sides():
    old = batch("old")
    learned, tested = old.train[:15], old.train[15:]
    current = by_hand(trained_on=learned, validated_on=learned[:2], held_out=tested)
    made = Division.make([old, batch("new")], current, Journal())
    assert names(made.old) == names(tested) and made.new
    assert names(learned) <= names(made.dataset.train)
    assert not names(made.dataset.train) & names(made.old + made.new)
    assert not Division.make([old], current, Journal()).fresh


def test_with_nothing_held_out_validation_recordings_show_what_is_forgotten():
    old = batch("old")
    current = by_hand(trained_on=old.train, validated_on=old.train[:2])
    made = Division.make([old, batch("new")], current, Journal())
    assert names(made.old) == names(old.train[:2])
    later = Division.make([old, batch("new")], *after(made), {made.keys[each] for each in made.old})
    assert names(later.old) == names(made.old + made.new)


def test_a_newer_journal_is_refused(tmp_path):
    (tmp_path / JOURNAL).write_text('{"format": 3}')
    with pytest.raises(BundleError, match="upgrade foreact"):
        Journal.read(tmp_path)


def version(name, sure, actions="abc"):
    model = echo(actions, sure=sure)
    model.info = model.info.model_copy(update={"version": name})
    return model


def comparison(candidate, current, dataset):
    keys = {each: each.name for each in dataset.train}
    horizons = choose_horizons(candidate.info, keys)
    own, other = (mark(model, dataset, keys, horizons) for model in (candidate, current))
    return compare(own, keys.values(), "1", other)


def test_the_comparison_is_of_log_likelihoods():
    result = comparison(version("2", 0.8), version("1", 0.9), batch("one", 1, "a" * 32))
    assert result.horizons == (1, 2, 4, 8, 16)
    assert (result.candidate, result.current) == pytest.approx(np.log([0.8, 0.9]), abs=1e-4)


def test_naming_a_new_action_wins_nothing_until_it_is_learned():
    data, current = batch("one", 1, "z" * 32, "abcz"), version("1", 0.8)
    assert comparison(version("2", 0.1, "abcz"), current, data).loss > 0.05
    assert comparison(version("2", 0.5, "abcz"), current, data).loss < 0


def test_small_losses_do_not_add_up_over_versions():
    data, history = [batch("old", text="a" * 8)], ["0"]
    current, journal = after(Division.make(data, None, Journal()), version="0")
    objections = []
    for number in (1, 2):
        models = (version(str(each), 0.9 * math.exp(-0.03 * each)) for each in (number, number - 1))
        division = Division.make(data, current, journal)
        verdict = Verdict.reach(*models, division, journal.to_match(history))
        objections.append(verdict.objection(0.05, new_only=False))
        current, journal = after(division, version=str(number))
        journal = journal.model_copy(update={"marks": journal.marks | verdict.marks})
        history.append(str(number))
    assert objections[0] is None
    assert "lower than that of version 0" in objections[1]
    assert not journal.to_match([*history, "by hand"])
