"""Video to features. Importing this is cheap: PyAV and onnxruntime load when a video is opened."""

from collections.abc import Iterator

from foreact.core.info import Backbone
from foreact.video.opening import OpenVideo, TimedFrames, open_video
from foreact.video.sources import address, is_video

__all__ = ["OpenVideo", "TimedFrames", "is_video", "open_video"]


def is_live(source: str) -> bool:
    return address(source).kind != "file"


def watch(source: str, backbone: Backbone) -> Iterator[TimedFrames]:
    with open_video(source, backbone) as opened:
        yield from opened.batches
