"""A folder that `serve --record` wrote: a plain dataset whose frames lie in pieces."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np

from foreact.core.dataset import UNLABELLED, Dataset, Recording
from foreact.core.errors import DataError, quoted
from foreact.core.info import END
from foreact.core.readers.annotations import (
    Annotation,
    find_table,
    in_order,
    read_annotations,
    recording_name,
    to_segments,
)
from foreact.core.readers.features import Features, Scratch, find_files
from foreact.core.readers.labels import UNKNOWN, paint, runs, tidy
from foreact.core.readers.options import Options
from foreact.core.readers.pieces import CHUNK, Activity, Piece, read_activities
from foreact.core.readers.problems import Problems
from foreact.core.readers.splits import FOLDS, split_by_hash
from foreact.core.recording.recorder import STREAMS, Header, check_own_folder
from foreact.core.rows import Floats

MAX_HOLE_SECONDS = 10.0
"""A replica that is killed loses its last frames. A longer hole begins another recording."""


@dataclass(frozen=True)
class Stretch:
    """Pieces of an activity that follow one another, each reaching further than the last."""

    activity: Activity
    pieces: list[Piece]

    @property
    def header(self) -> Header:
        return self.pieces[0].header

    @property
    def frames(self) -> int:
        return self.pieces[-1].stop - self.header.first

    def truth(self) -> list[Annotation]:
        """In seconds from its own start. A later message corrects an earlier one."""
        shift = self.header.first / self.header.fps
        messages = (event.truth for piece in self.activity.pieces for event in piece.events)
        return [
            row
            for message in messages
            for row in in_order(
                Annotation(each.start - shift, each.end - shift, tidy(each.action))
                for each in message
            )
            if row.action not in ("", END)
        ]

    def holes(self) -> Iterator[slice]:
        for before, after in zip(self.pieces, self.pieces[1:], strict=False):
            yield slice(before.stop - self.header.first, after.first - self.header.first)

    def chunks(self) -> Iterator[Floats]:
        """Each frame once. A hole repeats the frame before it."""
        done, chunk = self.header.first, np.empty((0, self.header.width), np.float32)
        for piece in self.pieces:
            yield np.repeat(chunk[-1:], max(piece.first - done, 0), axis=0)
            for first in range(max(done, piece.first), piece.stop, CHUNK):
                yield (chunk := piece.frames(first, min(first + CHUNK, piece.stop)))
            done = piece.stop

    def features(self, scratch: Scratch) -> Features:
        piece = self.pieces[0]
        if len(self.pieces) > 1:
            return scratch.keep(piece.path, self.chunks())
        shape = self.frames, self.header.width
        return Features(piece.path, shape, lambda: piece.frames(piece.first, piece.stop))


def recognises(path: Path) -> bool:
    return bool(_folders(path))


def list_splits(path: Path) -> list[str]:
    return list(FOLDS)


def start_times(path: Path) -> dict[str, datetime]:
    """When each recording in `path` began, by the server's clock."""
    stretches = _stretches(_folders(path), Problems())
    return {name: stretch.header.started for name, stretch in stretches.items()}


def read(path: Path, options: Options) -> Dataset:
    check_own_folder(path)
    problems, folders = Problems(), _folders(path)
    stretches = _stretches(folders, problems)
    annotations = {name: stretch.truth() for name, stretch in stretches.items()}
    for table in filter(None, (find_table(folder.parent) for folder in folders)):
        for name, rows in read_annotations(table, problems).items():
            if name not in stretches:
                problems.add(rows[0].where, f"found no recorded stream named {quoted(name)}")
                continue
            seconds = stretches[name].frames / stretches[name].header.fps
            for row in (row for row in rows if row.start >= seconds):
                problems.add(row.where, f"it starts after the {seconds:g} s that were recorded")
            annotations[name] += rows
    problems.check()

    if options.features:
        chosen = options.features.resolve()
        stretches = {n: s for n, s in stretches.items() if s.pieces[0].path.is_relative_to(chosen)}
    example = _one_input(path, stretches, options)
    observed = example if example and example.input == "features" else None
    actions = sorted({row.action for name in stretches for row in annotations[name]} - {UNKNOWN})
    index, scratch = {action: place for place, action in enumerate(actions)}, Scratch()

    def recording(name: str, stretch: Stretch) -> Recording:
        segments = to_segments(annotations[name], index, stretch.header.fps, stretch.frames)
        labels = paint(segments, stretch.frames, UNLABELLED)
        for hole in stretch.holes() if observed else ():
            labels[hole] = UNLABELLED
        return Recording(
            name=name,
            subject=next((row.subject for row in annotations[name] if row.subject), name),
            fps=stretch.header.fps,
            labels=labels,
            segments=runs(labels),
            features=stretch.features(scratch) if observed else None,
            ended=stretch.activity.ended == stretch.pieces[-1].stop,
        )

    recordings = tuple(recording(name, stretch) for name, stretch in stretches.items())
    unlabelled = [each.name for each in recordings if not len(each.segments)]
    dataset = Dataset(
        actions=tuple(actions),
        train=recordings,
        test=(),
        feature_dim=observed.width if observed else None,
        backbone=observed.backbone if observed else None,
        notes=(f"no labels yet for {quoted(unlabelled)}",) if unlabelled else (),
    )
    return split_by_hash(path, dataset, options.split)


def _folders(path: Path) -> list[Path]:
    """Replicas share a folder, or each has its own within one."""
    inner = () if find_table(path) else path.glob(f"*/{STREAMS}")
    # Users may well have given the same name to a folder of their own sensor files.
    return [
        each for each in sorted({path / STREAMS, *inner}) if each.is_dir() and not find_files(each)
    ]


def _stretches(folders: list[Path], problems: Problems) -> dict[str, Stretch]:
    """A stream's first recording has its id for a name; later ones add when they began."""
    named: dict[str, Stretch] = {}
    for activity in read_activities(folders, problems):
        for stretch in _cut_at_holes(activity):
            name = recording_name(tidy(stretch.header.stream)) or "stream"
            if name in named:
                name += f"@{stretch.header.started:%Y%m%dT%H%M%S}"
            while name in named:
                name += "+"
            named[name] = stretch
    return named


def _cut_at_holes(activity: Activity) -> list[Stretch]:
    stretches: list[Stretch] = []
    for piece in sorted(activity.pieces, key=lambda each: each.first):
        if piece.stop == piece.first:
            continue
        reached = stretches[-1].pieces[-1].stop if stretches else None
        if reached is None or piece.first - reached > MAX_HOLE_SECONDS * piece.header.fps:
            stretches.append(Stretch(activity, [piece]))
        elif piece.stop > reached:
            stretches[-1].pieces.append(piece)
    return stretches


def _one_input(path: Path, stretches: dict[str, Stretch], options: Options) -> Header | None:
    """A header that stands for all, unless the frames are not wanted."""
    kinds = {}
    for stretch in stretches.values():
        header = stretch.header
        fingerprint = header.backbone and header.backbone.fingerprint
        kinds[header.input == "features" and (header.width, fingerprint)] = stretch
    if options.labels_only or not kinds:
        return None
    if len(kinds) > 1:
        folders = sorted({str(each.pieces[0].path.parent) for each in kinds.values()})
        raise DataError(
            f"{path}: its streams fed models with different inputs; pass --features with one of "
            f"{', '.join(folders)}, or --labels-only"
        )
    return kinds.popitem()[1].header
