"""Who is in a recording, and which recordings are held out."""

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from foreact.core.dataset import Dataset
from foreact.core.errors import DataError, quoted
from foreact.core.readers.problems import Problems

MIN_SUBJECTS = 4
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
    """Fold K tests on the subjects whose hash lies in the K-th fifth; the default is the first.

    So new recordings never move old ones, once there are enough for both sides.
    """
    fold = FOLDS.index(choose_split(path, FOLDS, FOLDS[0] if split is None else split))
    recordings, notes = dataset.train, dataset.notes
    labelled = {each.subject for each in recordings if len(each.segments)}
    if len(labelled) == 1 and any(each.subject != each.name for each in recordings):
        recordings = tuple(replace(each, subject=each.name) for each in recordings)
        labelled = {each.subject for each in recordings if len(each.segments)}
        notes += ("there is one subject, so the split is by recording",)
    if split == ALL:
        return replace(dataset, train=recordings)

    place = {
        each.subject: (subject_hash(each.subject) - fold * HELD_OUT) % 1 for each in recordings
    }
    held = {subject for subject in place if place[subject] < HELD_OUT}
    if len(labelled) > 1 and not labelled & held:
        held.add(lent := min(labelled, key=place.__getitem__))
        notes += (f"until there are more recordings, {quoted(lent)} is lent to the test side",)
    elif labelled and labelled <= held:
        held.remove(lent := max(labelled, key=place.__getitem__))
        notes += (f"until there are more recordings, {quoted(lent)} is lent to training",)
    return replace(
        dataset,
        train=tuple(each for each in recordings if each.subject not in held),
        test=tuple(each for each in recordings if each.subject in held),
        split=FOLDS[fold],
        notes=notes,
    )
