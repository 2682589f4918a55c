"""Users' files in, a `Dataset` or a model's frames out. A module a format."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

from foreact.core.dataset import Dataset
from foreact.core.errors import DataError, parse
from foreact.core.info import Signature
from foreact.core.question import Timing
from foreact.core.readers import egotopo, epic, mstcn, plain, recorded
from foreact.core.readers.extracted import read_backbone
from foreact.core.readers.features import find_folder
from foreact.core.readers.labels import read_labels
from foreact.core.readers.observed import Input, read_input
from foreact.core.readers.options import Layout, Options
from foreact.core.readers.splits import ALL, HELD_OUT, subject_hash

__all__ = [
    "ALL",
    "HELD_OUT",
    "Input",
    "Layout",
    "list_splits",
    "make_dataset",
    "read_dataset",
    "read_input",
    "read_labels",
    "subject_hash",
]


class Format(Protocol):
    def recognises(self, path: Path) -> bool: ...
    def list_splits(self, path: Path) -> list[str]: ...
    def read(self, path: Path, options: Options) -> Dataset: ...


FORMATS: tuple[Format, ...] = (mstcn, egotopo, recorded, epic, plain)


def read_dataset(
    path: Path | str,
    *,
    fps: float | None = None,
    split: int | str | None = None,
    track: str | None = None,
    features: Path | str | None = None,
    labels_only: bool = False,
    layout: Layout | None = None,
    label_fps: float | None = None,
    model: Signature | None = None,
) -> Dataset:
    """The dataset at `path`, or a `DataError` that lists all that is wrong with it."""
    path = Path(path)
    reader = _format(path)
    for rate in {fps, label_fps} - {None}:
        parse(Timing, {"fps": rate})
    if labels_only and features is not None:
        raise DataError("expected --features or --labels-only, got both")
    folder = None if labels_only else find_folder(path if path.is_dir() else path.parent, features)
    backbone = read_backbone(folder)
    if backbone and fps not in (None, backbone.fps):
        raise DataError(f"--fps: {folder} was extracted at {backbone.fps:g} a second, got {fps:g}")
    options = Options(
        fps=backbone.fps if backbone else fps,
        label_fps=label_fps,
        split=split,
        track=track,
        model=model,
        features=folder,
        labels_only=labels_only,
        layout=layout,
        backbone=backbone,
    )
    dataset = reader.read(path, options)
    dataset = replace(dataset, name=path.absolute().stem, backbone=dataset.backbone or backbone)
    return _finished(dataset, options)


def make_dataset(
    rows: Iterable[Mapping[str, Any]],
    features: Mapping[str, Any] | None = None,
    *,
    fps: float | None = None,
    split: int | str | None = None,
    track: str | None = None,
    layout: Layout | None = None,
) -> Dataset:
    """What `read_dataset` would give for a table of these `rows` and files of these `features`.

    Each recording's features are an array or a data frame.
    """
    if fps is not None:
        parse(Timing, {"fps": fps})
    options = Options(fps=fps, split=split, track=track, layout=layout, arrays=features)
    return _finished(plain.from_memory(rows, options), options)


def _finished(dataset: Dataset, options: Options) -> Dataset:
    dataset = replace(dataset, notes=tuple(dict.fromkeys([*options.notes, *dataset.notes])))
    if options.split != ALL:
        return dataset
    everything = dataset.train + dataset.test
    return replace(dataset, train=everything, test=everything, split=ALL)


def list_splits(path: Path | str) -> list[str]:
    """The values of `split` that a benchmark covers."""
    return _format(Path(path)).list_splits(Path(path))


def _format(path: Path) -> Format:
    if not path.exists():
        raise DataError(f"expected a dataset at {path}, found nothing there")
    for each in FORMATS:
        if each.recognises(path):
            return each
    raise DataError(
        f"expected a dataset at {path}, found no annotations.csv (with the columns video, start, "
        "end and action), annotation tool's export, groundTruth/ or other known layout"
    )
