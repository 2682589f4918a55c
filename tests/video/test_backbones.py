"""Backbones of real architectures, tiny and with random weights."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

from foreact.core.errors import BundleError, SetupError
from foreact.core.info import Backbone
from foreact.video import networks
from foreact.video.encoder import PictureEncoder
from foreact.video.extraction import extract
from foreact.video.graphs import add_to_bundle, find_graph
from foreact.video.networks import convert, describe, load
from foreact.video.pictures import Picture
from tests.video.clips import IMAGENET, SIZES, SQUARE, noise, write_backbone, write_video

PIXELS = np.random.default_rng(1).integers(0, 256, (32, 32, 3), np.uint8)
TRANSFORMER = SIZES | {"patch_size": 8, "intermediate_size": 16}
KINDS = {
    "clip_vision_model": (TRANSFORMER, SQUARE | {"image_processor_type": "CLIPImageProcessor"}),
    "vit_mae": (TRANSFORMER, {"size": 32}),
    "mobilevit": (
        {"hidden_sizes": [8] * 3, "neck_hidden_sizes": [8] * 7, "initializer_range": 0.3},
        SQUARE,
    ),
}


def write(folder, kind):
    """Its processor's file leaves the colours to the processor's defaults."""
    sizes, processor = KINDS[kind]
    torch.manual_seed(0)
    network = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **sizes))
    network.save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    return str(folder)


def pooled(folder, inputs, **config):
    network = transformers.AutoModel.from_pretrained(folder, **config)
    hidden = network(pixel_values=inputs).last_hidden_state.detach().numpy()
    if hidden.ndim == 4:
        return hidden.mean((2, 3))
    return np.hstack([hidden[:, 0], hidden[:, 1:].mean(1)])


def processed(folder):
    processor = transformers.AutoImageProcessor.from_pretrained(folder)
    return processor(images=Image.fromarray(PIXELS), return_tensors="pt")["pixel_values"]


def in_torch(backbone):
    return load(backbone)[0](torch.from_numpy(PIXELS)).detach().numpy()


def in_format_1(folder):
    """As it was stored for a processor's file that has only a size, or ImageNet's colours."""
    digest = hashlib.sha256(b"[1,32,[0.485,0.456,0.406],[0.229,0.224,0.225]]")
    digest.update(hashlib.sha256(Path(folder, "model.safetensors").read_bytes()).digest())
    return Backbone(name=folder, fps=1, fingerprint=digest.hexdigest()[:12])


def test_the_graph_gives_the_features_of_torch_and_holds_no_path(backbone):
    made = describe(backbone, 1)
    graph = find_graph(made)
    found = PictureEncoder(made, graph).encode(Picture(PIXELS, 0, 1))
    np.testing.assert_allclose(found, pooled(backbone, processed(backbone)), atol=1e-4)
    assert b"site-packages" not in graph.read_bytes()


@pytest.mark.parametrize("kind", KINDS)
def test_a_backbone_sees_what_its_own_processor_makes_and_all_of_it(tmp_path, kind):
    folder = write(tmp_path, kind)
    whole = {"mask_ratio": 0.0} if kind == "vit_mae" else {}
    expected = pooled(folder, processed(folder), **whole)
    scale = np.abs(expected).max()
    np.testing.assert_allclose(in_torch(describe(folder, 1)), expected, atol=1e-4 * scale)


def test_a_backbone_stored_in_format_1_keeps_its_features(tmp_path, backbone):
    assert describe(backbone, 1).fingerprint == in_format_1(backbone).fingerprint
    clip = write(tmp_path, "clip_vision_model")
    assert describe(clip, 1).fingerprint != in_format_1(clip).fingerprint
    scaled = (PIXELS / 255 - IMAGENET["image_mean"]) / IMAGENET["image_std"]
    expected = pooled(clip, torch.from_numpy(scaled).float().permute(2, 0, 1)[None])
    np.testing.assert_allclose(in_torch(in_format_1(clip)), expected, atol=1e-4)


def test_features_stored_in_format_1_are_continued_with_the_same(tmp_path, backbone):
    stored = in_format_1(backbone).model_dump(include={"name", "fps", "fingerprint"})
    (tmp_path / "backbone.json").write_text(json.dumps({"format": 1, "backbone": stored}))
    videos = {"a": write_video(tmp_path / "a.mp4", noise(2))}
    assert extract(videos, tmp_path) == in_format_1(backbone)
    extract(videos, tmp_path / "new", backbone=backbone)
    np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), np.load(tmp_path / "new/a.npy"))


def test_a_bundle_holds_the_graph_or_says_why_not(tmp_path, backbone, caplog, monkeypatch):
    made = describe(backbone, 1)
    add_to_bundle(made, tmp_path, tmp_path / "run")
    monkeypatch.setenv("FOREACT_CACHE", str(tmp_path / "empty"))
    gone = made.model_copy(update={"name": str(tmp_path / "gone")})
    assert PictureEncoder(gone, find_graph(gone, bundle=tmp_path)).width == 32
    add_to_bundle(gone, tmp_path / "other", tmp_path / "run")
    assert "holds no backbone" in caplog.text


def test_a_backbone_that_is_not_deterministic_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(networks, "_unmask", lambda config: False)
    with pytest.raises(SetupError, match="is not deterministic"):
        convert(describe(write(tmp_path, "vit_mae"), 1), tmp_path / "graph")


def test_a_backbone_is_known_by_its_weights_wherever_it_lies(tmp_path, backbone):
    made = describe(backbone, 2)
    moved = shutil.copytree(backbone, tmp_path / "moved")
    np.testing.assert_array_equal(
        in_torch(made.model_copy(update={"name": str(moved)})), in_torch(made)
    )
    other = write_backbone(tmp_path / "other", seed=1)
    with pytest.raises(SetupError, match="not the one that made the earlier features"):
        load(made.model_copy(update={"name": other}))
    (moved / "preprocessor_config.json").unlink()
    with pytest.raises(SetupError, match="cannot use the image processor"):
        describe(str(moved), 2)
    with pytest.raises(SetupError, match="cannot load the backbone"):
        describe(str(tmp_path), 2)
    with pytest.raises(SetupError, match="to be a folder or a model"):
        describe(str(tmp_path / "missing"), 2)


def test_a_hub_backbone_stays_at_its_revision(tmp_path, backbone, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    repository, first, second = tmp_path / "models--lab--net", "a" * 40, "b" * 40
    shutil.copytree(backbone, repository / "snapshots" / first)
    write_backbone(repository / "snapshots" / second, seed=1)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(first)
    made = describe("lab/net", 1)
    (repository / "refs/main").write_text(second)
    assert (made.revision, describe("lab/net", 1).revision) == (first, second)
    np.testing.assert_array_equal(in_torch(made), in_torch(describe(backbone, 1)))


def test_a_wrong_download_does_not_enter_the_cache(backbone, graphs):
    graph = find_graph(describe(backbone, 1))
    before = set(graphs.iterdir())
    other = Backbone(name="lab/net", fps=1, fingerprint="../other")
    with pytest.raises(BundleError, match="to be the backbone"):
        find_graph(other, download=lambda target: shutil.copyfile(graph, target))
    assert set(graphs.iterdir()) == before
