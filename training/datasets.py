"""Datasets ready for use: their videos extracted, and in the form that a model takes."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from foreact.core.dataset import Dataset
from foreact.core.errors import DataError
from foreact.core.info import Backbone
from foreact.core.manifest import Manifest
from foreact.core.progress import Progress, silent
from foreact.core.readers import list_splits, read_dataset
from foreact.core.readers.for_model import fit_to_model
from foreact.video.dataset import plan
from foreact.video.extraction import extract, pending

_LABEL_OPTIONS = ("track", "label_fps")


def load_datasets(
    paths: Sequence[Path],
    model: Manifest | None = None,
    *,
    fps: float | None = None,
    features: Path | str | None = None,
    labels_only: bool = False,
    backbone: str | None = None,
    crop: str | Sequence[float] | None = None,
    progress: Progress = silent,
    **options: Any,
) -> list[Dataset]:
    """`features` is the first dataset's. The other `options` are those of `read_dataset`."""
    network: Backbone | str | None = backbone
    if model:
        # `backbone` then says where this machine has it; its fingerprint must still match.
        own = model.backbone
        network = own and own.model_copy(update={"name": backbone or own.name})
        labels_only = labels_only or (model.input == "labels" and features is None)

    reading = {name: options.get(name) for name in _LABEL_OPTIONS} | {"model": model}

    def load(path: Path, folder: Path | str | None) -> Dataset:
        if (
            folder is None
            and not labels_only
            and (work := plan(path, network, fps, crop, **reading))
        ):
            if pending(work.videos, work.out):
                extract(
                    work.videos, work.out, backbone=network, fps=fps, crop=crop, progress=progress
                )
            folder = work.out
        dataset = read_dataset(
            path, fps=fps, features=folder, labels_only=labels_only, model=model, **options
        )
        return fit_to_model(dataset, model) if model else dataset

    return [load(path, features if path == paths[0] else None) for path in paths]


def preview_dataset(
    path: Path, *, backbone: str | None, crop: str | None, **options: Any
) -> Dataset:
    """As much as can be read without choosing a split, extracting videos or knowing the rate."""
    why = None
    own = options["features"] is not None or options["labels_only"]
    reading = {name: options[name] for name in _LABEL_OPTIONS}
    if not own and (work := plan(path, backbone, options["fps"], crop, **reading)):
        options["features"] = work.out
        if todo := pending(work.videos, work.out):
            why = f"{len(todo)} videos are yet to be extracted, as train will do"
    while True:
        alone: dict[str, Any] = {"features": None, "labels_only": True} if why else {}
        try:
            dataset = read_dataset(path, **options | alone)
        except DataError as error:
            if error.code == "split_required":
                options["split"] = list_splits(path)[0]
            elif error.code == "fps_required" and not why:
                why = "pass --fps to check them against the features"
            else:
                raise
        else:
            notes = [f"these are the labels alone: {why}"] if why else []
            return replace(dataset, notes=(*dataset.notes, *notes))
