"""One recording without labels: the file that a model is asked about."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from foreact.core.dataset import UNLABELLED
from foreact.core.errors import DataError, InputError, parse
from foreact.core.info import Signature
from foreact.core.input.frames import check_frames
from foreact.core.input.labels import takes_no_labels
from foreact.core.question import Timing
from foreact.core.readers.arrays import Features, Scratch
from foreact.core.readers.columns import column_order, model_columns
from foreact.core.readers.features import read_features
from foreact.core.readers.holes import describe_holes
from foreact.core.readers.labels import read_labels, tidy
from foreact.core.readers.options import Layout, Options
from foreact.core.readers.problems import at, open_file, read_lines
from foreact.core.rows import Rows

_NUMBER = re.compile(r"(^|[,;|\t])[\" ]*([-+]?[.,]?\d|nan\b|true\b|false\b)|^[#,;]", re.IGNORECASE)
_JUDGED_BYTES = 1 << 20


class Input(NamedTuple):
    frames: Rows
    """Action indices [T], or numbers [T, D]. A missing frame is NaN."""
    fps: float
    notes: list[str]


def read_input(
    path: Path, model: Signature, *, fps: float | None = None, layout: Layout | None = None
) -> Input:
    """Frames that fit `model`, from features or one label a line, at `fps` or the file's rate."""
    path, features = Path(path), None
    if fps is not None:
        parse(Timing, {"fps": fps})
    if path.suffix.lower() != ".npy" and _holds_labels(path, model):
        frames = _read_labels(path, model)
    else:
        options = Options(fps=fps, layout=layout, model=model)
        features = _fitted(read_features(path, Scratch(), options), model, layout)
        frames, fps = features(), features.fps or fps
    if fps is None:
        raise DataError(
            f"--fps is required: say how many frames of {path} make a second", code="fps_required"
        )
    if features is None:
        return Input(frames, fps, [])
    notes = [*features.notes, *describe_holes([(features, fps)])]
    return Input(check_frames(model, frames, missing=True), fps, notes)


def _fitted(features: Features, model: Signature, layout: Layout | None) -> Features:
    path, shape, width = features.path, list(features.shape), model.feature_dim
    if layout != "DT" and features.columns and (wanted := model_columns(model, features.columns)):
        order = column_order(path, features.columns, wanted)
        return features.picked(order) if order else features
    if features.fps:
        layout = "TD"
    if layout is None and shape == [width, width] and width > 1:
        raise DataError(
            f"{path}: its shape {shape} could be [T, D] or [D, T]; pass --layout TD "
            "if a row is a frame, or --layout DT if a column is"
        )
    if layout == "DT" or (layout is None and shape[1] != width):
        features = features.turned()
    if features.shape[1] != width:
        raise DataError(f"{path}: expected frames of {width} numbers, got the shape {shape}")
    return features


def _holds_labels(path: Path, model: Signature) -> bool:
    """Two late lines tell, since the first may be a header and the very last a total."""
    with open_file(path) as file:
        head = file.read(_JUDGED_BYTES)
    lines = [line.decode(errors="replace").strip() for line in head.splitlines()]
    last = [line for line in lines[: -1 if len(head) == _JUDGED_BYTES else None] if line][-2:]
    if model.input == "labels" and any(tidy(text) in model.index for text in last[-1:]):
        return True
    # An action's name may end in a number, but a model of features is hardly given names.
    cells = last if model.input == "labels" else [line.replace(" ", ",") for line in last]
    return bool(last) and not any(map(_NUMBER.search, cells))


def _read_labels(path: Path, model: Signature) -> Rows:
    if model.input != "labels":
        read_lines(path)  # Another encoding would be the truer cause.
        raise DataError(f"{path}: {takes_no_labels(model)}")
    if model.parallel:
        return _read_tracks(path, model)
    labels = read_labels(path, model.vocabulary)
    if labels.min() == UNLABELLED:
        frame = np.argmin(labels)
        raise DataError(f"{path}: expected an action for every frame, got '?' for {frame}")
    return labels


def _read_tracks(path: Path, model: Signature) -> Rows:
    """A line has the names of all that is under way, between commas, semicolons or tabs."""
    lines, rows = read_lines(path), dict[str, Rows]()
    for line, text in lines:
        if text not in rows:
            names = [text] if tidy(text) in model.index else re.split("[,;\t]", text)
            try:
                rows[text] = check_frames(model, labels=[[*filter(None, map(tidy, names))]])
            except InputError as error:
                raise DataError(f"{at(path, line)}: {error}") from None
    return np.concatenate([rows[text] for _, text in lines])
