import itertools
import threading
from types import SimpleNamespace

import numpy as np
import pytest

from foreact.core.errors import DataError
from foreact.video import camera, decoder, open_video
from foreact.video.camera import Camera
from foreact.video.decoder import Decoder
from foreact.video.networks import describe
from foreact.video.pictures import PictureTaker
from tests.video.clips import features_of, network_camera, noise, packets, transport_stream


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(camera, "RETRY_SECONDS", 0.05)


def test_a_slow_reader_gets_the_newest_picture_and_no_backlog(tmp_path, backbone):
    made, feed = describe(backbone, 2), transport_stream(noise(60))
    (tmp_path / "a.ts").write_bytes(feed)
    recorded, _ = features_of(tmp_path / "a.ts", made)
    with network_camera([feed]) as (url, taken), open_video(url, made) as opened:
        taken.wait()
        frames, times = next(opened.batches)
    np.testing.assert_allclose(times, np.arange(120) / 2)
    np.testing.assert_array_equal(frames, recorded[[-1] * 120])
    assert "camera" not in [thread.name for thread in threading.enumerate()]


def test_the_pictures_of_a_playlist_s_segment_all_wait_for_the_reader(tmp_path):
    (tmp_path / "a.ts").write_bytes(transport_stream(noise(12)))
    playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:12\n#EXTINF:12,\na.ts\n#EXT-X-ENDLIST\n"
    (tmp_path / "a.m3u8").write_text(playlist)
    taker, read, checked = PictureTaker(fps=1, size=8), threading.Event(), threading.Event()

    def one_segment(source):
        yield from taker.pictures(source)
        read.set()
        checked.wait(60)

    watched = SimpleNamespace(fps=1, pictures=one_segment)
    with Camera(Decoder(str(tmp_path / "a.m3u8")), watched) as live:
        assert read.wait(60)
        spans = [each[1:] for each in itertools.islice(live.pictures(), 10)]
        checked.set()
    assert spans == [(0, 3), *((n, n + 1) for n in range(3, 12))]


@pytest.mark.parametrize("kind", ["multipart", "mjpeg", "libx264"])
def test_a_camera_without_timestamps_is_timed_by_arrival(kind, monkeypatch):
    feed, headers = packets(kind.replace("multipart", "mjpeg"), noise(3)), None
    if kind == "multipart":
        headers = "Content-Type: multipart/x-mixed-replace; boundary=x"
        part = b"--x\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%s\r\n"
        feed = [part % (len(jpeg), jpeg) for jpeg in feed]
    # A clock on which a picture arrives every 0.2 s.
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(decoder, "time", SimpleNamespace(monotonic=lambda: clock.now))
    ends = []
    with network_camera(feed, http=headers) as (url, _), Decoder(url) as opened:
        for _, until in itertools.islice(opened.on_screen(), 25):
            ends.append(until)
            clock.now += 0.2
    np.testing.assert_allclose(ends, np.arange(25) / 5)


@pytest.mark.parametrize("name", ["camera.ts", "camera.mp4", "camera"])
def test_an_http_address_is_a_file_only_if_it_has_an_end(name):
    feed = transport_stream(noise(2))
    for headers, live in (("Server: camera", True), (f"Content-Length: {len(feed)}", False)):
        with network_camera([feed], http=headers) as (url, _), Decoder(f"{url}/{name}") as opened:
            assert opened.live is live
            assert next(opened.on_screen())[1] == pytest.approx(0.1)


def test_a_camera_that_comes_back_goes_on_after_the_time_it_was_away():
    feed = [transport_stream(noise(1))]
    with (
        network_camera(feed, feed) as (url, _),
        Camera(Decoder(url), PictureTaker(fps=100, size=8)) as live,
    ):
        # Each feed is 100 frames, and the pause between them at least 5 more.
        resumed = next(each for each in live.pictures() if each.stop > 100)
    assert resumed.first >= 105


def test_a_camera_that_stays_away_is_an_error(monkeypatch):
    monkeypatch.setattr(camera, "PATIENCE_SECONDS", 0.1)
    with (
        network_camera([transport_stream(noise(1))]) as (url, _),
        Camera(Decoder(url), PictureTaker(fps=2, size=8)) as live,
        pytest.raises(DataError, match="no picture for"),
    ):
        list(live.pictures())


@pytest.mark.parametrize(("scheme", "why"), [("rtsp", "cannot read"), ("srt", "relay the camera")])
def test_a_camera_that_cannot_be_opened_is_named_without_its_password(scheme, why):
    with network_camera() as (url, _), pytest.raises(DataError, match=why) as caught:
        Decoder(url.replace("tcp://", f"{scheme}://admin:secret@"))
    assert "secret" not in str(caught.value)
