"""A dataset as a trained model takes it: from its backbone, and in its order of columns."""

from foreact.core.dataset import Dataset
from foreact.core.errors import DataError
from foreact.core.manifest import Manifest
from foreact.core.readers.columns import arranged, model_columns


def fit_to_model(dataset: Dataset, model: Manifest) -> Dataset:
    wanted, found = model.backbone, dataset.backbone
    if wanted and found and wanted.fingerprint != found.fingerprint:
        raise DataError(
            f"{dataset.name}: expected features from {wanted.name} ({wanted.fingerprint}), as "
            f"{model.name} takes, got those of {found.name} ({found.fingerprint})"
        )
    return arranged(dataset.name, dataset, model_columns(model, dataset.columns))
