"""A pretrained image network from `transformers`: described, and converted to ONNX.

This alone in the package needs torch.
"""

import hashlib
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import torch
import transformers
from huggingface_hub import snapshot_download
from PIL import Image

from foreact.core.errors import SetupError, quoted
from foreact.core.info import Backbone, Preprocessing
from foreact.runtime.onnx import open_session
from foreact.video import version1
from foreact.video.crop import network_fingerprint

RECIPE = 1
"""Part of every fingerprint. Models in service depend on how pictures are taken and pooled."""
TOLERANCE = 1e-3


class PictureNetwork(torch.nn.Module):
    """A picture's bytes [size, size, 3] to its features [1, D]."""

    def __init__(self, network: torch.nn.Module, preprocessing: Preprocessing) -> None:
        super().__init__()
        self.network = network
        self.colours = torch.tensor(preprocessing.colours)
        self.colour_mean = torch.tensor(preprocessing.mean).view(-1, 1, 1) * 255
        self.colour_deviation = torch.tensor(preprocessing.deviation).view(-1, 1, 1) * 255

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        planes = pixels.float().permute(2, 0, 1).index_select(0, self.colours)
        inputs = ((planes - self.colour_mean) / self.colour_deviation)[None]
        hidden: torch.Tensor = self.network(pixel_values=inputs).last_hidden_state
        if hidden.ndim == 4:
            return hidden.mean((2, 3))
        # The class token beside the mean of the patches, as in DINOv2's linear probe.
        return torch.cat([hidden[:, 0], hidden[:, 1:].mean(1)], dim=1)


def describe(name: str, fps: float) -> Backbone:
    """All that is needed to make the same features again."""
    folder, local = _fetch(name, None), Path(name).is_dir()
    with _explaining(name, "load"):
        config = _config(folder)
    with _explaining(name, "use the image processor of"):
        preprocessing = _measure_processor(folder)
    return Backbone(
        name=str(folder.resolve()) if local else name,
        fps=fps,
        fingerprint=_fingerprint(folder, preprocessing, unmasked=_unmask(config)),
        revision=None if local else folder.name,
        preprocessing=preprocessing,
    )


def convert(backbone: Backbone, target: Path) -> None:
    """Write the very network that `backbone` describes, once it gives torch's features."""
    from onnx_ir.passes.common import ClearMetadataAndDocStringPass

    network, size = load(backbone)
    pixels = np.random.default_rng(0).integers(0, 256, (size, size, 3), np.uint8)
    example = torch.from_numpy(pixels)
    with _explaining(backbone.name, "run"), torch.no_grad():
        expected, again = network(example).numpy(), network(example).numpy()
    repeats = np.allclose(again, expected, rtol=1e-4, atol=1e-4)
    if not repeats and backbone.preprocessing:  # A model from format 1 has learned that noise.
        raise SetupError(
            f"the backbone {backbone.name} is not deterministic: the same picture gave other "
            "features the second time. Choose another"
        )
    for chatty in ("torch.onnx", "onnx_ir", "onnxscript"):
        logging.getLogger(chatty).setLevel(logging.ERROR)
    with _explaining(backbone.name, "export"), warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(network, (torch.zeros_like(example),), verbose=False)
    assert program is not None
    ClearMetadataAndDocStringPass()(program.model)  # They hold this machine's paths.
    program.model.metadata_props["fingerprint"] = network_fingerprint(backbone)
    program.save(target)
    with _explaining(backbone.name, "export"):
        [found] = open_session(target, "cpu", 1).run(None, {"pixels": pixels})
    if repeats and not np.allclose(found, expected, rtol=TOLERANCE, atol=TOLERANCE):
        raise SetupError(
            f"cannot export the backbone {backbone.name}: its features in ONNX differ from "
            f"torch's by {np.abs(found - expected).max():.2g}"
        )


