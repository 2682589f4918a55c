"""The plain dataset: `annotations.csv` and, optionally, `features/`."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

from foreact.core.dataset import UNLABELLED, Dataset, Recording
from foreact.core.errors import DataError, quoted
from foreact.core.readers import features as arrays
from foreact.core.readers.annotations import (
    OPTIONAL,
    REQUIRED,
    Annotation,
    check_rows,
    find_table,
    read_annotations,
    to_segments,
)
from foreact.core.readers.features import Features
from foreact.core.readers.labels import BACKGROUND, UNKNOWN, paint
from foreact.core.readers.options import Options
from foreact.core.readers.problems import Problems
from foreact.core.readers.splits import FOLDS, marked_splits, split_as_marked, split_by_hash
from foreact.core.readers.table import from_records
from foreact.core.readers.tracks import choose_track, name_parallel

MAX_FRAMES = 500_000_000
MAX_TAIL = 0.4
"""When every recording has this share of its features after its last label, the rate is wrong."""

Annotations: TypeAlias = Mapping[str, list[Annotation]]


def recognises(path: Path) -> bool:
    return find_table(path) is not None


def list_splits(path: Path) -> list[str]:
    problems = Problems()
    marks = _each(read_annotations(find_table(path) or path, problems), "split", problems)
    return marked_splits(marks) or list(FOLDS)


def read(path: Path, options: Options) -> Dataset:
    table, problems = find_table(path) or path, Problems()
    annotations = read_annotations(table, problems)
    return _split(path, assemble(table, annotations, options, problems), annotations, options)


def from_memory(
    records: Iterable[Mapping[str, Any]], given: Mapping[str, Any] | None, options: Options
) -> Dataset:
    name, problems = Path("annotations"), Problems()
    annotations = check_rows(from_records(records, REQUIRED | OPTIONAL), problems)
    return _split(name, assemble(name, annotations, options, problems, given), annotations, options)


def _split(path: Path, dataset: Dataset, annotations: Annotations, options: Options) -> Dataset:
    problems = Problems()
    marks = _each(annotations, "split", problems)
    problems.check()
    if marks:
        return split_as_marked(path, dataset, marks, options.split)
    return split_by_hash(path, dataset, options.split)


def assemble(
    table: Path,
    annotations: Annotations,
    options: Options,
    problems: Problems,
    given: Mapping[str, Any] | None = None,
) -> Dataset:
    """Every recording, on the training side. Features that are `given` need no folder."""
    subjects = _each(annotations, "subject", problems)
    features, notes = dict[str, Features](), list[str]()
    wanted = {name: rows[0].where for name, rows in annotations.items()}
    if given is not None:
        stored = arrays.hold_features(given, wanted, problems)
        fps = options.rate("features")
        features, notes = _fit(stored, annotations, fps, options, problems)
        lengths = {name: each.shape[0] for name, each in features.items()}
    elif options.features is None:
        fps = options.resolution
        lengths = _labelled_frames(annotations, fps)
        _check_origin(annotations, problems)
        if sum(lengths.values()) > MAX_FRAMES:
            problems.add(
                table,
                f"expected at most {MAX_FRAMES:,} frames in all, got {sum(lengths.values()):,} at "
                f"{fps:g} a second; count times from each recording's start, or pass a lower --fps",
            )
    else:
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

    tracks: dict[str, set[str]] = {}
    for row in (row for rows in annotations.values() for row in rows):
        tracks.setdefault(row.track, set()).add(row.action)
    names = {track: sorted(own - {UNKNOWN}) for track, own in sorted(tracks.items())}
    main = choose_track(table, names, options)
    others = name_parallel(names, main, options)
    background = next((name for name in names[main] if name.casefold() == BACKGROUND), BACKGROUND)
    # Background is last, so that it can be left out if there turn out to be no gaps.
    actions = (*(name for name in names[main] if name != background), background)
    index = {action: place for place, action in enumerate(actions)}
    beside = {name: place for place, name in enumerate(others.values())}
    recordings = []
    for name, rows in annotations.items():
        own = [row for row in rows if row.track == main]
        segments = to_segments(own, index, fps, lengths[name])
        parallel = (
            row._replace(action=others[row.track, row.action])
            for row in rows
            if (row.track, row.action) in others
        )
        recordings.append(
            Recording(
                name=name,
                subject=subjects.get(name, name),
                fps=fps,
                labels=paint(segments, lengths[name], index[background] if own else UNLABELLED),
                segments=segments[segments[:, 2] != UNLABELLED],
                parallel=to_segments(parallel, beside, fps, lengths[name]),
                features=features.get(name),
            )
        )
    gaps = any(each.labels.max() == index[background] for each in recordings)
    actions = actions if gaps or background in names[main] else actions[:-1]
    return Dataset(
        actions=actions,
        parallel=tuple(beside),
        train=tuple(replace(each, widths=(len(actions), len(beside))) for each in recordings),
        test=(),
        feature_dim=arrays.feature_dim(features),
        columns=arrays.column_names(features),
        notes=tuple(notes),
    )


def _each(annotations: Annotations, column: str, problems: Problems) -> dict[str, str]:
    """Each recording's value in `column`. People often fill it in on its first row alone."""
    values: dict[str, str] = {}
    for name, rows in annotations.items():
        for row in rows:
            if (value := getattr(row, column)) and values.setdefault(name, value) != value:
                got = f"{quoted(values[name])} and {quoted(value)}"
                problems.add(row.where, f"expected one {column} for {quoted(name)}, got {got}")
                break
    return values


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
