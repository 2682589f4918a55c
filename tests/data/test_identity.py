from itertools import pairwise

import numpy as np
import pytest

from foreact.core.identity import recognise, seen, trace
from foreact.core.manifest import Provenance
from foreact.core.readers import make_dataset
from foreact.core.readers.splits import hold_out
from tests.data.files import numbers


def take(name, seed, *, moved=0, noise=None, fps=10, segments=8, subject=""):
    """`seed` draws its times, and `noise` its features."""
    edges = np.cumsum([0, *np.random.default_rng(seed).integers(30, 120, segments)]) / 10
    edges[2] += moved
    rows = [
        {"video": name, "start": start, "end": end, "action": f"a{n % 3}", "subject": subject}
        for n, (start, end) in enumerate(pairwise(edges))
    ]
    features = None if noise is None else {name: numbers(round(edges[-1] * fps), seed=noise)}
    (recording,) = make_dataset(rows, features, fps=fps, split="all").train
    return recording


def trained_on(*recordings):
    return Provenance(trained_on=tuple(map(trace, recordings)))


@pytest.mark.parametrize("noise", [None, 0])
@pytest.mark.parametrize("name", ["take0", "renamed"])
@pytest.mark.parametrize("moved", [0, 0.5])
def test_a_recording_is_known_after_renaming_and_mending(noise, name, moved):
    model = trained_on(*(take(f"take{n}", n, noise=None if noise is None else n) for n in range(5)))
    assert seen([take(name, 0, moved=moved, noise=noise)], model)


def test_it_is_known_with_other_features_and_at_another_rate():
    model = trained_on(take("a", 0, noise=0), take("b", 1, noise=1))
    others = [take("a", 0, noise=9), take("a", 0, fps=100), take("a", 0, fps=3, moved=0.5)]
    assert seen(others, model) == others


@pytest.mark.parametrize("segments", [3, 8, 40])
def test_new_recordings_are_not_mistaken_for_old_ones_of_the_same_name(segments):
    model = trained_on(*(take(f"take{n}", n, segments=segments) for n in range(40)))
    assert not seen([take(f"take{n}", 100 + n, segments=segments) for n in range(40)], model)


def test_in_a_strict_routine_only_the_features_tell():
    model = trained_on(*(take(f"take{n}", 0, noise=n) for n in range(3)))
    new, renamed = take("new", 0, noise=9), take("renamed", 0, noise=1)
    assert seen([new, renamed], model) == [renamed]


def test_the_bare_fingerprints_of_earlier_models_still_match():
    a, b, c = (take(name, seed) for seed, name in enumerate("abc"))
    model = Provenance(trained_on=(a.fingerprint,), held_out=(b.fingerprint,))
    assert recognise([a, b, c], model) == {a: {"trained_on"}, b: {"held_out"}}
    assert seen([a, b, c], model) == [a]


def test_the_digest_follows_labels_and_features_but_not_the_name():
    digest = take("a", 0, noise=0).digest
    assert take("b", 0, noise=0).digest == digest
    assert digest not in (take("a", 0, noise=1).digest, take("a", 0, noise=0, moved=0.1).digest)


def sides(takes):
    rows = [{"video": v, "start": 0, "end": 1, "action": "x", "operator": who} for v, who in takes]
    dataset = make_dataset(rows)
    return {each.name for each in dataset.train}, {each.name for each in dataset.test}, dataset


@pytest.mark.parametrize("count", [3, 4, 9, 30])
def test_a_second_persons_first_take_moves_no_recording(count):
    takes = [(f"take{n}", "Ana") for n in range(count)]
    train, test, _ = sides(takes)
    for other in ("Bo", "Cy", "Di", "Ed", "Flo", "Gus", "Hal"):
        later_train, later_test, dataset = sides([*takes, ("new", other)])
        assert train <= later_train and test <= later_test
        assert "by recording for 'Ana'" in dataset.notes[-1]


def test_the_split_says_what_it_is_by_and_keeps_operators_whole():
    dataset = sides([(f"take{n}", f"op{n % 6}") for n in range(30)])[2]
    assert {each.subject for each in dataset.train}.isdisjoint(e.subject for e in dataset.test)
    assert dataset.notes[-1].startswith("the split is by subject")
    assert "by recording" in sides([("a", ""), ("b", "")])[2].notes[-1]


def test_an_exact_cut_has_its_share_and_a_new_subject_displaces_at_most_one():
    recordings = [take(f"take{n}", n) for n in range(21)]
    before, after = (hold_out(some, 0.2, exact=True).held for some in (recordings[:20], recordings))
    assert len(before) == 4 and len({*before} - {*after}) <= 1
