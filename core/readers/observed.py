"""One recording without labels: the file that a model is asked about."""

import re
from pathlib import Path

import numpy as np

from foreact.core.dataset import UNLABELLED
from foreact.core.errors import DataError
from foreact.core.info import Signature
from foreact.core.readers.arrays import read_array
from foreact.core.readers.columns import column_order, model_columns
from foreact.core.readers.features import Layout
from foreact.core.readers.labels import read_labels, tidy
from foreact.core.readers.problems import read_lines
from foreact.core.rows import Rows

_NUMBERS = re.compile(r'"*([\d+\-.,;#]|nan\b)', re.IGNORECASE)


def read_frames(path: Path, signature: Signature, *, layout: Layout | None = None) -> Rows:
    """Features [T, D] that fit the model or, from one label a line, action indices [T]."""
    path, width = Path(path), signature.feature_dim
    if path.suffix.lower() != ".npy" and _holds_labels(path, signature):
        if signature.input != "labels":
            raise DataError(
                f"{path}: expected features of {width} numbers a frame, got action names, "
                "which only a label model takes"
            )
        labels = read_labels(path, signature.actions[:width])
        if labels.min() == UNLABELLED:
            frame = np.argmin(labels)
            raise DataError(f"{path}: expected an action for every frame, got '?' for {frame}")
        return labels

    stored, columns = read_array(path)
    rows = np.asarray(stored)
    if layout != "DT" and columns and (wanted := model_columns(signature, columns)):
        return rows[:, column_order(path, columns, wanted) or slice(None)]
    if layout is None and rows.shape == (width, width) and width > 1:
        raise DataError(
            f"{path}: its shape {list(rows.shape)} could be [T, D] or [D, T]; pass --layout TD "
            "if a row is a frame, or --layout DT if a column is"
        )
    frames = rows.T if layout == "DT" or (layout is None and rows.shape[1] != width) else rows
    if frames.shape[1] != width:
        raise DataError(
            f"{path}: expected frames of {width} numbers, got the shape {list(rows.shape)}"
        )
    return frames


def _holds_labels(path: Path, signature: Signature) -> bool:
    """The last two lines tell, since the first may be a header and the very last a total."""
    last = [text for _, text in read_lines(path)[-2:]]
    if signature.input == "labels" and any(tidy(text) in signature.index for text in last[-1:]):
        return True
    return bool(last) and not any(map(_NUMBERS.match, last))
