"""A dataset that has `videos/`: which to extract, and where their features go."""

import re
from pathlib import Path
from typing import NamedTuple

from foreact.core.errors import quoted
from foreact.core.info import Backbone
from foreact.core.readers import ALL, read_dataset
from foreact.core.readers.annotations import VIDEO_SUFFIXES
from foreact.core.readers.extracted import read_backbone
from foreact.core.readers.features import find_files
from foreact.core.readers.problems import Problems
from foreact.video.extraction import same_features


class Plan(NamedTuple):
    videos: dict[str, Path]
    out: Path


def plan(path: Path, backbone: Backbone | str | None, fps: float | None) -> Plan | None:
    """None if there are no videos, or the user brought features of their own.

    The labels are read first, so that a slip in them shows before an hour of extraction.
    """
    root = path if path.is_dir() else path.parent
    if not (root / "videos").is_dir() or not (out := _features_folder(root, backbone, fps)):
        return None
    labelled = {
        each.name for each in read_dataset(path, fps=fps, split=ALL, labels_only=True).train
    }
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
    return Plan(videos, out.absolute())


def _features_folder(root: Path, backbone: Backbone | str | None, fps: float | None) -> Path | None:
    """`features/`, or a folder beside it if that holds others than the ones asked for."""
    usual = root / "features"
    made = read_backbone(usual)
    if same_features(made, backbone, fps) if made else not find_files(usual):
        return usual
    if made is None and backbone is None:
        return None
    if isinstance(backbone, Backbone):
        for folder in root.glob("features-*"):
            if (made := read_backbone(folder)) and same_features(made, backbone, None):
                return folder
        return root / f"features-{backbone.fingerprint}-{backbone.fps:g}fps"
    parts = ["features", backbone and Path(backbone).name, fps and f"{fps:g}fps"]
    return root / re.sub(r"[^\w.-]", "_", "-".join(part for part in parts if part))
