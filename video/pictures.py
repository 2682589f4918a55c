"""Decoding, and the rule for which picture stands for which frame.

Frame i takes the picture that is on screen at its middle, (i + 0.5) / fps seconds after the first
picture. That goes by timestamps alone, so it holds at a variable frame rate, and no frame depends
on anything later than itself.
"""

from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from foreact.core.errors import DataError
from foreact.core.readers.annotations import frame_at
from foreact.video.sources import address, is_live, shown

TIMEOUT_SECONDS = 10.0
MAX_STILL_SECONDS = 3600.0


class Picture(NamedTuple):
    pixels: NDArray[np.uint8]
    """[size, size, 3]: the whole view, upright. Cropping would lose what happens at the sides."""
    first: int
    stop: int
    """It stands for the frames from `first` up to here."""


def read_pictures(source: str, *, fps: float, size: int) -> Generator[Picture, None, None]:
    scaler, done = VideoReformatter(), 0
    with _opened(source) as container:
        for frame, until in _on_screen(container, live=is_live(source)):
            if (stop := frame_at(until, fps)) > done:
                small = scaler.reformat(frame, size, size, "rgb24", interpolation="AREA", threads=1)
                upright = np.rot90(small.to_ndarray(), round(frame.rotation / 90))
                yield Picture(upright.astype(np.uint8), done, stop)
                done = stop
    if not done:
        raise DataError(f"{shown(source)}: expected at least {0.5 / fps:g} s of video, got less")


def duration(source: str) -> float:
    """In seconds, as the file claims; 0 if it does not say."""
    with _opened(source) as container:
        return (container.duration or 0) / av.time_base


@contextmanager
def _opened(source: str) -> Iterator[InputContainer]:
    url, kind, options = address(source)
    try:
        with av.open(
            url, "r", kind, options, timeout=TIMEOUT_SECONDS, metadata_errors="replace"
        ) as container:
            if not container.streams.video:
                raise DataError(f"{shown(source)}: expected video, found no picture in it")
            yield container
    except av.FFmpegError as error:
        raise DataError(f"{shown(source)}: cannot read it as video: {error.strerror}") from None


def _on_screen(container: InputContainer, *, live: bool) -> Iterator[tuple[av.VideoFrame, float]]:
    """Each picture, and when the next takes its place, in seconds since the first."""
    stream = container.streams.video[0]
    # Decoding several pictures at once holds each back by as many.
    stream.thread_type = "SLICE" if live else "AUTO"
    usual = float(1 / (stream.average_rate or stream.guessed_rate or 25))
    before, clock = None, 0.0
    for frame in _decoded(container, stream):
        if before is not None:
            timed = frame.pts is not None and before.pts is not None
            gap = frame.time - before.time if timed else usual
            # Joined files and restarted cameras set their clocks anew.
            clock += gap if -1 < gap < MAX_STILL_SECONDS else usual
            yield before, clock
        before = frame
    if before is not None:
        last = before.duration * before.time_base if before.duration and before.time_base else usual
        yield before, clock + float(last)


def _decoded(container: InputContainer, stream: av.VideoStream) -> Iterator[av.VideoFrame]:
    for packet in container.demux(stream):
        # As in a player, a damaged packet leaves the picture before it on screen.
        with suppress(av.InvalidDataError):
            yield from stream.decode(packet)
