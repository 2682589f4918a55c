"""A dataset that has `videos/`: which to extract, and where their features go."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from foreact.core.errors import InputError, quoted
from foreact.core.info import Backbone
from foreact.core.readers import ALL, read_dataset
from foreact.core.readers.annotations import VIDEO_SUFFIXES
from foreact.core.readers.extracted import read_backbone
from foreact.core.readers.features import find_files
from foreact.core.readers.problems import Problems
from foreact.video.crop import crop_text
from foreact.video.wanted import Wanted


class ExtractionPlan(NamedTuple):
    videos: dict[str, Path]
    out: Path


def plan(
    path: Path,
    backbone: Backbone | str | None,
    fps: float | None,
    crop: str | Sequence[float] | None = None,
    **reading: Any,
) -> ExtractionPlan | None:
    """None if there are no videos, or the user brought features of their own.

    The labels are read first, so that a slip in them shows before an hour of extraction.
    """
    root = path if path.is_dir() else path.parent
    out = (root / "videos").is_dir() and _features_folder(root, Wanted.of(backbone, fps, crop))
    if not out:
        if crop is not None:
            raise InputError(f"crop: expected videos to crop in {root / 'videos'}, found none")
        return None
    labels = read_dataset(path, fps=fps, split=ALL, labels_only=True, **reading)
    labelled = {each.name for each in labels.train}
    videos = {
        name: video
        for name, video in find_files(root / "videos", VIDEO_SUFFIXES).items()
        if name in labelled or name.rpartition("/")[2] in labelled
    }
    present = {*videos, *find_files(out)}
    problems = Problems()
    for name in sorted(labelled - present - {name.rpartition("/")[2] for name in present}):
        problems.add(root / "videos", f"found no video for {quoted(name)}")
    problems.check()
    return ExtractionPlan(videos, out.absolute())


def _features_folder(root: Path, wanted: Wanted) -> Path | None:
    """`features/`, or a folder beside it if that holds others than the ones asked for."""
    usual, (backbone, fps, crop) = root / "features", wanted
    made = read_backbone(usual)
    if wanted.matches(made) if made else not find_files(usual):
        return usual
    if made is None and backbone is None and crop is None:
        return None
    if isinstance(backbone, Backbone):
        for folder in root.glob("features-*"):
            if (made := read_backbone(folder)) and wanted.matches(made):
                return folder
        parts = [backbone.fingerprint, f"{backbone.fps:g}fps"]
    else:
        parts = [Path(backbone).name] if backbone else []
        parts += [f"{fps:g}fps"] if fps else []
        parts += [f"crop{crop_text(crop)}"] if crop else []
    return root / re.sub(r"[^\w.-]", "_", "-".join(["features", *parts]))
