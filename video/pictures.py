"""Which picture stands for which frame, and what a backbone sees of it.

Frame i takes the picture that is on screen at its middle, (i + 0.5) / fps seconds after the start.
That goes by time alone, so it holds at a variable frame rate, and needs no later picture.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import av
import numpy as np
from av.sidedata.sidedata import SideDataContainer
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from foreact.core.errors import DataError
from foreact.core.readers.annotations import frame_at
from foreact.video.crop import Crop
from foreact.video.decoder import Decoder
from foreact.video.sources import shown


class Picture(NamedTuple):
    pixels: NDArray[np.uint8]
    """[size, size, 3], upright."""
    first: int
    stop: int
    """It stands for the frames from `first` up to here."""


@dataclass(frozen=True, slots=True, kw_only=True)
class PictureTaker:
    fps: float
    size: int
    crop: Crop | None = None

    def pictures(self, decoder: Decoder) -> Iterator[Picture]:
        scaler, done = VideoReformatter(), 0
        for frame, until in decoder.on_screen():
            if (stop := frame_at(until, self.fps)) > done:
                yield Picture(self._pixels(frame, scaler), done, stop)
                done = stop
        if not done:
            raise DataError(
                f"{shown(decoder.source)}: expected at least {0.5 / self.fps:g} s of video, "
                "got less"
            )

    def _pixels(self, frame: av.VideoFrame, scaler: VideoReformatter) -> NDArray[np.uint8]:
        """Squeezed into the square: cutting one out would lose what happens at the sides."""
        if self.crop:
            whole = _upright(frame.to_ndarray(format="rgb24"), frame)
            left, top, right, bottom = np.multiply(self.crop, 2 * whole.shape[1::-1])
            part = whole[int(top) : math.ceil(bottom), int(left) : math.ceil(right)]
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(part), format="rgb24")
        size = self.size
        small = scaler.reformat(frame, size, size, "rgb24", interpolation="AREA", threads=1)
        return _upright(small.to_ndarray(), frame)


def _upright(pixels: NDArray[np.generic], frame: av.VideoFrame) -> NDArray[np.uint8]:
    """Turned and mirrored as the frame's display matrix says."""
    # `frame.side_data` would keep the frame alive until the garbage collector runs.
    side_data = SideDataContainer(frame)  # type: ignore[call-arg]
    if matrix := side_data.get("DISPLAYMATRIX"):
        across, down_from_x, _, across_from_y, down = np.frombuffer(bytes(matrix), np.int32)[:5]
        if abs(down_from_x) > abs(across):
            pixels, across, down = pixels.swapaxes(0, 1), across_from_y, down_from_x
        pixels = pixels[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]
    return np.array(pixels, np.uint8, order="C")
