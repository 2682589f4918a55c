"""Video files to a features folder. A second run does only what the first left undone."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from filelock import FileLock

from foreact.core.errors import DataError, quoted
from foreact.core.files import atomic
from foreact.core.info import Backbone
from foreact.core.progress import Progress, silent
from foreact.core.readers.annotations import VIDEO_SUFFIXES
from foreact.core.readers.extracted import SIDECAR, Extracted, read_backbone
from foreact.core.readers.features import find_files
from foreact.core.readers.labels import tidy
from foreact.core.readers.problems import Problems
from foreact.video.graphs import find_graph
from foreact.video.wanted import Wanted, summary

if TYPE_CHECKING:
    from foreact.video.encoder import PictureEncoder

SAMPLE_BYTES = 1 << 16


def find_videos(paths: Iterable[Path]) -> dict[str, Path]:
    """Files, and the videos in folders, by the name of their features."""
    videos, problems = dict[str, Path](), Problems()
    for path in paths:
        if path.is_dir():
            found = find_files(path, VIDEO_SUFFIXES)
        else:
            found = {tidy(path.stem): path} if path.is_file() else {}
        if not found:
            problems.add(path, "expected a video or a folder of videos, found none")
        for name, video in found.items():
            if not videos.setdefault(name, video).samefile(video):
                problems.add(video, f"its features and those of {videos[name]} would share a name")
    problems.check()
    return videos


def pending(videos: Mapping[str, Path], out: Path) -> dict[str, Path]:
    """Those that `out` has no features for, or that have changed since."""

    def done(name: str, video: Path) -> bool:
        target, stamp = _files(out, name)
        return target.is_file() and stamp.is_file() and stamp.read_text() == _identity(video)

    return {name: video for name, video in videos.items() if not done(name, video)}


def extract(
    videos: Mapping[str, Path],
    out: Path,
    *,
    backbone: Backbone | str | None = None,
    fps: float | None = None,
    crop: str | Sequence[float] | None = None,
    progress: Progress = silent,
) -> Backbone:
    """Write `out/NAME.npy` for each video. What is left unsaid is as before in `out`."""
    wanted = Wanted.of(backbone, fps, crop)
    out.mkdir(parents=True, exist_ok=True)
    # The ranks of one training run all come here at once.
    with FileLock(out / ".lock"):
        before, todo = read_backbone(out), pending(videos, out)
        if before and not todo and wanted.matches(before):
            return before
        if before is None and (others := sorted(find_files(out))):
            raise DataError(f"{out} holds other features, {quoted(others)}; choose another folder")
        from foreact.video.encoder import PictureEncoder

        progress("preparing the backbone", 0, 1)
        chosen = wanted.choose(before)
        if before and not Wanted(chosen).matches(before):
            raise DataError(
                f"{out} holds features from {summary(before)}, which those from "
                f"{summary(chosen)} would not match; choose another folder"
            )
        encoder = PictureEncoder(chosen, find_graph(chosen))
        if before is None:
            with atomic(out / SIDECAR) as draft:
                draft.write_text(Extracted(backbone=chosen).model_dump_json(), "utf-8")
        _extract_all(todo, out, encoder, progress)
        return chosen


def _extract_all(
    videos: Mapping[str, Path], out: Path, encoder: "PictureEncoder", progress: Progress
) -> None:
    """A video that cannot be read does not hold up the others."""
    from foreact.video.decoder import Decoder

    problems, seconds = Problems(), {}
    for name, video in videos.items():
        with problems.gather(), Decoder(str(video)) as decoder:
            seconds[name] = decoder.duration
    done, total = 0.0, round(sum(seconds.values()))
    for name, length in seconds.items():
        with problems.gather():
            for frames in _extract_one(videos[name], *_files(out, name), encoder):
                reached = done + min(frames / encoder.backbone.fps, length)
                progress(f"{name}: seconds of video", round(reached), total)
        done += length
    problems.check()


def _extract_one(
    video: Path, target: Path, stamp: Path, encoder: "PictureEncoder"
) -> Iterator[int]:
    """Yields the count of frames done. They gather in a hidden file, for a later run to resume."""
    from foreact.video.decoder import Decoder

    identity, width = _identity(video), encoder.width
    target.parent.mkdir(parents=True, exist_ok=True)
    recipe = f"{encoder.backbone.fingerprint}-{encoder.backbone.fps:g}"
    partial = target.with_name(f".{target.stem}.{identity}-{recipe}.partial")
    with partial.open("ab") as file, Decoder(str(video)) as decoder:
        kept = frames = file.tell() // (width * 4)
        file.truncate(kept * width * 4)
        for picture in encoder.taker.pictures(decoder):
            if picture.stop > kept:
                file.write(encoder.encode(picture._replace(first=frames)).tobytes())
                file.flush()
                yield (frames := picture.stop)
    with atomic(target) as draft:
        np.save(draft, np.memmap(partial, np.float32, "r", shape=(frames, width)))
    stamp.write_text(identity)
    partial.unlink()


def _files(out: Path, name: str) -> tuple[Path, Path]:
    """A video's features, and the stamp that says which video they are of."""
    target = out / f"{name}.npy"
    return target, target.with_name(f".{target.stem}.source")


def _identity(video: Path) -> str:
    """From its size and both its ends: quick, and unlike a date it survives copying."""
    with video.open("rb") as file:
        head, size = file.read(SAMPLE_BYTES), file.seek(0, os.SEEK_END)
        file.seek(max(size - SAMPLE_BYTES, 0))
        return hashlib.sha256(head + file.read() + str(size).encode()).hexdigest()[:12]