def load(backbone: Backbone) -> tuple[PictureNetwork, int]:
    """The network in torch, and the side of the pictures that it takes."""
    name, folder = backbone.name, _fetch(backbone.name, backbone.revision)
    with _explaining(name, "load"):
        config = _config(folder)
        unmasked = backbone.preprocessing is not None and _unmask(config)
        preprocessing = backbone.preprocessing or version1.preprocessing(folder, config)
        network, report = transformers.AutoModel.from_pretrained(
            folder,
            config=config,
            dtype=torch.float32,
            attn_implementation="eager",  # The fused kind does not export for Swin.
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
        )
    found = _fingerprint(folder, preprocessing, unmasked=unmasked)
    if found != network_fingerprint(backbone):
        raise SetupError(
            f"the backbone {name} is not the one that made the earlier features: "
            f"expected the fingerprint {network_fingerprint(backbone)}, got {found}"
        )
    # Missing weights are made up at random, and so would the features be.
    if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        raise SetupError(f"the backbone {name} lacks the weights {quoted(missing)}")
    network = getattr(network, "vision_model", network)
    if network.main_input_name != "pixel_values":
        raise SetupError(
            f"expected the backbone {name} to take images, got {type(network).__name__}"
        )
    return PictureNetwork(network, preprocessing).eval(), preprocessing.size


def _fetch(name: str, revision: str | None) -> Path:
    """The hub is asked only for what is not here yet, and never for code or pickles."""
    if Path(name).is_dir():
        return Path(name)
    files = ["config.json", "*processor_config.json", "*.safetensors", "*.index.json"]
    with suppress(OSError, ValueError):
        cached = Path(
            snapshot_download(name, revision=revision, allow_patterns=files, local_files_only=True)
        )
        if any(cached.glob("*.safetensors")) and any(cached.glob("*processor_config.json")):
            return cached
    try:
        return Path(snapshot_download(name, revision=revision, allow_patterns=files))
    except (OSError, ValueError) as error:
        raise SetupError(
            f"expected the backbone {name} to be a folder or a model on the Hugging Face hub: "
            f"{_first_line(error)}"
        ) from None


def _config(folder: Path) -> Any:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)


def _unmask(config: Any) -> bool:
    """A masked autoencoder hides most patches at random, even when it is not training."""
    if masked := bool(getattr(config, "mask_ratio", 0)):
        config.mask_ratio = 0.0
    return masked


def _measure_processor(folder: Path) -> Preprocessing:
    """From what it makes of plain colours: each processor has its own settings and defaults."""
    processor = transformers.AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
    colours = [(0, 0, 0), (255, 0, 0), (0, 255, 0), (0, 0, 255), (51, 102, 204)]
    images = [Image.new("RGB", (224, 224), colour) for colour in colours]
    inputs = processor(images=images, return_tensors="pt").pixel_values.numpy()
    black, *pure, mixed = inputs[:, :, inputs.shape[2] // 2, inputs.shape[3] // 2].astype(float)
    gains = np.array(pure) - black
    order, deviation = gains.argmax(0), 1 / gains.max(0)
    if not np.allclose((mixed - black) * deviation, np.take(colours[-1], order) / 255, atol=1e-3):
        raise ValueError("it does more to a picture than scale it and its colours")
    return Preprocessing(
        size=min(inputs.shape[2:]),
        mean=(-black * deviation + 0.0).round(6).tolist(),
        deviation=deviation.round(6).tolist(),
        colours=order.tolist(),
    )


def _fingerprint(folder: Path, preprocessing: Preprocessing, *, unmasked: bool) -> str:
    """What is as usual is left out, so that equal features of any format have equal hashes."""
    recipe = [RECIPE, preprocessing.size, preprocessing.mean, preprocessing.deviation]
    if preprocessing.colours != (0, 1, 2):
        recipe.append(preprocessing.colours)
    if unmasked:
        recipe.append("unmasked")
    digest = hashlib.sha256(orjson.dumps(recipe))
    for path in sorted(folder.glob("*.safetensors")):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:12]


@contextmanager
def _explaining(name: str, verb: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError:
        raise
    except Exception as error:  # Each architecture and file format fails in its own way.
        reason = _first_line(error.__cause__ or error)
        raise SetupError(f"cannot {verb} the backbone {name}: {reason}") from None


def _first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]
