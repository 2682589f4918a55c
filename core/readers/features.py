"""A folder of feature files, a file a recording: which way they lie, and opening them lazily."""

import os
import tempfile
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np

from foreact.core.errors import DataError, quoted
from foreact.core.readers.arrays import SUFFIXES, checked, read_array
from foreact.core.readers.columns import column_order
from foreact.core.readers.labels import tidy
from foreact.core.readers.problems import Problems
from foreact.core.rows import Rows

Layout: TypeAlias = Literal["TD", "DT"]
"""TD has a row a frame; DT has a column a frame."""


@dataclass(frozen=True)
class Features:
    """A checked array [T, D] that is mapped only when called, so it holds no file open."""

    path: Path
    shape: tuple[int, int]
    open: Callable[[], Rows]
    transposed: bool = False
    columns: tuple[str, ...] = ()

    def __call__(self) -> Rows:
        rows = np.asarray(self.open())
        return (rows.T if self.transposed else rows)[: self.shape[0]]

    def turned(self) -> "Features":
        return replace(self, shape=self.shape[::-1], transposed=not self.transposed, columns=())

    def trimmed(self, frames: int) -> "Features":
        return replace(self, shape=(frames, self.shape[1]))


class Scratch:
    """One nameless temporary file for arrays that cannot be mapped where they are, such as text."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as its arrays
        weakref.finalize(self, self._file.close)

    def keep(self, path: Path, chunks: Iterable[Rows]) -> Features:
        shape, offset = (0, 0), self._file.seek(0, os.SEEK_END)
        for chunk in chunks:
            self._file.write(np.ascontiguousarray(chunk, np.float32).data)
            shape = shape[0] + len(chunk), chunk.shape[1]
        self._file.flush()
        return Features(path, shape, lambda: np.memmap(self._file, np.float32, "r", offset, shape))


def find_folder(dataset: Path, features: Path | str | None) -> Path | None:
    """The folder as given or inside the dataset; by default `features/`, if there is one."""
    if features is None:
        return dataset / "features" if (dataset / "features").is_dir() else None
    for folder in (Path(features), dataset / features):
        if folder.is_dir():
            return folder
    raise DataError(f"--features: expected a folder, found none at {features} or in {dataset}")


def find_files(folder: Path, suffixes: tuple[str, ...] = SUFFIXES) -> dict[str, Path]:
    """Files by their path in `folder` without its suffix. The earlier of `suffixes` wins."""
    files = [
        Path(parent, name)
        for parent, _, names in os.walk(folder, followlinks=True)
        for name in sorted(names)
        if Path(name).suffix.lower() in suffixes and not name.startswith(".")
    ]
    files.sort(key=lambda file: -suffixes.index(file.suffix.lower()))
    return {tidy(file.relative_to(folder).with_suffix("").as_posix()): file for file in files}


def open_features(
    folder: Path, wanted: Mapping[str, object], problems: Problems
) -> dict[str, Features]:
    """The usable files, checked from end to end and as stored.

    `wanted` says where each recording was named. A file in a subfolder also goes by its own name,
    if no other has it.
    """
    files = find_files(folder)
    stems = Counter(name.rpartition("/")[2] for name in files)
    by_stem = {name.rpartition("/")[2]: file for name, file in files.items()}
    files = {stem: file for stem, file in by_stem.items() if stems[stem] == 1} | files
    opened, scratch, usual = {}, Scratch(), tuple[str, ...]()
    for name, where in wanted.items():
        if name not in files:
            problems.add(where, f"found no features for {quoted(name)} (.npy, .csv or .txt)")
            continue
        with problems.gather():
            rows, columns = read_array(path := files[name])
            usual = usual or columns
            # Another count of columns is for `orient` to judge: they may be frames.
            if len(columns) == len(usual) and (order := column_order(path, columns, usual)):
                rows, columns = rows[:, order], usual
            mapped = isinstance(rows, np.memmap)
            kept = _in_place(path, rows.shape) if mapped else scratch.keep(path, [rows])
            opened[name] = replace(kept, columns=columns)
    return opened


def hold_features(
    given: Mapping[str, Any], wanted: Mapping[str, object], problems: Problems
) -> dict[str, Features]:
    """`open_features` for arrays in memory."""
    held, arrays = {}, {tidy(str(name)): array for name, array in given.items()}
    for name, where in wanted.items():
        if name not in arrays:
            problems.add(where, f"found no features for {quoted(name)}")
            continue
        with problems.gather():
            rows = checked(path := Path(f"features[{name!r}]"), np.asarray(arrays[name]))
            held[name] = Features(path, (rows.shape[0], rows.shape[1]), rows.view)
    return held


def _in_place(path: Path, shape: tuple[int, ...]) -> Features:
    whole = path.absolute()
    return Features(path, (shape[0], shape[1]), lambda: np.load(whole, "r").reshape(shape))


def pair(
    folder: Path | None,
    lengths: Mapping[str, int],
    fps: float,
    layout: Layout | None,
    problems: Problems,
) -> tuple[dict[str, Features], list[str]]:
    """Features for labels of these lengths, never longer, and a note if either is trimmed."""
    if folder is None:
        return {}, []
    stored = open_features(folder, dict.fromkeys(lengths, folder), problems)
    features, differences = {}, []
    for name, each in orient(stored, lengths, fps, layout, problems).items():
        frames, expected = each.shape[0], lengths[name]
        if abs(frames - expected) > slack(expected, fps):
            problems.add(
                each.path,
                f"expected {expected} frames like its labels, got {frames}; if their rates "
                "differ, pass the features' as --fps and the labels' as --label-fps",
            )
        differences.append(frames - expected)
        features[name] = each.trimmed(min(frames, expected))
    return features, trim_notes(differences)


def slack(frames: int, fps: float) -> int:
    """By how many frames features and labels may differ: a second, or a window of 20 frames.

    Never by more than a tenth, so that a wrong rate is not trimmed away on a short recording.
    """
    return max(3, min(max(20, round(fps)), frames // 10))


def trim_notes(differences: Iterable[int]) -> list[str]:
    if not (trimmed := [abs(frames) for frames in differences if frames]):
        return []
    return [
        f"features and labels differ by up to {max(trimmed)} frames in {len(trimmed)} of the "
        "recordings; the longer was trimmed at its end"
    ]


def feature_dim(features: Mapping[str, Features]) -> int | None:
    return next((each.shape[1] for each in features.values()), None)


def column_names(features: Mapping[str, Features]) -> tuple[str, ...]:
    return next((each.columns for each in features.values() if each.columns), ())


def orient(
    stored: Mapping[str, Features],
    lengths: Mapping[str, int],
    fps: float,
    layout: Layout | None,
    problems: Problems,
) -> dict[str, Features]:
    """Every array as [T, D], by one layout for all. `lengths` are the labels', in frames."""
    if not stored:
        return {}
    layout = layout or _settle(stored, lengths, fps)
    arrays = {name: each.turned() if layout == "DT" else each for name, each in stored.items()}
    width = Counter(each.shape[1] for each in arrays.values()).most_common(1)[0][0]
    for name, each in list(arrays.items()):
        if each.shape[1] != width:
            hint = "; is it transposed?" if each.shape[0] == width else ""
            problems.add(
                each.path,
                f"expected frames of {width} numbers like the other files, "
                f"got {each.shape[1]}{hint}",
            )
            del arrays[name]
    return arrays


