"""The edge for observations: what callers send becomes checked rows, or a clear error."""

import difflib
import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from foreact.core.errors import InputError, parse, quoted
from foreact.core.info import Signature
from foreact.core.input.steps import Observation, Pooler
from foreact.core.question import Segment, Timing
from foreact.core.rows import Floats, Rows

# Far above any real feature, and far enough below float32's limit that sums of squares are finite.
MAX_MAGNITUDE = 1e15

Segments: TypeAlias = Sequence[Segment | Mapping[str, Any]]


def check_frames(
    model: Signature, features: ArrayLike | None = None, labels: Sequence[str] | None = None
) -> Rows:
    """Exactly one of `features` and `labels`, as rows that fit `model`."""
    _expect_one(features=features, labels=labels)
    return _check_features(model, features) if labels is None else _check_labels(model, labels)


def observe_window(
    model: Signature,
    *,
    features: ArrayLike | None = None,
    labels: Sequence[str] | None = None,
    segments: Segments | None = None,
    fps: float | None = None,
    offset: int = 0,
) -> Observation:
    """The steps of one whole request, less those too old to matter."""
    _expect_one(features=features, labels=labels, segments=segments)
    if segments is not None:
        if offset:
            raise InputError("offset: expected none with segments, which carry their own times")
        return _observe_segments(model, [parse(Segment, segment) for segment in segments])
    if fps is None:
        raise InputError("fps is required with features and labels: say how many come a second")
    pooler = Pooler.of(model, parse(Timing, {"fps": fps, "offset": offset}))
    return pooler.push(check_frames(model, features, labels), keep=model.context_steps)[1]


def _expect_one(**choices: object) -> None:
    given = [name for name, value in choices.items() if value is not None]
    if len(given) != 1:
        raise InputError(
            f"expected exactly one of {', '.join(choices)}, got {' and '.join(given) or 'none'}"
        )


def _check_features(model: Signature, features: ArrayLike | None) -> Floats:
    width = model.feature_dim
    try:
        frames = np.asarray(features)
    except ValueError:
        raise InputError(f"features: expected rows of {width} numbers, got uneven rows") from None
    if frames.ndim and not frames.shape[0]:
        raise InputError("features: expected at least one frame, got no frames")
    if frames.dtype.kind not in "fiub":
        raise InputError(
            f"features: expected only finite numbers, got {quoted(features)}; "
            "action names go in labels"
        )
    if frames.ndim != 2:
        raise InputError(f"features: expected the shape [T, {width}], got {list(frames.shape)}")
    if frames.shape[1] != width:
        hint = "; is the array transposed?" if len(frames) == width else ""
        raise InputError(
            f"features: expected frames of {width} numbers, got {frames.shape[1]}{hint}"
        )
    lowest, highest = float(frames.min()), float(frames.max())
    if not -MAX_MAGNITUDE <= lowest <= highest <= MAX_MAGNITUDE:
        frame, column = np.argwhere(~(np.abs(frames) <= np.float64(MAX_MAGNITUDE)))[0]
        value = f"{frames[frame, column]:g}".replace("nan", "NaN")
        raise InputError(
            f"features: expected finite numbers within ±{MAX_MAGNITUDE:g}, "
            f"got {value} in frame {frame}"
        )
    if model.input == "labels" and lowest < 0:
        raise InputError(
            f"features: a label model expects class scores of 0 or more, got {lowest:g}; "
            "apply a softmax to logits"
        )
    return frames.astype(np.float32, copy=False)


def _check_labels(model: Signature, labels: Sequence[str]) -> Rows:
    if model.input != "labels":
        raise InputError(
            f"expected features of {model.feature_dim} numbers a frame, got action names, "
            "which only a label model takes"
        )
    if isinstance(labels, str) or not isinstance(labels, Sequence | np.ndarray):
        raise InputError(f"labels: expected a list of action names, got {quoted(labels)}")
    if not len(labels):
        raise InputError("labels: expected at least one frame, got no frames")
    index, width = model.index, model.feature_dim
    rows = np.array([index.get(name, width) if isinstance(name, str) else width for name in labels])
    if rows.max() >= width:
        unknown = labels[int(np.argmax(rows >= width))]
        close = difflib.get_close_matches(str(unknown)[:80], model.actions[:width], n=1)
        hint = f"; did you mean {quoted(close[0])}?" if close else ""
        raise InputError(
            f"expected one of this model's {width} actions, got the unknown label "
            f"{quoted(unknown)}{hint}",
            code="unknown_action",
        )
    return rows


def _observe_segments(model: Signature, segments: list[Segment]) -> Observation:
    """Each step takes the action at its end; a gap continues the action before it."""
    if not segments:
        raise InputError("segments: expected at least one, got no segments")
    segments.sort(key=lambda segment: segment.start)
    slack = 1e-6
    for before, after in pairwise(segments):
        if after.start < before.end - slack:
            raise InputError(
                f"segments: expected no overlap, got {quoted(after.action)} from {after.start:g} s "
                f"while {quoted(before.action)} lasts until {before.end:g} s"
            )
    actions = _check_labels(model, [segment.action for segment in segments])
    starts = np.array([segment.start for segment in segments]) / model.step
    now = segments[-1].end / model.step
    stop = math.floor(now + slack)
    first = max(math.floor(starts[0] + slack), stop - model.context_steps)
    ends = np.arange(first + 1, stop + 1) - slack
    steps = actions[np.maximum(np.searchsorted(starts, ends) - 1, 0)]
    partial = actions[-1:] if now - stop > slack or not len(steps) else None
    return Observation(steps, partial, segments[-1].end)
