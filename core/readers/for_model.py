"""Datasets as a trained model takes them: at its rate, from its backbone, in its column order."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from foreact.core.dataset import Dataset
from foreact.core.errors import DataError
from foreact.core.manifest import Manifest
from foreact.core.readers import recorded
from foreact.core.readers.annotations import find_table
from foreact.core.readers.columns import arranged, model_columns
from foreact.core.readers.plain import LABEL_FPS

Read = Callable[[Path, float | None], Dataset]
"""Reads the dataset at a path, at a rate."""


def read_for(
    model: Manifest, paths: Sequence[Path], fps: float | None, read: Read
) -> list[Dataset]:
    """Files that state no rate are read at the model's, if it was trained on some of them: then
    the rate was given once, and is no guess."""
    datasets, unstated = [], []
    for path in paths:
        try:
            dataset = _on_the_same_grid(model, path, read(path, fps), read)
        except DataError as error:
            # A table of times gives a label model its rate, which says nothing of other files.
            if error.code != "fps_required" or (model.input, model.fps) == ("labels", LABEL_FPS):
                raise
            dataset = _at_its_rate(model, path, read)
            unstated.append((error, dataset))
        _check_backbone(model, path, dataset)
        datasets.append(arranged(path, dataset, model_columns(model, dataset.columns)))
    if unstated and not any(_has_learned(model, dataset) for _, dataset in unstated):
        raise DataError(
            f"{unstated[0][0]} ({model.name} was trained at {model.fps:g}, on other recordings)"
        )
    return datasets


def _at_its_rate(model: Manifest, path: Path, read: Read) -> Dataset:
    dataset = read(path, model.fps)
    note = f"{path} is read at {model.fps:g} frames a second, as {model.name} was trained"
    return replace(dataset, notes=(*dataset.notes, note))


def _on_the_same_grid(model: Manifest, path: Path, dataset: Dataset, read: Read) -> Dataset:
    """Times can be cut into frames at any rate, but fingerprints match only at the same one."""
    only_times = dataset.feature_dim is None and find_table(path) and not recorded.recognises(path)
    if only_times and not _has_learned(model, dataset):
        for fps in {model.fps, LABEL_FPS} - {each.fps for each in dataset.train}:
            with suppress(DataError):
                if _has_learned(model, other := read(path, fps)):
                    return other
    return dataset


def _has_learned(model: Manifest, dataset: Dataset) -> bool:
    learned = {*model.training.trained_on, *model.training.validated_on}
    return any(each.fingerprint in learned for each in (*dataset.train, *dataset.test))


def _check_backbone(model: Manifest, path: Path, dataset: Dataset) -> None:
    wanted, found = model.backbone, dataset.backbone
    if wanted and found and wanted.fingerprint != found.fingerprint:
        raise DataError(
            f"{path}: expected features from {wanted.name} ({wanted.fingerprint}), as "
            f"{model.name} takes, got those of {found.name} ({found.fingerprint})"
        )
