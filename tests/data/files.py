"""Small datasets on disk."""

import numpy as np
import pytest

from foreact.core.errors import DataError
from foreact.core.readers import read_dataset

HEADER = "video,start,end,action\n"


def write(folder, files):
    """Text, bytes or an array for each path in `folder`."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, np.ndarray):
            np.save(path, content)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def numbers(frames, width=5, seed=0):
    return np.random.default_rng(seed).normal(size=(frames, width)).astype(np.float32)


def by_name(dataset):
    return {each.name: each for each in dataset.train + dataset.test}


def spelled(dataset):
    """Each recording's labels by name, with ? where there is none."""
    names = np.array([*dataset.actions, "?"])
    return {name: names[each.labels].tolist() for name, each in by_name(dataset).items()}


def refusal(path, **options):
    with pytest.raises(DataError) as caught:
        read_dataset(path, **options)
    return str(caught.value)
