"""Several datasets as one."""

import hashlib
from collections.abc import Sequence

from foreact.core.dataset import Dataset, Recording
from foreact.core.errors import DataError, quoted
from foreact.core.readers.columns import arranged
from foreact.core.readers.labels import runs


def merge(datasets: Sequence[Dataset]) -> tuple[Dataset, dict[Recording, str]]:
    """An empty dataset with all the actions, and every recording once, numbered by it.

    Each comes with its key, which changes with its name, labels or features.
    """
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
    merged = Dataset(
        actions=tuple(dict.fromkeys(name for each in datasets for name in each.actions)),
        parallel=tuple(dict.fromkeys(name for each in datasets for name in each.parallel)),
        train=(),
        test=(),
        feature_dim=datasets[0].feature_dim,
        backbone=next(iter(backbones.values()), None),
        columns=next((each.columns for each in datasets if each.columns), ()),
    )
    if both := sorted({*merged.actions} & {*merged.parallel}):
        raise DataError(
            f"expected the same main track in every dataset, got {quoted(both)} in both"
        )
    recordings: dict[str, Recording] = {}
    for dataset in datasets:
        own = arranged(dataset.name, dataset, merged.columns)
        own = own.renumbered(merged.actions, merged.parallel)
        for each in dict.fromkeys(own.train + own.test):
            recordings.setdefault(_key(each, merged), each)
    in_order = sorted(recordings, key=lambda key: (recordings[key].name, key))
    return merged, {recordings[key]: key for key in in_order}


def _key(recording: Recording, dataset: Dataset) -> str:
    actions = [dataset.actions[action] for action in runs(recording.labels)[:, 2]]
    actions += [dataset.parallel[action] for action in recording.parallel[:, 2]]
    content = recording.name, recording.digest, bool(recording.ended), actions
    return hashlib.sha256(repr(content).encode()).hexdigest()[:12]
