"""New video as the frames that a model was trained on."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from foreact.core.device import Device
from foreact.core.info import Backbone
from foreact.core.input.timestamps import Times
from foreact.core.rows import Floats
from foreact.video.graphs import Download, find_graph


class OpenVideo(NamedTuple):
    live: bool
    """Whether it is a camera. If its reader falls behind, one picture stands for many frames."""
    batches: Iterator[tuple[Floats, Times]]
    """Frames [n, D], and when each begins. The times jump where a camera was away."""


@contextmanager
def open_video(
    source: str,
    backbone: Backbone,
    *,
    bundle: Path | None = None,
    download: Download | None = None,
    device: Device = "auto",
) -> Iterator[OpenVideo]:
    """A file, a URL or a webcam. `bundle` and `download` can supply the backbone's graph."""
    from foreact.video.camera import Camera
    from foreact.video.decoder import Decoder
    from foreact.video.encoder import PictureEncoder

    encoder = PictureEncoder(
        backbone, find_graph(backbone, bundle=bundle, download=download), device
    )
    with ExitStack() as stack:
        decoder = Decoder(source)
        if decoder.live:
            pictures = stack.enter_context(Camera(decoder, encoder.taker)).pictures()
        else:
            pictures = encoder.taker.pictures(stack.enter_context(decoder))
        batches = (
            (encoder.encode(each), np.arange(each.first, each.stop) / backbone.fps)
            for each in pictures
        )
        yield OpenVideo(decoder.live, batches)
