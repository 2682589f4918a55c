"""The part of the view that a backbone looks at."""

import hashlib
from collections.abc import Sequence
from typing import TypeAlias

from foreact.core.errors import InputError, quoted
from foreact.core.info import Backbone

Crop: TypeAlias = tuple[float, float, float, float]
"""Left, top, right and bottom, as shares of the upright view, so at any resolution."""

WHOLE = (0.0, 0.0, 1.0, 1.0)


def parse_crop(given: str | Sequence[float]) -> Crop:
    try:
        left, top, right, bottom = map(float, given.split(",") if isinstance(given, str) else given)
        if 0 <= left < right <= 1 and 0 <= top < bottom <= 1:
            return left, top, right, bottom
    except (TypeError, ValueError):
        pass
    raise InputError(
        "crop: expected LEFT,TOP,RIGHT,BOTTOM as shares of the view from 0 to 1, not pixels "
        f"(0.5,0,1,1 is the right half), got {quoted(given)}"
    )


def crop_text(crop: Crop) -> str:
    return ",".join(f"{edge:g}" for edge in crop)


def with_crop(backbone: Backbone, crop: Crop) -> Backbone:
    """The crop joins the fingerprint, so that features of different views are never mixed."""
    fingerprint = network_fingerprint(backbone)
    if crop == WHOLE:
        return backbone.model_copy(update={"crop": None, "fingerprint": fingerprint})
    view = hashlib.sha256(repr(crop).encode()).hexdigest()[:6]
    return backbone.model_copy(update={"crop": crop, "fingerprint": f"{fingerprint}-{view}"})


def network_fingerprint(backbone: Backbone) -> str:
    """The part of the fingerprint that is the same for every crop."""
    return backbone.fingerprint.partition("-")[0]
