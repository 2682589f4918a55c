"""Journals of release 0.1, whose keys left out the features."""

import hashlib
from collections.abc import Mapping, Sequence

from foreact.core.dataset import Recording
from foreact.core.readers.labels import runs
from foreact.training.retrain.journal import FORMAT, Journal


def upgraded(journal: Journal, keys: Mapping[Recording, str], actions: Sequence[str]) -> Journal:
    """With today's `keys` for those recordings, taking their features to be unchanged."""
    today = {}
    for recording, key in keys.items():
        names = [actions[action] for action in runs(recording.labels)[:, 2]]
        today[hashlib.sha256(f"{recording.fingerprint}{names}".encode()).hexdigest()[:12]] = key
    attempts = tuple(
        each.model_copy(update={"train": tuple(today.get(key, key) for key in each.train)})
        for each in journal.attempts
    )
    return journal.model_copy(update={"format": FORMAT, "attempts": attempts})