def _settle(stored: Mapping[str, Features], lengths: Mapping[str, int], fps: float) -> Layout:
    def evidence(axis: int) -> tuple[int, int]:
        """For time being `axis`: files as long as their labels, or at least not shorter."""
        sizes = [(each.shape[axis], lengths[name]) for name, each in stored.items()]
        close = sum(abs(size - length) <= slack(length, fps) for size, length in sizes)
        return close, sum(size >= length - slack(length, fps) for size, length in sizes)

    # Frames are all of one width, so an axis with three sizes, against one, is time.
    sizes = [len({each.shape[axis] for each in stored.values()}) for axis in (0, 1)]
    if min(sizes) == 1 and max(sizes) > 2:
        return "TD" if sizes[0] > 1 else "DT"
    rows, columns = (*evidence(0), sizes[0]), (*evidence(1), sizes[1])
    if rows != columns:
        return "TD" if rows > columns else "DT"
    example = next(iter(stored.values()))
    if not rows[1]:
        # Neither fits, and the reader goes on to say by how much.
        return "TD" if example.shape[0] >= example.shape[1] else "DT"
    raise DataError(
        f"{example.path}: its shape {list(example.shape)} could be [T, D] or [D, T], and the "
        "labels do not tell; pass --layout TD if a row is a frame, or --layout DT if a column is"
    )
