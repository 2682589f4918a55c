"""Users' files in, a `Dataset` or a model's frames out. A module a format."""

from pathlib import Path

from foreact.core.dataset import Dataset
from foreact.core.errors import DataError, parse
from foreact.core.question import Timing
from foreact.core.readers import mstcn
from foreact.core.readers.features import Layout, find_folder
from foreact.core.readers.labels import read_labels
from foreact.core.readers.observed import read_frames
from foreact.core.readers.options import Options
from foreact.core.readers.splits import subject_hash

__all__ = ["Layout", "list_splits", "read_dataset", "read_frames", "read_labels", "subject_hash"]


def read_dataset(
    path: Path | str,
    *,
    fps: float | None = None,
    split: int | str | None = None,
    features: Path | str | None = None,
    labels_only: bool = False,
    layout: Layout | None = None,
    label_fps: float | None = None,
) -> Dataset:
    """The dataset at `path`, or a `DataError` that lists all that is wrong with it."""
    path = Path(path)
    for rate in {fps, label_fps} - {None}:
        parse(Timing, {"fps": rate})
    if labels_only and features is not None:
        raise DataError("expected --features or --labels-only, got both")
    if not mstcn.recognises(path):
        raise DataError(f"expected a dataset at {path}, found no groundTruth/")
    folder = None if labels_only else find_folder(path, features)
    options = Options(fps=fps, label_fps=label_fps, split=split, features=folder, layout=layout)
    return mstcn.read(path, options)


def list_splits(path: Path | str) -> list[str]:
    """The values of `split` that a benchmark covers."""
    return mstcn.list_splits(Path(path))
