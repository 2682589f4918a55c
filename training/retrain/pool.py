"""Old and new datasets as one pool of recordings, and the share of it that is held out."""

import hashlib
import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from foreact.core.dataset import UNLABELLED, Dataset, Recording
from foreact.core.errors import DataError
from foreact.core.readers import HELD_OUT, subject_hash
from foreact.core.readers.columns import arranged
from foreact.core.readers.labels import runs
from foreact.core.rows import Rows

# Training needs two recordings, one of them to validate on.
LEAST_TO_CUT = 3


class Entry(NamedTuple):
    recording: Recording
    key: str
    """Its fingerprint, with the names of its actions: a corrected label makes new data."""
    source: int
    """Which of the datasets it came from."""


def merge(datasets: Sequence[Dataset]) -> tuple[Dataset, list[Entry]]:
    """An empty dataset with all the actions, and every labelled recording once, numbered by it."""
    # A server's folder may hold no stream yet, and then says nothing about the frames.
    datasets = [each for each in datasets if each.train or each.test] or datasets
    if len({dataset.feature_dim for dataset in datasets}) > 1:
        got = (
            f"{each.feature_dim} features" if each.feature_dim else "labels" for each in datasets
        )
        raise DataError(f"expected the same frames in every dataset, got {', '.join(got)}")
    backbones = {each.backbone.fingerprint: each.backbone for each in datasets if each.backbone}
    if len(backbones) > 1:
        got = (backbone.name for backbone in backbones.values())
        raise DataError(f"expected features of one backbone, got those of {' and '.join(got)}")
    columns = next((each.columns for each in datasets if each.columns), ())
    datasets = [arranged("a later dataset", each, columns) for each in datasets]
    actions = tuple(dict.fromkeys(name for dataset in datasets for name in dataset.actions))
    entries: dict[str, Entry] = {}
    for source, dataset in enumerate(datasets):
        positions = np.array([*map(actions.index, dataset.actions), UNLABELLED], np.int32)
        for recording in (*dataset.train, *dataset.test):
            names = [dataset.actions[action] for action in runs(recording.labels)[:, 2]]
            key = hashlib.sha256(f"{recording.fingerprint}{names}".encode()).hexdigest()[:12]
            if names and key not in entries:
                entries[key] = Entry(_renumber(recording, positions), key, source)
    backbone = next(iter(backbones.values()), None)
    merged = Dataset(
        actions=actions,
        train=(),
        test=(),
        feature_dim=datasets[0].feature_dim,
        backbone=backbone,
        columns=columns,
    )
    return merged, sorted(entries.values(), key=lambda entry: (entry.recording.name, entry.key))


def is_held_out(entry: Entry) -> bool:
    return subject_hash(entry.recording.subject) < HELD_OUT


def pick_share(names: Collection[str]) -> list[str]:
    """The recordings to hold out where the hash of their subjects takes none, as when the same few
    people make them all."""
    count = math.ceil(HELD_OUT * len(names)) if len(names) >= LEAST_TO_CUT else 0
    return sorted(names, key=subject_hash)[:count]


def _renumber(recording: Recording, positions: Rows) -> Recording:
    segments = recording.segments.copy()
    segments[:, 2] = positions[segments[:, 2]]
    return replace(recording, labels=positions[recording.labels], segments=segments)
