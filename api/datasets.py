"""`foreact.dataset` and `foreact.read_dataset`."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from numpy.typing import ArrayLike

from foreact.core.dataset import Dataset
from foreact.core.display import say
from foreact.core.errors import InputError, quoted
from foreact.core.progress import progress_bar
from foreact.core.readers import Layout, make_dataset
from foreact.runtime import Model
from foreact.training.datasets import load_datasets


class DataFrame(Protocol):
    """One of pandas or of polars."""

    @property
    def columns(self) -> Any: ...
    def __getitem__(self, column: str, /) -> Any: ...


def dataset(
    annotations: Iterable[Mapping[str, Any]] | DataFrame,
    features: Mapping[str, ArrayLike | DataFrame] | None = None,
    *,
    fps: float | None = None,
    split: int | str | None = None,
    track: str | None = None,
    layout: Layout | None = None,
    quiet: bool = False,
) -> Dataset:
    """A dataset from memory. `annotations` has the columns of `annotations.csv`, and `features`
    has the frames [T, D] of each recording that it names."""
    made = make_dataset(
        _rows(annotations), features, fps=fps, split=split, track=track, layout=layout
    )
    return _noted(made, quiet)


def read_dataset(
    path: str | Path,
    *,
    fps: float | None = None,
    split: int | str | None = None,
    track: str | None = None,
    features: str | Path | None = None,
    labels_only: bool = False,
    layout: Layout | None = None,
    label_fps: float | None = None,
    backbone: str | None = None,
    crop: str | Sequence[float] | None = None,
    model: Model | None = None,
    quiet: bool = False,
) -> Dataset:
    """A dataset from files, as the commands read it. With a `model`, in the form that it takes."""
    with progress_bar(not quiet) as progress:
        [read] = load_datasets(
            [Path(path)],
            model.manifest if model else None,
            fps=fps,
            split=split,
            track=track,
            features=features,
            labels_only=labels_only,
            layout=layout,
            label_fps=label_fps,
            backbone=backbone,
            crop=crop,
            progress=progress,
        )
    return _noted(read, quiet)


def check_dataset(data: object) -> None:
    if not isinstance(data, Dataset):
        raise InputError(
            f"data: expected what foreact.dataset or foreact.read_dataset gives, got {quoted(data)}"
        )


def _rows(annotations: Any) -> list[Mapping[str, Any]]:
    if hasattr(annotations, "to_dicts"):  # polars
        annotations = annotations.to_dicts()
    elif hasattr(annotations, "notna"):  # pandas, which has several kinds of missing value
        table = annotations.reset_index(drop=not any(annotations.index.names))
        annotations = table.astype(object).where(table.notna(), None).to_dict("records")
    rows = list(annotations) if isinstance(annotations, Iterable) else [annotations]
    if not all(isinstance(row, Mapping) for row in rows):
        raise InputError(
            f"annotations: expected a data frame or a list of dicts, got {quoted(annotations)}; "
            "foreact.read_dataset reads files"
        )
    return rows


def _noted(data: Dataset, quiet: bool) -> Dataset:
    for note in () if quiet else data.notes:
        say(f"note: {note}")
    return data
