"""The plain dataset: annotations in seconds and, optionally, `features/`."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from foreact.core.dataset import UNLABELLED, Dataset, Recording
from foreact.core.errors import DataError, quoted
from foreact.core.readers.annotations import (
    OPTIONAL,
    REQUIRED,
    Annotation,
    Annotations,
    check_rows,
    find_annotations,
    read_annotations,
    to_segments,
)
from foreact.core.readers.features import column_names, feature_dim
from foreact.core.readers.labels import BACKGROUND, UNKNOWN, paint
from foreact.core.readers.options import Options
from foreact.core.readers.pairing import pair_with_times
from foreact.core.readers.problems import Problems
from foreact.core.readers.splits import FOLDS, marked_splits, split_as_marked, split_by_hash
from foreact.core.readers.table import from_records
from foreact.core.readers.tracks import choose_track, name_parallel

MAX_FRAMES = 500_000_000
IDLE_SECONDS = 10.0
"""A wait before the first label is background if it is no longer than this, or than a gap."""
MAX_HIDDEN = 0.2
"""The share of the labelled time that overlaps may hide without a note."""


def recognises(path: Path) -> bool:
    return bool(find_annotations(path))


def list_splits(path: Path) -> list[str]:
    # Splits do not depend on times, so any rate serves for labels that count frames.
    annotations = read_annotations(path, problems := Problems(), Options(label_fps=1))
    return marked_splits(_each(annotations, "split", problems)) or list(FOLDS)


def read(path: Path, options: Options) -> Dataset:
    annotations = read_annotations(path, problems := Problems(), options)
    return split(path, assemble(path, annotations, options, problems), annotations, options)


def from_memory(records: Iterable[Mapping[str, Any]], options: Options) -> Dataset:
    name, problems = Path("annotations"), Problems()
    annotations = check_rows([from_records(records, REQUIRED | OPTIONAL)], options, problems)
    return split(name, assemble(name, annotations, options, problems), annotations, options)


def split(path: Path, dataset: Dataset, annotations: Annotations, options: Options) -> Dataset:
    marks = _each(annotations, "split", problems := Problems())
    problems.check()
    if marks:
        return split_as_marked(path, dataset, marks, options.split)
    return split_by_hash(path, dataset, options.split)


def assemble(path: Path, annotations: Annotations, options: Options, problems: Problems) -> Dataset:
    """Every recording, on the training side."""
    if not annotations:
        problems.check()
        raise DataError(f"{path}: expected a row for each segment, got only the header")
    tracks = _tracks(annotations, problems)
    main = choose_track(path, tracks, options)
    mains = {name: [row for row in rows if row.track == main] for name, rows in annotations.items()}
    subjects = _each(annotations, "subject", Problems()) | _each(mains, "subject", problems)
    observed = options.features is not None or options.arrays is not None
    features = pair_with_times(annotations, options, problems) if observed else {}
    if not observed:
        _check_times(path, annotations, options.resolution, problems)
    problems.check()

    background = next((name for name in tracks[main] if name.casefold() == BACKGROUND), BACKGROUND)
    # Background is last, so that it can be left out if there turn out to be no gaps.
    actions = (*(name for name in tracks[main] if name != background), background)
    index = {action: place for place, action in enumerate(actions)}
    others = name_parallel(tracks, main, options)
    beside = {name: place for place, name in enumerate(others.values())}
    idle = max(IDLE_SECONDS, *map(_longest_gap, mains.values())) if observed else np.inf

    def recording(name: str) -> Recording:
        own = features.get(name)
        fps, start = (own.fps, own.start) if own and own.fps else (options.resolution, 0)
        rows = [row.moved(-start) for row in annotations[name]]
        frames = own.shape[0] if own else max(row.frames(fps)[1] for row in rows)
        segments = to_segments((row for row in rows if row.track == main), index, fps, frames)
        labels = paint(segments, frames, index[background])
        # Nothing says that the annotator looked at these stretches.
        labels[segments[:, 1].max(initial=0) :] = UNLABELLED
        if (first := segments[:, 0].min(initial=frames)) > idle * fps:
            labels[:first] = UNLABELLED
        parallel = (
            row._replace(action=others[row.track, row.action])
            for row in rows
            if (row.track, row.action) in others
        )
        return Recording(
            name=name,
            subject=subjects.get(name, name),
            fps=fps,
            labels=labels,
            segments=segments[segments[:, 2] != UNLABELLED],
            parallel=to_segments(parallel, beside, fps, frames),
            features=own,
        )

    recordings = list(map(recording, annotations))
    options.notes.extend(_doubts(recordings, actions))
    gaps = any(each.labels.max() == index[background] for each in recordings)
    actions = actions if gaps or background in tracks[main] else actions[:-1]
    return Dataset(
        actions=actions,
        parallel=tuple(beside),
        train=tuple(replace(each, widths=(len(actions), len(beside))) for each in recordings),
        test=(),
        feature_dim=feature_dim(features),
        columns=column_names(features),
    )


def _tracks(annotations: Annotations, problems: Problems) -> dict[str, list[str]]:
    rows = [row for own in annotations.values() for row in own]
    names = sorted({row.track for row in rows})
    for row in rows if len(names) > 1 else ():
        if not row.track:
            problems.add(row.where, "expected a track, as the other rows have")
    return {
        track: sorted({row.action for row in rows if row.track == track} - {UNKNOWN})
        for track in [name for name in names if name] or names
    }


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


def _check_times(path: Path, annotations: Annotations, fps: float, problems: Problems) -> None:
    """With no features to compare with, times of day would read as hours of background."""
    late = [rows[0] for rows in annotations.values() if rows[0].start > max(3600, rows[-1].end / 2)]
    if len(late) == len(annotations):
        problems.add(
            late[0].where,
            f"every recording's first label comes after hours, here at {late[0].start:g} s; count "
            f"times from each recording's start, or label the time before as {BACKGROUND}",
        )
    frames = sum(max(row.frames(fps)[1] for row in rows) for rows in annotations.values())
    if frames > MAX_FRAMES:
        problems.add(
            path,
            f"expected at most {MAX_FRAMES:,} frames in all, got {frames:,} at {fps:g} a second; "
            "count times from each recording's start, or pass a lower --fps",
        )


def _longest_gap(rows: list[Annotation]) -> float:
    reached = accumulate((row.end for row in rows), max)
    return max((row.start - end for row, end in zip(rows[1:], reached, strict=False)), default=0)


def _doubts(recordings: list[Recording], actions: tuple[str, ...]) -> list[str]:
    """Notes on labels that may not mean what the user meant."""
    notes, hidden, labelled, tails = [], Counter[str](), 0.0, {}
    for each in recordings:
        for first, stop, action in each.segments.tolist():
            shown = each.labels[first:stop]
            covered = np.count_nonzero((shown != action) & (shown != UNLABELLED))
            hidden[actions[action]] += int(covered)
            labelled += stop - first
        if (tail := len(each.labels) - each.segments[:, 1].max(initial=0)) > 2:
            tails[each.name] = tail / each.fps
    if hidden.total() > MAX_HIDDEN * labelled:
        notes.append(
            f"overlaps hide {hidden.total() / labelled:.0%} of the labelled time, most of it in "
            f"{quoted(hidden.most_common(1)[0][0])}; if they run side by side, add a track column"
        )
    if tails:
        name = max(tails, key=tails.__getitem__)
        notes.append(
            f"in {len(tails)} of the recordings the time after the last label is unlabelled, at "
            f"most {tails[name]:g} s in {quoted(name)}; if it is idle, label it {BACKGROUND}"
        )
    return notes
