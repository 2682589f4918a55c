"""A folder of feature files, a file a recording: which way they lie, and opening them lazily."""

import os
import tempfile
import weakref
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, TypeAlias

import numpy as np

from foreact.core.errors import DataError
from foreact.core.readers.arrays import SUFFIXES, read_array
from foreact.core.readers.labels import tidy
from foreact.core.readers.problems import Problems
from foreact.core.steps import Rows

Layout: TypeAlias = Literal["TD", "DT"]
"""TD has a row a frame; DT has a column a frame."""


@dataclass(frozen=True)
class Features:
    """A checked array [T, D] that is mapped only when called, so it holds no file open."""

    path: Path
    shape: tuple[int, int]
    open: Callable[[], Rows]
    transposed: bool = False

    def __call__(self) -> Rows:
        rows = np.asarray(self.open())
        return (rows.T if self.transposed else rows)[: self.shape[0]]

    def turned(self) -> "Features":
        return replace(self, shape=self.shape[::-1], transposed=not self.transposed)

    def trimmed(self, frames: int) -> "Features":
        return replace(self, shape=(frames, self.shape[1]))


class Scratch:
    """One nameless temporary file for arrays that cannot be mapped where they are, such as text."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as its arrays
        weakref.finalize(self, self._file.close)

    def keep(self, path: Path, rows: Rows) -> Features:
        shape, offset = (len(rows), rows.shape[1]), self._file.seek(0, os.SEEK_END)
        self._file.write(np.ascontiguousarray(rows, np.float32).data)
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
        if name.lower().endswith(suffixes) and not name.startswith(".")
    ]
    files.sort(key=lambda file: -suffixes.index(file.suffix.lower()))
    return {tidy(file.relative_to(folder).with_suffix("").as_posix()): file for file in files}


def open_all(files: Mapping[str, Path], problems: Problems) -> dict[str, Features]:
    """Every file that can be used, checked from end to end and as stored."""
    opened, scratch = {}, Scratch()
    for name, path in files.items():
        with problems.gather():
            rows = read_array(path)
            mapped = isinstance(rows, np.memmap)
            opened[name] = _in_place(path, rows.shape) if mapped else scratch.keep(path, rows)
    return opened


def _in_place(path: Path, shape: tuple[int, ...]) -> Features:
    whole = path.absolute()
    return Features(path, (shape[0], shape[1]), lambda: np.load(whole, "r").reshape(shape))


def orient(
    stored: Mapping[str, Features],
    fits: Callable[[str, int], bool],
    layout: Layout | None,
    problems: Problems,
) -> dict[str, Features]:
    """Every array as [T, D], by one layout for all.

    `fits` says whether a recording's labels agree with a number of frames.
    """
    if not stored:
        return {}
    layout = layout or _settle(stored, fits)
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


def _settle(stored: Mapping[str, Features], fits: Callable[[str, int], bool]) -> Layout:
    """The width is the axis on which the files agree; failing that, the labels decide."""
    varies = [len({each.shape[axis] for each in stored.values()}) > 1 for axis in (0, 1)]
    if varies[0] != varies[1]:
        return "TD" if varies[0] else "DT"
    rows, columns = (
        sum(fits(name, each.shape[axis]) for name, each in stored.items()) for axis in (0, 1)
    )
    example = next(iter(stored.values()))
    if rows != columns:
        return "TD" if rows > columns else "DT"
    if not rows:
        # Neither fits, and the reader goes on to say by how much.
        return "TD" if example.shape[0] >= example.shape[1] else "DT"
    raise DataError(
        f"{example.path}: its shape {list(example.shape)} could be [T, D] or [D, T], and the "
        "labels fit both; pass --layout TD if a row is a frame, or --layout DT if a column is"
    )


def slack(frames: int, fps: float) -> int:
    """By how many frames features and labels may differ: a second, or a window of 20 frames.

    Never by more than a tenth, so that a wrong rate is not trimmed away on a short recording.
    """
    return max(2, min(max(20, round(fps)), frames // 10))
