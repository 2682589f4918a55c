"""What a user says about a dataset that its files do not."""

from dataclasses import dataclass
from pathlib import Path

from foreact.core.errors import DataError
from foreact.core.info import Backbone
from foreact.core.readers.features import Layout


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    fps: float | None
    label_fps: float | None
    split: int | str | None
    features: Path | None
    """A folder that exists, or None where the labels are the observation."""
    labels_only: bool
    layout: Layout | None
    backbone: Backbone | None
    """What made the features, if `foreact extract` did."""

    def rate(self, path: Path) -> float:
        if self.fps is None:
            raise DataError(
                f"{path}: its files do not say how many frames come a second; pass --fps",
                code="fps_required",
            )
        return self.fps
