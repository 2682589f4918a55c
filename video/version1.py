"""The preprocessing of backbones that were stored in format 1, which does not record it."""

from pathlib import Path
from typing import Any

import orjson

from foreact.core.info import Preprocessing


def preprocessing(folder: Path, config: Any) -> Preprocessing:
    """What the settings file spells out, and else ImageNet's, whatever the network expects."""
    path = folder / "preprocessor_config.json"
    settings = orjson.loads(path.read_bytes()) if path.is_file() else {}
    size = settings.get("crop_size") or settings.get("size") or getattr(config, "image_size", 224)
    # Not validated, which would turn a 1 into 1.0 and so change the fingerprint.
    return Preprocessing.model_construct(
        size=min(filter(None, size.values())) if isinstance(size, dict) else size,
        mean=settings.get("image_mean", [0.485, 0.456, 0.406]),
        deviation=settings.get("image_std", [0.229, 0.224, 0.225]),
    )
