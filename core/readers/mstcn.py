"""The MS-TCN layout: `groundTruth/` with a label a frame, `mapping.txt` and `splits/`."""

import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from foreact.core.dataset import Dataset, Recording
from foreact.core.errors import DataError, quoted
from foreact.core.info import END
from foreact.core.readers.features import column_names, feature_dim, find_files, pair
from foreact.core.readers.labels import read_labels, runs, tidy
from foreact.core.readers.options import Options
from foreact.core.readers.problems import Problems, at, read_lines
from foreact.core.readers.splits import ALL, FOLDS, choose_split, split_by_hash, subjects_from_names


def recognises(path: Path) -> bool:
    return (path / "groundTruth").is_dir()


def list_splits(path: Path) -> list[str]:
    return _split_files(path) or list(FOLDS)


def _split_files(path: Path) -> list[str]:
    files = (path / "splits").glob("test.split*.bundle")
    names = [file.stem.removeprefix("test.split") for file in files]
    return sorted(names, key=lambda name: (len(name), name))


def read(path: Path, options: Options) -> Dataset:
    fps, problems = options.rate(path), Problems()
    actions = _read_mapping(path / "mapping.txt")
    files = find_files(path / "groundTruth", (".txt",))
    if not files:
        raise DataError(f"{path / 'groundTruth'}: expected a .txt file a recording, found none")
    train, test = sorted(files), list[str]()
    split = ""
    if splits := _split_files(path):
        split = choose_split(path, splits, options.split)
        train, test = (
            _read_split(path / "splits" / f"{side}.split{split}.bundle", files, problems)
            for side in ("train", "test")
        )
        for name in sorted(set(train) & set(test)):
            problems.add(path / "splits", f"split {split} trains and tests on {quoted(name)}")

    labels = {}
    for name in train + test:
        with problems.gather():
            labels[name] = _resampled(read_labels(files[name], actions), options.label_fps, fps)
    lengths = {name: len(own) for name, own in labels.items()}
    features = pair(lengths, fps, options, problems)
    problems.check()
    if splits and options.split != ALL:
        options.notes.append(f"the split is by the lists in splits/: this is {split}")

    subjects = subjects_from_names(files)

    def recording(name: str) -> Recording:
        own = labels[name][: features[name].shape[0]] if features else labels[name]
        return Recording(
            name=name,
            subject=subjects[name],
            fps=fps,
            labels=own,
            segments=runs(own),
            features=features.get(name),
        )

    dataset = Dataset(
        actions=actions,
        split=split,
        train=tuple(map(recording, train)),
        test=tuple(map(recording, test)),
        feature_dim=feature_dim(features),
        columns=column_names(features),
    )
    return dataset if splits else split_by_hash(path, dataset, options.split)


def _read_mapping(path: Path) -> tuple[str, ...]:
    problems, numbers = Problems(), dict[str, int]()
    for line, text in read_lines(path):
        if not (match := re.fullmatch(r"(\d{1,9})[\s,;]+(.+)", text)):
            problems.add(at(path, line), f"expected a number and an action, got {quoted(text)}")
        elif (name := tidy(match[2])) in numbers or name == END:
            problems.add(at(path, line), f"the action {quoted(name)} is already taken")
        else:
            numbers[name] = int(match[1])
    problems.check()
    if not numbers:
        raise DataError(f"{path}: expected a number and an action a line, got an empty file")
    return tuple(sorted(numbers, key=numbers.__getitem__))


def _read_split(path: Path, files: dict[str, Path], problems: Problems) -> list[str]:
    """Both published forms: bare names, or a `#bundle` line and then paths."""
    names: dict[str, None] = {}
    for line, text in read_lines(path):
        name = tidy(re.split(r"[/\\]", text)[-1]).removesuffix(".txt")
        if name in files:
            names[name] = None
        elif not text.startswith("#"):
            problems.add(at(path, line), f"found no labels for {quoted(name)} in groundTruth")
    if not names:
        problems.add(path, "expected a recording a line, found none")
    return list(names)


def _resampled(labels: NDArray[np.int32], label_fps: float | None, fps: float) -> NDArray[np.int32]:
    """Each frame takes the label at its middle."""
    if label_fps is None:
        return labels
    middles = (np.arange(max(round(len(labels) * fps / label_fps), 1)) + 0.5) * label_fps / fps
    return labels[np.minimum(middles.astype(np.intp), len(labels) - 1)]
