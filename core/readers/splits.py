"""Who is in a recording, and which recordings are held out."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from foreact.core.dataset import Dataset, Recording
from foreact.core.errors import DataError, quoted
from foreact.core.readers.problems import Problems

MIN_SUBJECTS = 4
MOST = 2 / 3
ALL = "all"
"""The split with every recording on both sides: to train on all, or to score new ones."""
FOLDS = ("1", "2", "3", "4", "5")
HELD_OUT = 1 / len(FOLDS)
"""Subjects whose hash is below this are the test side of a dataset without split files."""
SIDES = (
    dict.fromkeys(("train", "training"), "train")
    | dict.fromkeys(("val", "valid", "validation", "dev"), "validation")
    | dict.fromkeys(("test", "testing"), "test")
)


def subjects_from_names(names: Iterable[str]) -> dict[str, str]:
    """A name up to the end of its first number: P03 in P03_cam01_tea, rgb-01 in rgb-01-2.

    Where that makes too few groups to cut between, each recording is its own subject.
    """
    subjects = {name: re.sub(r"(?<=\d)\D.*", "", name, count=1) for name in names}
    if len(set(subjects.values())) < MIN_SUBJECTS:
        return {name: name for name in subjects}
    return subjects


def subject_hash(subject: str) -> float:
    """A subject's fixed place in [0, 1), the same on every machine and in every release."""
    return int.from_bytes(hashlib.sha256(subject.encode()).digest()[:6]) / 2**48


def choose_split(path: Path, splits: Sequence[str], split: int | str | None) -> str:
    """The one of a dataset's `splits` that was asked for, or the only one."""
    if split == ALL or (split is None and len(splits) == 1):
        return splits[0]
    if str(split) not in splits:
        got = "none" if split is None else quoted(split)
        raise DataError(
            f"{path}: expected --split with one of {', '.join(splits)}, got {got}",
            code="split_required" if split is None else None,
        )
    return str(split)


def marked_splits(marks: Mapping[str, str]) -> list[str]:
    """The splits that a `split` column makes. Without numbers in it there is one."""
    numbers = sorted({mark for mark in marks.values() if mark.isdecimal()}, key=int)
    return numbers or (["1"] if marks else [])


def split_as_marked(
    path: Path, dataset: Dataset, marks: Mapping[str, str], split: int | str | None
) -> Dataset:
    """By the `split` column. `validation` is the test side where nothing else is."""
    splits, problems = marked_splits(marks), Problems()
    chosen = choose_split(path, splits, splits[0] if split is None else split)
    sides = {}
    for each in dataset.train:
        mark = marks.get(each.name, "")
        sides[each] = mark if mark.isdecimal() else SIDES.get(mark.casefold())
        if sides[each] is None:
            got = f"{quoted(mark)} for {quoted(each.name)}"
            problems.add(path, f"split: expected train, test or a number, got {got}")
    problems.check()
    if split == ALL:
        return dataset
    held = {chosen, "test"} if {chosen, "test"} & {*sides.values()} else {"validation"}
    train = tuple(each for each in sides if sides[each] not in held)
    test = tuple(each for each in sides if sides[each] in held)
    note = "the split is by the split column"
    if len(splits) > 1:
        note += f": this is {chosen} of {', '.join(splits)}"
    if both := {each.subject for each in train} & {each.subject for each in test}:
        note += f"; it has {quoted(sorted(both))} on both sides"
    return replace(dataset, train=train, test=test, split=chosen, notes=(*dataset.notes, note))


def split_by_hash(path: Path, dataset: Dataset, split: int | str | None) -> Dataset:
    """Split K tests on the subjects whose hash lies in the K-th fifth; the default is the first."""
    chosen = choose_split(path, FOLDS, FOLDS[0] if split is None else split)
    main = _main_subject(dataset.train)
    if split != ALL:
        train, test, note = hold_out(dataset.train, fold=FOLDS.index(chosen))
        notes = (*dataset.notes, note)
        dataset = replace(dataset, train=train, test=test, split=chosen, notes=notes)
    # Later cuts, of other recordings, must go on taking this subject's one by one.
    return dataset.changed(lambda each: replace(each, subject=_unit(each, main)))


class Cut(NamedTuple):
    rest: tuple[Recording, ...]
    held: tuple[Recording, ...]
    note: str
    """What it is by, for the user to see."""


def hold_out(
    recordings: Sequence[Recording],
    share: float = HELD_OUT,
    *,
    fold: int = 0,
    salt: str = "",
    exact: bool = False,
) -> Cut:
    """Hold out the subjects whose hash falls within `share`, so that new ones move no others.

    With `exact` it is that share of the subjects in the order of their hashes, and a new subject
    may take the place of one. Cuts with another `salt` are independent of each other.
    """
    main, seconds = _main_subject(recordings), defaultdict[str, float](float)
    for each in recordings:
        seconds[_unit(each, main)] += each.duration
    place = {unit: (subject_hash(salt + unit) - fold * share) % 1 for unit in seconds}
    note = _describe(recordings, main)
    if exact:
        held, room = set[str](), sum(seconds.values()) / 2
        for unit in sorted(place, key=place.__getitem__):
            if len(held) < share * len(place) and seconds[unit] <= room:
                held.add(unit)
                room -= seconds[unit]
    else:
        held = {unit for unit in place if place[unit] < share}
        lenders = {
            _unit(each, main)
            for each in recordings
            if len(each.segments) and main in (None, each.subject)
        }
        if len(lenders) > 1 and not lenders & held:
            held.add(lent := min(lenders, key=place.__getitem__))
            note += f"; until there are more recordings, {quoted(lent)} is lent to the test side"
        elif lenders and lenders <= held:
            held.remove(lent := max(lenders, key=place.__getitem__))
            note += f"; until there are more recordings, {quoted(lent)} is lent to training"
    return Cut(
        tuple(each for each in recordings if _unit(each, main) not in held),
        tuple(each for each in recordings if _unit(each, main) in held),
        note,
    )


def _main_subject(recordings: Sequence[Recording]) -> str | None:
    """One who made most of the recordings cannot be on one side: the other would have too few."""
    counts = Counter(each.subject for each in recordings if len(each.segments))
    return next((who for who in counts if counts[who] > MOST * counts.total()), None)


def _unit(recording: Recording, main: str | None) -> str:
    return recording.name if recording.subject == main else recording.subject


def _describe(recordings: Sequence[Recording], main: str | None) -> str:
    named = {each.subject for each in recordings if each.subject != each.name}
    if not named:
        return (
            "the split is by recording, since no subjects are named; if a person is in several, "
            "scores will be better than for a new person"
        )
    if main in named:
        return (
            f"the split is by recording for {quoted(main)}, who made most of them, and by subject "
            "for any others; scores will be better than for a new person"
        )
    nameless = sum(each.subject == each.name for each in recordings)
    return "the split is by subject" + (
        f", but {nameless} recordings have none" if nameless else ""
    )
