"""A folder of feature files, a file a recording: which way they lie, and opening them lazily."""

import io
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from foreact.core.errors import DataError, quoted
from foreact.core.readers.arrays import Features, Scratch, from_array, read_npy
from foreact.core.readers.columns import column_order
from foreact.core.readers.holes import describe_holes
from foreact.core.readers.labels import tidy
from foreact.core.readers.options import Labelled, Layout, Options
from foreact.core.readers.problems import Problems, open_file

SUFFIXES = (".npy", ".csv", ".txt", ".tsv")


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


def read_features(
    source: Path | tuple[str, Any],
    scratch: Scratch,
    options: Options,
    labelled: Labelled | None = None,
) -> Features:
    """A file, or a name with an array or a data frame, as stored."""
    if isinstance(source, Path) and source.suffix.lower() == ".npy":
        return read_npy(source)
    path = source if isinstance(source, Path) else Path(f"features[{source[0]!r}]")
    if isinstance(source, tuple) and not hasattr(source[1], "columns"):
        try:
            return from_array(path, np.asarray(source[1]))
        except ValueError:
            raise DataError(f"{path}: expected numbers [T, D], got uneven rows") from None
    # Arrow takes a while to load, and only text needs it.
    from foreact.core.readers.logs import as_text, read_log

    with open_file(path) if isinstance(source, Path) else io.BytesIO(as_text(source[1])) as file:
        return read_log(path, file, scratch, options, labelled)


def open_features(
    wanted: Mapping[str, tuple[object, Labelled]], options: Options, problems: Problems
) -> dict[str, Features]:
    """The usable ones, checked from end to end and as stored.

    `wanted` has where each recording was named. A file in a subfolder also goes by its own name,
    if no other has it.
    """
    files = find_files(options.features) if options.features else {}
    stems = Counter(name.rpartition("/")[2] for name in files)
    sources: dict[str, Any] = {name.rpartition("/")[2]: file for name, file in files.items()}
    sources = {stem: file for stem, file in sources.items() if stems[stem] == 1} | files
    sources |= {tidy(str(each[0])): each for each in (options.arrays or {}).items()}
    opened, scratch, usual, notes = {}, Scratch(), tuple[str, ...](), defaultdict(list)
    for name, (where, labelled) in wanted.items():
        if name not in sources:
            problems.add(where, f"found no features for {quoted(name)} (.npy, .csv or .txt)")
            continue
        with problems.gather():
            each = read_features(sources[name], scratch, options, labelled)
            usual = usual or each.columns
            if options.layout != "DT" and (order := column_order(each.path, each.columns, usual)):
                each = each.picked(order)
            opened[name] = each
            for note in each.notes:
                notes[note].append(each.path)
    for note, (path, *others) in notes.items():
        options.notes.append(f"{path}{f' and {len(others)} more' if others else ''}: {note}")
    return opened


def pair(
    lengths: Mapping[str, int], fps: float, options: Options, problems: Problems
) -> dict[str, Features]:
    """Features for frame labels of these lengths, and never longer."""
    if options.features is None:
        return {}
    wanted = {name: (options.features, (0.0, size / fps)) for name, size in lengths.items()}
    stored = open_features(wanted, replace(options, fps=fps), problems)
    features, differences = {}, []
    for name, each in orient(stored, lengths, fps, options.layout, problems).items():
        frames, expected = each.shape[0], lengths[name]
        if abs(frames - expected) > slack(expected, fps) or each.start:
            problems.add(
                each.path,
                f"expected {expected} frames like its labels, got {frames}; if their rates "
                "differ, pass the features' as --fps and the labels' as --label-fps",
            )
        differences.append(frames - expected)
        features[name] = each.trimmed(min(frames, expected))
    with problems.gather():
        options.notes.extend(describe_holes((each, fps) for each in features.values()))
    options.notes.extend(trim_notes(differences))
    return features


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
    if any(each.fps for each in stored.values()):
        layout = "TD"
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

    if any(each.columns for each in stored.values()) and evidence(0) >= evidence(1):
        return "TD"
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
