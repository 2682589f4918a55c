"""New video as the frames that a model was trained on."""

from collections.abc import Generator
from contextlib import closing
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from foreact.core.info import Backbone
from foreact.core.rows import Floats
from foreact.video.sources import is_live


class Batch(NamedTuple):
    frames: Floats
    """[n, D], at the backbone's rate."""
    times: NDArray[np.float64]
    """When each frame begins, in seconds from the source's first picture."""


def watch(source: str, backbone: Backbone) -> Generator[Batch, None, None]:
    """Every frame of a file, or the frames that a live source has made due since the last batch.

    If the caller falls behind a live source, the newest picture stands for the frames it missed.
    `times` jump only where a camera was away. Closing the generator releases the source.
    """
    from foreact.video.camera import Camera
    from foreact.video.encoder import Encoder
    from foreact.video.pictures import read_pictures

    encoder, fps = Encoder.of(backbone), backbone.fps
    if is_live(source):
        with closing(Camera(source, fps=fps, size=encoder.size).pictures()) as pictures:
            for picture in pictures:
                yield Batch(encoder.encode([picture]), np.arange(picture.first, picture.stop) / fps)
    else:
        done = 0
        with closing(read_pictures(source, fps=fps, size=encoder.size)) as pictures:
            for frames in encoder.encode_all(pictures):
                yield Batch(frames, np.arange(done, done + len(frames)) / fps)
                done += len(frames)
