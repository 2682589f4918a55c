"""`backbone.json`: what made the features in a folder, and so at what rate."""

from pathlib import Path

from pydantic import BaseModel

from foreact.core.info import Backbone
from foreact.core.manifest import read_versioned

FORMAT = 2
SIDECAR = "backbone.json"


class Extracted(BaseModel):
    format: int = FORMAT
    backbone: Backbone


def read_backbone(folder: Path | None) -> Backbone | None:
    if folder is None or not (folder / SIDECAR).is_file():
        return None
    return read_versioned(Extracted, folder / SIDECAR, FORMAT).backbone
