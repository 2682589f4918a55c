"""`foreact predict` and `foreact stream`, from video."""

import json
import shutil

import numpy as np
import pytest
from typer.testing import CliRunner

from foreact.cli.main import app
from foreact.core.errors import DataError
from foreact.core.manifest import Manifest
from foreact.runtime import load
from foreact.video import camera
from foreact.video.networks import describe
from tests.compare import assert_same
from tests.servers import serving
from tests.video.clips import (
    features_of,
    network_camera,
    noise,
    transport_stream,
    write_backbone,
    write_video,
)


def run(*arguments):
    result = CliRunner().invoke(app, [*map(str, arguments), "--horizon", "9", "--json"])
    return [json.loads(line) for line in result.stdout.splitlines()], result.exception


@pytest.fixture(scope="module")
def folder(tmp_path_factory, bundle):
    """A clip, and a bundle whose backbone has moved since it was trained."""
    folder = tmp_path_factory.mktemp("commands")
    backbone = describe(write_backbone(folder / "backbone", hidden_size=4), 2)
    path = shutil.copytree(bundle("anticipatr", input="features"), folder / "bundle")
    moved = backbone.model_copy(update={"name": str(folder / "elsewhere")})
    Manifest.seal(path, **dict(Manifest.read(path)) | {"backbone": moved})
    clip = write_video(folder / "clip.mp4", noise(6))
    np.save(folder / "clip.npy", features_of(clip, backbone)[0])
    return folder


def after(folder, seconds):
    frames = np.load(folder / "clip.npy")[: round(2 * seconds)]
    return load(folder / "bundle").anticipate(frames, fps=2, horizon=9)


def test_a_video_is_answered_like_its_features(folder):
    source = folder / "clip.mp4", "--backbone", folder / "backbone"
    assert_same(run("predict", folder / "bundle", *source), ([after(folder, 6)], None))
    until = run("predict", folder / "bundle", folder / "clip.mp4", "--until", 2.5)
    assert_same(until, ([after(folder, 2.5)], None))
    with serving(folder / "bundle") as server:
        streamed = run("stream", *source, "--url", server.url, "--speed", 0)
    assert_same(streamed, ([after(folder, seconds) for seconds in range(1, 7)], None))


def test_a_camera_is_followed_until_it_is_gone(folder, monkeypatch):
    monkeypatch.setattr(camera, "RETRY_SECONDS", 0.05)
    monkeypatch.setattr(camera, "PATIENCE_SECONDS", 0.5)
    with network_camera([transport_stream(noise(6))]) as (url, _):
        lines, error = run("predict", folder / "bundle", url, "--backbone", folder / "backbone")
    assert lines[-1]["observed"] == 6
    assert isinstance(error, DataError)
