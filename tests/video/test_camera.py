import threading
from contextlib import closing

import numpy as np
import pytest

from foreact.core.errors import DataError
from foreact.video import camera, watch
from foreact.video.camera import Camera
from foreact.video.encoder import Encoder
from tests.video.clips import network_camera, noise, write_video


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(camera, "RETRY_SECONDS", 0.05)


def test_a_slow_reader_gets_the_newest_picture_and_no_backlog(tmp_path, backbone):
    made, feed = Encoder(backbone, 2).backbone, noise(60)
    recorded = list(watch(str(write_video(tmp_path / "a.ts", feed)), made))
    with network_camera(feed) as (url, taken), closing(watch(url, made)) as live:
        batches = [next(live)]
        taken.wait()
        if len(batches[0].times) < 120:
            batches.append(next(live))
    np.testing.assert_allclose(np.concatenate([each.times for each in batches]), np.arange(120) / 2)
    np.testing.assert_allclose(batches[-1].frames[-1], recorded[-1].frames[-1], atol=1e-5)
    assert "camera" not in [thread.name for thread in threading.enumerate()]


def test_a_camera_that_comes_back_goes_on_after_the_time_it_was_away():
    with (
        network_camera(noise(1), noise(1)) as (url, _),
        closing(Camera(url, fps=100, size=8).pictures()) as pictures,
    ):
        # Each feed is 100 frames, and the pause between them at least 5 more.
        resumed = next(each for each in pictures if each.stop > 100)
    assert resumed.first >= 105


def test_a_camera_that_stays_away_is_an_error(monkeypatch):
    monkeypatch.setattr(camera, "PATIENCE_SECONDS", 0.1)
    with network_camera(noise(1)) as (url, _), pytest.raises(DataError, match="no picture for"):
        list(Camera(url, fps=2, size=8).pictures())


def test_a_camera_that_cannot_be_opened_is_named_without_its_password():
    with network_camera() as (url, _), pytest.raises(DataError, match="cannot read") as caught:
        next(Camera(url.replace("tcp://", "rtsp://admin:secret@"), fps=2, size=8).pictures())
    assert "secret" not in str(caught.value)
