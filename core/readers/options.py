"""What a user says about a dataset that its files do not."""

from dataclasses import dataclass
from pathlib import Path

from foreact.core.errors import DataError
from foreact.core.info import Backbone, Signature
from foreact.core.readers.features import Layout


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    fps: float | None = None
    label_fps: float | None = None
    split: int | str | None = None
    track: str | None = None
    features: Path | None = None
    """A folder that exists, or None where the labels are the observation."""
    labels_only: bool = False
    layout: Layout | None = None
    backbone: Backbone | None = None
    """What made the features, if `foreact extract` did."""
    model: Signature | None = None
    """The model that it is read for, which tells what the user has said once already."""

    def rate(self, path: object) -> float:
        if self.fps is None:
            raise DataError(
                f"{path}: its files do not say how many frames come a second; pass --fps",
                code="fps_required",
            )
        return self.fps
