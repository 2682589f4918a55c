"""A folder that `serve --record` wrote: a plain dataset whose frames lie in parts."""

from collections import defaultdict
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from foreact.core.dataset import UNLABELLED, Dataset, Recording
from foreact.core.errors import DataError, quoted
from foreact.core.readers.annotations import (
    Annotation,
    find_table,
    read_annotations,
    recording_name,
)
from foreact.core.readers.arrays import Features, Scratch
from foreact.core.readers.features import find_files
from foreact.core.readers.labels import runs, tidy
from foreact.core.readers.options import Options
from foreact.core.readers.problems import Problems
from foreact.core.readers.recorded_labels import label_all
from foreact.core.readers.splits import FOLDS, marked_splits, split_as_marked, split_by_hash
from foreact.core.recording import format1
from foreact.core.recording.activities import Stretch, cut_at_holes, join
from foreact.core.recording.folder import check_own_folder
from foreact.core.recording.format import INDEX, STREAMS, Listing, PartHeader
from foreact.core.recording.parts import StreamPart, format_of, make_part, read_lines


class Contents(NamedTuple):
    stretches: dict[str, Stretch]
    """By name. Those of one activity stand together."""
    meant: dict[str, str]
    """Every name that a table may use, and the recording that it means, here or moved away."""


def recognises(path: Path) -> bool:
    return bool(_folders(path))


def list_splits(path: Path) -> list[str]:
    rows = _read_tables(path, _contents(path, Problems()), Options(), Problems())
    return marked_splits(_marks(rows)) or list(FOLDS)


def start_times(path: Path) -> dict[str, datetime]:
    """When each recording in `path` began, by the server's clock."""
    stretches = _contents(path, Problems()).stretches
    return {name: stretch.header.started for name, stretch in stretches.items()}


def read(path: Path, options: Options) -> Dataset:
    check_own_folder(path)
    problems = Problems()
    contents = _contents(path, problems)
    rows, stretches = _read_tables(path, contents, options, problems), contents.stretches
    problems.check()

    if options.features:
        chosen = options.features.resolve()
        stretches = {n: s for n, s in stretches.items() if _folder(s).is_relative_to(chosen)}
    observed = _one_input(path, stretches, options)
    actions, parallel, labelled = label_all(path, stretches, rows, options)
    scratch = Scratch()

    def recording(name: str, stretch: Stretch) -> Recording:
        labels, beside = labelled[name]
        for hole in stretch.holes() if observed else ():
            labels[hole] = UNLABELLED
        return Recording(
            name=name,
            subject=next((row.subject for row in rows[name] if row.subject), name),
            fps=stretch.header.fps,
            labels=labels,
            segments=runs(labels),
            parallel=beside,
            widths=(len(actions), len(parallel)),
            features=_features(stretch, scratch) if observed else None,
            pooled=stretch.header.pooled if observed else None,
            ended=stretch.activity.ended == stretch.stop,
        )

    recordings = tuple(recording(name, stretch) for name, stretch in stretches.items())
    if unlabelled := [each.name for each in recordings if not len(each.segments)]:
        options.notes.append(f"no labels yet for {quoted(unlabelled)}")
    dataset = Dataset(
        actions=actions,
        parallel=parallel,
        train=recordings,
        test=(),
        feature_dim=observed.width if observed else None,
        backbone=observed.backbone if observed else None,
        columns=observed.columns if observed else (),
    )
    if marks := _marks(rows):
        return split_as_marked(
            path, dataset, dict.fromkeys(stretches, "train") | marks, options.split
        )
    return split_by_hash(path, dataset, options.split)


def _folders(path: Path) -> list[Path]:
    """Replicas share a folder, or each has its own within one."""
    inner = () if find_table(path) else path.glob(f"*/{STREAMS}")
    # Users may well have given the same name to a folder of their own sensor files.
    return [
        each for each in sorted({path / STREAMS, *inner}) if each.is_dir() and not find_files(each)
    ]


