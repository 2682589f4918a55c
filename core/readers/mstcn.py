"""The MS-TCN layout: `groundTruth/` with a label a frame, `mapping.txt` and `splits/`."""

import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from foreact.core.dataset import Dataset, Recording
from foreact.core.errors import DataError, quoted
from foreact.core.info import END
from foreact.core.readers.features import Features, find_files, open_all, orient, slack
from foreact.core.readers.labels import read_labels, runs, tidy
from foreact.core.readers.options import Options
from foreact.core.readers.problems import Problems, at, read_lines
from foreact.core.readers.splits import choose_split, subjects_from_names


def recognises(path: Path) -> bool:
    return (path / "groundTruth").is_dir()


def list_splits(path: Path) -> list[str]:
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
    if splits := list_splits(path):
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
    features, notes = dict[str, Features](), list[str]()
    if options.features:
        features, notes = _pair_features(options.features, labels, fps, options, problems)
    problems.check()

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

    return Dataset(
        actions=actions,
        train=tuple(map(recording, train)),
        test=tuple(map(recording, test)),
        feature_dim=next((each.shape[1] for each in features.values()), None),
        notes=tuple(notes),
    )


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
    return tuple(sorted(numbers, key=numbers.__getitem__))


def _read_split(path: Path, files: dict[str, Path], problems: Problems) -> list[str]:
    """Both published forms: bare names, or a `#bundle` line and then paths."""
    names = {}
    for line, text in read_lines(path):
        name = tidy(re.split(r"[/\\]", text)[-1]).removesuffix(".txt")
        if name in files:
            names[name] = None
        elif not text.startswith("#"):
            problems.add(at(path, line), f"found no labels for {quoted(name)} in groundTruth")
    return list(names)


def _resampled(labels: NDArray[np.int32], label_fps: float | None, fps: float) -> NDArray[np.int32]:
    """Each frame takes the label at its middle."""
    if label_fps is None:
        return labels
    middles = (np.arange(max(round(len(labels) * fps / label_fps), 1)) + 0.5) * label_fps / fps
    return labels[np.minimum(middles.astype(np.intp), len(labels) - 1)]


def _pair_features(
    folder: Path,
    labels: dict[str, NDArray[np.int32]],
    fps: float,
    options: Options,
    problems: Problems,
) -> tuple[dict[str, Features], list[str]]:
    """Each recording's features, no longer than its labels, and a note if any were trimmed."""

    def fits(name: str, frames: int) -> bool:
        return abs(frames - len(labels[name])) <= slack(len(labels[name]), fps)

    files = find_files(folder)
    for name in sorted(labels.keys() - files.keys()):
        problems.add(folder, f"found no features for {quoted(name)} (.npy, .csv or .txt)")
    stored = open_all({name: files[name] for name in labels if name in files}, problems)
    features, differences = {}, []
    for name, each in orient(stored, fits, options.layout, problems).items():
        frames, expected = each.shape[0], len(labels[name])
        if not fits(name, frames):
            problems.add(
                each.path,
                f"expected {expected} frames like its labels, got {frames}; if their rates "
                "differ, pass the features' as --fps and the labels' as --label-fps",
            )
        elif frames != expected:
            differences.append(abs(frames - expected))
        features[name] = each.trimmed(min(frames, expected))
    if not differences:
        return features, []
    return features, [
        f"features and labels differ by up to {max(differences)} frames in {len(differences)} "
        "recordings; the longer was trimmed at its end"
    ]
