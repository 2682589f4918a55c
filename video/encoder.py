"""Pictures to feature vectors, by a backbone's ONNX graph."""

import os
from pathlib import Path

import numpy as np

from foreact.core.device import Device
from foreact.core.errors import BundleError
from foreact.core.info import Backbone
from foreact.core.rows import Floats
from foreact.runtime.onnx import open_session
from foreact.video.crop import network_fingerprint
from foreact.video.pictures import Picture, PictureTaker

MAX_THREADS = 8
"""One small picture does not keep more of them busy."""


class PictureEncoder:
    def __init__(self, backbone: Backbone, graph: Path, device: Device = "auto") -> None:
        self.backbone = backbone
        self._session = open_session(graph, device, min(os.cpu_count() or 1, MAX_THREADS))
        found = self._session.get_modelmeta().custom_metadata_map.get("fingerprint")
        if found != (expected := network_fingerprint(backbone)):
            raise BundleError(f"expected {graph} to be the backbone {expected}, got {found}")
        size = self._session.get_inputs()[0].shape[0]
        self.taker = PictureTaker(fps=backbone.fps, size=size, crop=backbone.crop)
        self.width: int = self._session.get_outputs()[0].shape[1]

    def encode(self, picture: Picture) -> Floats:
        """A row [D] for each frame that the picture stands for."""
        [row] = self._session.run(None, {"pixels": picture.pixels})
        rows: Floats = np.repeat(row, picture.stop - picture.first, axis=0)
        return rows