def _contents(path: Path, problems: Problems) -> Contents:
    """A recording's name comes from its own first part alone.

    In a table, a stream's id also stands for the first recording that was ever made under it.
    """
    folders = _folders(path)
    parts: dict[str, StreamPart] = {}
    for file in (file for folder in folders for file in folder.rglob("[!.]*.jsonl")):
        with problems.gather():
            if lines := read_lines(file):
                part = (format1.read_part if format_of(lines) == 1 else make_part)(file, lines)
                # Of a part and a copy that was made while it grew, the longer counts.
                other = parts.get(part.header.id, part)
                parts[part.header.id] = max(other, part, key=lambda p: (p.stop, len(p.remarks)))
    old = format1.join(part for part in parts.values() if part.header.format == 1)
    new = join(part for part in parts.values() if part.header.format != 1)
    stretches = [each for activity in old + new for each in cut_at_holes(activity)]
    headers = (each.header for each in stretches if each.header.format == 1)
    old_names = format1.keep_names(path, ((each, _stream_name(each)) for each in headers))
    named = {old_names.get(each.header.id) or _name(each.header): each for each in stretches}

    meant = {name: name for name in (*old_names.values(), *named)}
    for listing in sorted(_listings(folders), key=lambda each: each.id):
        name = meant.setdefault(_name(listing), _name(listing))
        meant.setdefault(_stream_name(listing), name)
    return Contents(named, meant)


def _listings(folders: list[Path]) -> list[Listing]:
    listings = []
    for index in filter(Path.exists, (folder.with_name(INDEX) for folder in folders)):
        for line in index.read_bytes().split(b"\n"):
            with suppress(ValidationError):  # Cut off by a full disk, and then written again.
                listings.append(Listing.model_validate_json(line))
    return listings


def _stream_name(part: Listing) -> str:
    return recording_name(tidy(part.stream)) or "stream"


def _name(part: Listing) -> str:
    return f"{_stream_name(part)}@{part.id}"


def _read_tables(
    path: Path, contents: Contents, options: Options, problems: Problems
) -> dict[str, list[Annotation]]:
    annotations, moved = defaultdict[str, list[Annotation]](list), []
    for table in filter(None, (find_table(folder.parent) for folder in _folders(path))):
        for given, rows in read_annotations(table, problems, options).items():
            if (name := contents.meant.get(given)) is None:
                problems.add(
                    rows[0].where,
                    f"found no recorded stream named {quoted(given)}; to list the names, run "
                    "`foreact inspect` without this row",
                )
            elif (stretch := contents.stretches.get(name)) is None:
                moved.append(given)
            else:
                seconds = stretch.frames / stretch.header.fps
                for row in (row for row in rows if row.start >= seconds):
                    problems.add(row.where, f"it starts after the {seconds:g} s that were recorded")
                annotations[name] += rows
    if moved:
        options.notes.append(f"the rows for {quoted(moved)} are skipped: those are no longer here")
    return annotations


def _marks(rows: dict[str, list[Annotation]]) -> dict[str, str]:
    return {name: row.split for name, own in rows.items() for row in own if row.split}


def _folder(stretch: Stretch) -> Path:
    return stretch.excerpts[0].part.path.parent


def _features(stretch: Stretch, scratch: Scratch) -> Features:
    part, first, stop = stretch.excerpts[0]
    if len(stretch.excerpts) > 1:
        return scratch.keep(part.path, stretch.chunks())
    shape = stretch.frames, part.header.row.shape[0]
    return Features(part.path, shape, lambda: part.rows(first, stop))


def _one_input(path: Path, stretches: dict[str, Stretch], options: Options) -> PartHeader | None:
    """A header that stands for the features of all, unless there are none or none are wanted."""
    kinds = {}
    for stretch in stretches.values():
        header = stretch.header
        fingerprint = header.backbone and header.backbone.fingerprint
        kinds[header.input == "features" and (header.width, fingerprint)] = stretch
    named = {each.header.columns: each for each in stretches.values() if each.header.columns}
    if options.labels_only or not any(kinds):
        return None
    if len(kinds) > 1 or len(named) > 1:
        folders = sorted({str(_folder(each)) for each in (*kinds.values(), *named.values())})
        raise DataError(
            f"{path}: its streams fed models with different inputs; pass --features with one of "
            f"{', '.join(folders)}, or --labels-only"
        )
    return next(iter(named.values() or kinds.values())).header
