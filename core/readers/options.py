"""What a user says about a dataset that its files do not."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeAlias

from foreact.core.errors import DataError
from foreact.core.info import Backbone, Signature

Layout: TypeAlias = Literal["TD", "DT"]
"""TD has a row a frame; DT has a column a frame."""
Labelled: TypeAlias = tuple[float, float]
"""From when to when a recording's labels go."""

LABEL_FPS = 100.0
"""Without features there are only times, and they are kept to a hundredth of a second."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    fps: float | None = None
    label_fps: float | None = None
    split: int | str | None = None
    track: str | None = None
    features: Path | None = None
    """A folder that exists, or None where the labels are the observation."""
    arrays: Mapping[str, Any] | None = None
    """Features that a program holds, in place of a folder."""
    labels_only: bool = False
    layout: Layout | None = None
    backbone: Backbone | None = None
    """What made the features, if `foreact extract` did."""
    model: Signature | None = None
    """The model that it is read for, which tells what the user has said once already."""
    notes: list[str] = field(default_factory=list)
    """Gains what the readers decide in the user's place."""

    def rate(self, path: object) -> float:
        """For files that state none: the one given now, or when the model was trained."""
        if self.fps is not None:
            return self.fps
        # A model that learned from a table of times was never told a rate.
        if (model := self.model) and (model.input, model.fps) != ("labels", LABEL_FPS):
            self.notes.append(
                f"{path} is read at {model.fps:g} frames a second, as the model was trained; "
                "pass --fps if it has another rate"
            )
            return model.fps
        raise DataError(
            f"{path}: its files do not say how many frames come a second; pass --fps",
            code="fps_required",
        )

    @property
    def resolution(self) -> float:
        """The rate at which to cut a table of times into frames."""
        return self.model.fps if self.model else self.fps or LABEL_FPS
