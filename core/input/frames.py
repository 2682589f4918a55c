"""The edge for observations: what callers send becomes checked rows, or a clear error."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from foreact.core.errors import InputError, parse, quoted
from foreact.core.info import Signature
from foreact.core.input.labels import Labels, check_labels, observe_segments
from foreact.core.input.steps import BLOCK_NUMBERS, Observation, Pooler
from foreact.core.question import Segment, Timing
from foreact.core.rows import Floats, Rows

# Far above any real feature, and far enough below float32's limit that sums of squares are finite.
MAX_MAGNITUDE = 1e15
FEW_NUMBERS = 1 << 13

Segments: TypeAlias = Sequence[Segment | Mapping[str, Any]]


def check_frames(
    model: Signature,
    features: ArrayLike | None = None,
    labels: Labels | None = None,
    *,
    pooled: bool = False,
    missing: bool = False,
) -> Rows:
    """Exactly one of `features` and `labels`, as rows that fit `model`.

    With `pooled` they are whole steps. A masked frame is missing, and becomes NaN. Only with
    `missing`, as in a file, may a frame be NaN already.
    """
    if (features is None) == (labels is None):
        _expect_one(features=features, labels=labels)
    if labels is not None:
        return check_labels(model, labels)
    width = model.step_dim if pooled else model.feature_dim
    return _check_features(model, features, width, missing)


def observe_window(
    model: Signature,
    *,
    features: ArrayLike | None = None,
    labels: Labels | None = None,
    segments: Segments | None = None,
    fps: float | None = None,
    offset: int = 0,
    pooled: bool = False,
) -> Observation:
    """The steps of one whole request, less those too old to matter."""
    _expect_one(features=features, labels=labels, segments=segments)
    if segments is not None:
        if offset:
            raise InputError("offset: expected none with segments, which carry their own times")
        return observe_segments(model, [parse(Segment, segment) for segment in segments])
    if fps is None:
        raise InputError("fps is required with features and labels: say how many come a second")
    pooler = Pooler.of(model, parse(Timing, {"fps": fps, "offset": offset}), pooled=pooled)
    frames = check_frames(model, features, labels, pooled=pooled)
    return pooler.push(frames, keep=model.context_steps, gaps=hasattr(features, "mask"))[1]


def _expect_one(**choices: object) -> None:
    given = [name for name, value in choices.items() if value is not None]
    if len(given) != 1:
        raise InputError(
            f"expected exactly one of {', '.join(choices)}, got {' and '.join(given) or 'none'}"
        )


def _check_features(
    model: Signature, features: ArrayLike | None, width: int, missing: bool
) -> Floats:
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
        if frames.shape[1] == model.feature_dim:
            hint = f"; a pooled step holds the {', '.join(model.statistics)} of each feature"
        raise InputError(
            f"features: expected frames of {width} numbers, got {frames.shape[1]}{hint}"
        )
    numbers = frames
    if isinstance(features, np.ndarray) and hasattr(features, "mask"):
        numbers, frames = (np.where(features.mask, fill, frames) for fill in (0, np.nan))
    elif missing and np.isnan(frames.min()):
        numbers = np.where(np.isnan(frames), 0, frames)
    lowest, highest = _extremes(numbers.ravel("K"))
    if not -MAX_MAGNITUDE <= lowest <= highest <= MAX_MAGNITUDE:
        frame, column = np.argwhere(~(np.abs(numbers) <= np.float64(MAX_MAGNITUDE)))[0]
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


def _extremes(flat: Rows) -> tuple[float, float]:
    """The lowest and the highest number, or NaN if there is one."""
    if len(flat) <= FEW_NUMBERS:
        # Of so few, these take a fifth of the time of min() and max().
        return flat.item(flat.argmin()), flat.item(flat.argmax())
    # A block is still in the cache for its second pass.
    blocks = (flat[begin : begin + BLOCK_NUMBERS] for begin in range(0, len(flat), BLOCK_NUMBERS))
    found = np.array([(block.min(), block.max()) for block in blocks])
    return found.min().item(), found.max().item()
