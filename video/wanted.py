"""The features that a user or a model asks for."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

from foreact.core.errors import InputError, parse
from foreact.core.info import Backbone
from foreact.core.question import Timing
from foreact.video.crop import WHOLE, Crop, crop_text, parse_crop, with_crop

DEFAULT_BACKBONE = "facebook/dinov2-small"
DEFAULT_FPS = 1.0
"""A frame for each of a model's steps."""


class Wanted(NamedTuple):
    """None leaves a choice open. A model's `Backbone` settles them all."""

    backbone: Backbone | str | None
    fps: float | None = None
    crop: Crop | None = None

    @classmethod
    def of(
        cls, backbone: Backbone | str | None, fps: float | None, crop: str | Sequence[float] | None
    ) -> Self:
        if fps is not None:
            parse(Timing, {"fps": fps})
        view = None if crop is None else parse_crop(crop)
        if isinstance(backbone, Backbone) and view not in (None, backbone.crop or WHOLE):
            raise InputError(f"crop: the model takes features from {summary(backbone)}")
        return cls(backbone, fps, view)

    def matches(self, made: Backbone) -> bool:
        """Whether what was `made` is known to be what is wanted, without loading a network."""
        if isinstance(self.backbone, Backbone):
            return (made.fingerprint, made.fps) == (self.backbone.fingerprint, self.backbone.fps)
        return (
            self._names(made)
            and self.fps in (None, made.fps)
            and self.crop in (None, made.crop or WHOLE)
        )

    def choose(self, before: Backbone | None) -> Backbone:
        """The open choices are made as `before`, or else by default."""
        if isinstance(self.backbone, Backbone):
            folder = Path(self.backbone.name)
            name = str(folder.resolve()) if folder.is_dir() else self.backbone.name
            return self.backbone.model_copy(update={"name": name})
        fps = self.fps or (before.fps if before else DEFAULT_FPS)
        if before and self._names(before):
            chosen = before.model_copy(update={"fps": fps})
        else:
            from foreact.video.networks import describe

            chosen = describe(self.backbone or DEFAULT_BACKBONE, fps)
        return with_crop(chosen, self.crop or (before and before.crop) or WHOLE)

    def _names(self, made: Backbone) -> bool:
        name = self.backbone
        return not isinstance(name, str) or made.name in (name, str(Path(name).resolve()))


def summary(backbone: Backbone) -> str:
    crop = f", cropped to {crop_text(backbone.crop)}" if backbone.crop else ""
    return f"{backbone.name} ({backbone.fingerprint}) at {backbone.fps:g} fps{crop}"
