"""The plain dataset: `annotations.csv` and, optionally, `features/`."""

from collections.abc import Mapping
from pathlib import Path
from typing import TypeAlias

from foreact.core.dataset import UNLABELLED, Dataset, Recording
from foreact.core.errors import DataError, quoted
from foreact.core.readers import features as arrays
from foreact.core.readers.annotations import (
    Annotation,
    find_table,
    read_annotations,
    to_segments,
)
from foreact.core.readers.features import Features
from foreact.core.readers.labels import BACKGROUND, UNKNOWN, paint
from foreact.core.readers.options import Options
from foreact.core.readers.problems import Problems
from foreact.core.readers.splits import FOLDS, split_by_hash

LABEL_FPS = 100.0
"""Without features there are only times, and they are kept to a hundredth of a second."""
MAX_FRAMES = 500_000_000
MAX_TAIL = 0.4
"""When every recording has this share of its features after its last label, the rate is wrong."""

Annotations: TypeAlias = Mapping[str, list[Annotation]]


def recognises(path: Path) -> bool:
    return find_table(path) is not None


def list_splits(path: Path) -> list[str]:
    return list(FOLDS)


def read(path: Path, options: Options) -> Dataset:
    table, problems = find_table(path) or path, Problems()
    dataset = assemble(table, read_annotations(table, problems), options, problems)
    return split_by_hash(path, dataset, options.split)


def assemble(
    table: Path, annotations: Annotations, options: Options, problems: Problems
) -> Dataset:
    """Every recording, on the training side."""
    subjects = {name: _subject(name, rows, problems) for name, rows in annotations.items()}
    features, notes = dict[str, Features](), list[str]()
    if options.features is None:
        fps = options.fps or LABEL_FPS
        lengths = _labelled_frames(annotations, fps)
        _check_origin(annotations, problems)
        if sum(lengths.values()) > MAX_FRAMES:
            problems.add(
                table,
                f"expected at most {MAX_FRAMES:,} frames in all, got {sum(lengths.values()):,} at "
                f"{fps:g} a second; count times from each recording's start, or pass a lower --fps",
            )
    else:
        wanted = {name: rows[0].where for name, rows in annotations.items()}
        stored = arrays.open_features(options.features, wanted, problems)
        if options.fps is None:
            problems.check()
        fps = options.rate(options.features)
        with problems.gather():
            features, notes = _fit(stored, annotations, fps, options, problems)
        lengths = {name: each.shape[0] for name, each in features.items()}
        used = {each.path for each in stored.values()}
        files = arrays.find_files(options.features)
        if unused := sorted(name for name, file in files.items() if file not in used):
            notes.append(f"features without a row in {table.name} are left out: {quoted(unused)}")
    problems.check()
    if not annotations:
        raise DataError(f"{table}: expected a row for each segment, got only the header")

    names = {row.action for rows in annotations.values() for row in rows} - {UNKNOWN}
    background = next((name for name in names if name.casefold() == BACKGROUND), BACKGROUND)
    # Background is last, so that it can be left out if there turn out to be no gaps.
    actions = (*sorted(names - {background}), background)
    index = {action: place for place, action in enumerate(actions)}
    recordings = []
    for name, rows in annotations.items():
        segments = to_segments(rows, index, fps, lengths[name])
        recordings.append(
            Recording(
                name=name,
                subject=subjects[name],
                fps=fps,
                labels=paint(segments, lengths[name], index[background]),
                segments=segments[segments[:, 2] != UNLABELLED],
                features=features.get(name),
            )
        )
    gaps = any(each.labels.max() == index[background] for each in recordings)
    return Dataset(
        actions=actions if gaps or background in names else actions[:-1],
        train=tuple(recordings),
        test=(),
        feature_dim=arrays.feature_dim(features),
        columns=arrays.column_names(features),
        notes=tuple(notes),
    )


def _subject(name: str, rows: list[Annotation], problems: Problems) -> str:
    """People often fill it in on a recording's first row alone."""
    given = [row for row in rows if row.subject]
    if other := next((row for row in given if row.subject != given[0].subject), None):
        problems.add(
            other.where,
            f"expected one subject for {quoted(name)}, got {quoted(given[0].subject)} "
            f"and {quoted(other.subject)}",
        )
    return given[0].subject if given else name


def _check_origin(annotations: Annotations, problems: Problems) -> None:
    """With no features to compare with, times of day would read as hours of background."""
    late = [rows[0] for rows in annotations.values() if rows[0].start > max(3600, rows[-1].end / 2)]
    if late and len(late) == len(annotations):
        problems.add(
            late[0].where,
            f"every recording's first label comes after hours, here at {late[0].start:g} s; count "
            f"times from each recording's start, or label the time before as {BACKGROUND}",
        )


def _labelled_frames(annotations: Annotations, fps: float) -> dict[str, int]:
    return {name: max(row.frames(fps)[1] for row in rows) for name, rows in annotations.items()}


def _fit(
    stored: Mapping[str, Features],
    annotations: Annotations,
    fps: float,
    options: Options,
    problems: Problems,
) -> tuple[dict[str, Features], list[str]]:
    """Features as [T, D]. They may go on after the last label, but not stop long before it."""
    labelled = _labelled_frames(annotations, fps)
    features = arrays.orient(stored, labelled, fps, options.layout, problems)
    differences, tails = [], {}
    for name, each in features.items():
        frames, expected = each.shape[0], labelled[name]
        if expected - frames > arrays.slack(expected, fps):
            last = max(annotations[name], key=lambda row: row.end)
            problems.add(
                last.where,
                f"it ends at {last.end:g} s ({expected} frames), but {each.path} has {frames} "
                f"frames, which is {frames / fps:g} s at {fps:g} a second",
            )
        elif frames - expected > max(2, fps / 2):
            tails[name] = 1 - expected / frames
        else:
            differences.append(frames - expected)
            features[name] = each.trimmed(min(frames, expected))

    notes = arrays.trim_notes(differences)
    if tails:
        name = max(tails, key=tails.__getitem__)
        frames, seconds = features[name].shape[0], labelled[name] / fps
        lengths = (
            f"{features[name].path} has {frames} frames ({frames / fps:g} s at {fps:g} a second) "
            f"and its labels have {labelled[name]} ({seconds:g} s)"
        )
        if len(tails) == len(features) and min(tails.values()) > MAX_TAIL and not options.backbone:
            problems.add(
                options.features,
                f"all features far outlast their labels: {lengths}; correct --fps, or label the "
                f"rest as {BACKGROUND} or {UNKNOWN}",
            )
        notes.append(
            f"in {len(tails)} of the recordings the time after the last label is {BACKGROUND}; "
            f"at most, {lengths}"
        )
    return features, notes
