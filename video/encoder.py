"""Pictures to feature vectors, by a pretrained image network."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any, Self

import numpy as np
import orjson
import torch
import transformers
from huggingface_hub import snapshot_download

from foreact.core.errors import SetupError, quoted
from foreact.core.info import Backbone
from foreact.core.rows import Floats
from foreact.video.pictures import Picture

BATCH = 8
RECIPE = 1
"""Part of every fingerprint. Models in service depend on how pictures are taken and pooled."""


class Encoder:
    def __init__(self, name: str, fps: float) -> None:
        folder = _fetch(name)
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        self._network = _load(name, folder).to(self._device)
        if self._device == "cpu" and torch.backends.mkldnn.is_available():
            _multiply_with_onednn(self._network)
        self.size, mean, deviation = _preprocessing(folder, self._network.config)
        self._mean, self._deviation = (
            torch.tensor(each, device=self._device).view(-1, 1, 1) * 255
            for each in (mean, deviation)
        )
        digest = hashlib.sha256(orjson.dumps([RECIPE, self.size, mean, deviation]))
        for path in sorted(folder.glob("*.safetensors")):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        self.backbone = Backbone(
            name=str(folder.resolve()) if Path(name).is_dir() else name,
            fps=fps,
            fingerprint=digest.hexdigest()[:12],
        )

    @classmethod
    def of(cls, backbone: Backbone) -> Self:
        """The very network that `backbone` describes."""
        encoder = cls(backbone.name, backbone.fps)
        if encoder.backbone.fingerprint != backbone.fingerprint:
            raise SetupError(
                f"the backbone {backbone.name} is not the one that made the earlier features: "
                f"expected the fingerprint {backbone.fingerprint}, "
                f"got {encoder.backbone.fingerprint}"
            )
        return encoder

    @cached_property
    def width(self) -> int:
        black = np.zeros((self.size, self.size, 3), np.uint8)
        return int(self.encode([Picture(black, 0, 1)]).size)

    def encode(self, pictures: Sequence[Picture]) -> Floats:
        """A row [D] for each frame that the pictures stand for."""
        pixels = torch.from_numpy(np.stack([picture.pixels for picture in pictures]))
        inputs = (pixels.to(self._device).permute(0, 3, 1, 2) - self._mean) / self._deviation
        # TF32 would make a GPU's features differ from a CPU's.
        with torch.inference_mode(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            hidden = self._network(pixel_values=inputs).last_hidden_state
        if hidden.ndim == 4:
            rows = hidden.mean((2, 3))
        else:
            # The class token beside the mean of the patches, as in DINOv2's linear probe.
            rows = torch.cat([hidden[:, 0], hidden[:, 1:].mean(1)], dim=1)
        frames = [picture.stop - picture.first for picture in pictures]
        features: Floats = np.repeat(rows.cpu().numpy(), frames, axis=0)
        return features

    def encode_all(self, pictures: Iterable[Picture]) -> Iterator[Floats]:
        remaining = iter(pictures)
        while batch := list(islice(remaining, BATCH)):
            yield self.encode(batch)


def _fetch(name: str) -> Path:
    """The hub is asked only for what is not here yet, and never for code or pickles."""
    if Path(name).is_dir():
        return Path(name)
    files = ["config.json", "preprocessor_config.json", "*.safetensors", "*.index.json"]
    with suppress(OSError, ValueError):
        cached = Path(snapshot_download(name, allow_patterns=files, local_files_only=True))
        if any(cached.glob("*.safetensors")) and (cached / "preprocessor_config.json").is_file():
            return cached
    try:
        return Path(snapshot_download(name, allow_patterns=files))
    except (OSError, ValueError) as error:
        raise SetupError(
            f"expected the backbone {name} to be a folder or a model on the Hugging Face hub: "
            f"{_first_line(error)}"
        ) from None


def _load(name: str, folder: Path) -> Any:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        network, report = transformers.AutoModel.from_pretrained(
            folder,
            dtype=torch.float32,
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
        )
    except Exception as error:  # Each architecture and file format fails in its own way.
        raise SetupError(f"cannot load the backbone {name}: {_first_line(error)}") from None
    # Missing weights are made up at random, and so would the features be.
    if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        raise SetupError(f"the backbone {name} lacks the weights {quoted(missing)}")
    network = getattr(network, "vision_model", network)
    if network.main_input_name != "pixel_values":
        raise SetupError(
            f"expected the backbone {name} to take images, got {type(network).__name__}"
        )
    return network.eval()


def _multiply_with_onednn(network: torch.nn.Module) -> None:
    """Linear layers are most of the work, and on AMD processors torch's default is half as fast."""

    def linear(weight: torch.Tensor, bias: torch.Tensor | None, rows: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.linear(rows.to_mkldnn(), weight, bias).to_dense()

    for layer in network.modules():
        if type(layer) is torch.nn.Linear:
            bias = None if layer.bias is None else layer.bias.detach().to_mkldnn()
            layer.forward = partial(linear, layer.weight.detach().to_mkldnn(), bias)  # type: ignore[method-assign]


def _preprocessing(folder: Path, config: Any) -> tuple[int, list[float], list[float]]:
    """The side of the network's input, and each colour's mean and deviation; else ImageNet's."""
    path = folder / "preprocessor_config.json"
    try:
        settings = orjson.loads(path.read_bytes()) if path.is_file() else {}
    except orjson.JSONDecodeError as error:
        raise SetupError(f"cannot read {path}: {error}") from None
    size = settings.get("crop_size") or settings.get("size") or getattr(config, "image_size", 224)
    return (
        min(filter(None, size.values())) if isinstance(size, dict) else size,
        settings.get("image_mean", [0.485, 0.456, 0.406]),
        settings.get("image_std", [0.229, 0.224, 0.225]),
    )


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
