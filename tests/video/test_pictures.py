import av
import numpy as np
import pytest

from foreact.core.errors import DataError
from foreact.video import is_video
from foreact.video.decoder import Decoder
from foreact.video.pictures import PictureTaker
from foreact.video.sources import shown
from tests.video.clips import grey, noise, packets, write_video

B_FRAMES = {"x264-params": "bframes=5:b-adapt=0:scenecut=0", "qp": "5"}
SHADES = [(n / 2, grey(20 * (n // 2))) for n in range(20)]
"""Ten seconds at two pictures a second, with a shade a second."""


def taken(path, fps, crop=None):
    with Decoder(str(path)) as decoder:
        return list(PictureTaker(fps=fps, size=16, crop=crop).pictures(decoder))


def levels(path, fps):
    """Each frame's brightness, in twenties."""
    pictures = taken(path, fps)
    return [round(each.pixels.mean() / 20) for each in pictures for _ in range(*each[1:])]


@pytest.mark.parametrize(("suffix", "start"), [(".mp4", 0), (".mkv", 0), (".ts", 7)])
def test_a_frame_takes_the_picture_on_screen_at_its_middle(tmp_path, suffix, start):
    times = [0, 0.1, 0.4, 0.6, 3.2, 3.45, 3.55, 4.4, 4.7, 4.8]
    pictures = [(start + seconds, grey(20 * n)) for n, seconds in enumerate(times)]
    assert levels(write_video(tmp_path / f"a{suffix}", pictures), fps=1) == [2, 3, 3, 5, 7]


def test_joined_files_play_one_after_the_other(tmp_path):
    parts = [
        write_video(tmp_path / f"{level}.ts", [(n / 10, grey(20 * level)) for n in range(20)])
        for level in (1, 2)
    ]
    (tmp_path / "both.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    assert levels(tmp_path / "both.ts", fps=1) == [1, 1, 2, 2]


@pytest.mark.parametrize("suffix", [".avi", ".asf", ".mp4", ".3gp", ".m2ts", ".flv", ".h264"])
def test_slow_video_with_b_frames_keeps_its_time(tmp_path, suffix, caplog):
    path = write_video(tmp_path / f"a{suffix}", SHADES, rate=2, options=B_FRAMES)
    assert levels(path, fps=2) == [n // 2 for n in range(20)]
    assert not caplog.text


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_pictures_that_start_after_the_sound_keep_their_time(tmp_path, suffix):
    late = [(2 + n / 10, grey(20 * (n // 10))) for n in range(30)]
    path = write_video(tmp_path / f"a{suffix}", late, sound=5)
    assert levels(path, fps=1) == [0, 0, 0, 1, 2]


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi"])
def test_a_file_that_is_cut_off_gives_what_it_holds_and_a_warning(tmp_path, suffix, caplog):
    path = tmp_path / f"a{suffix}"
    muxing = {"movflags": "faststart"} if suffix == ".mp4" else None
    write_video(path, noise(10), options={"preset": "ultrafast"}, muxing=muxing)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert 2 < len(levels(path, fps=1)) < 7
    assert "claims 10 s but holds" in caplog.text


@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
@pytest.mark.parametrize("mirrored", [False, True])
def test_video_is_turned_and_mirrored_as_a_player_would(tmp_path, degrees, mirrored):
    quarters = np.array([[0, 4], [8, 12]])
    stored = grey(0) + (20 * quarters).repeat(24, 0).repeat(32, 1).astype(np.uint8)[..., None]
    path = write_video(tmp_path / "a.mp4", [(0, stored), (1, stored)], turn=(degrees, mirrored))
    shown = np.rot90(quarters, degrees // 90)[:, :: -1 if mirrored else 1]
    assert (taken(path, 1)[0].pixels[2::11, 2::11, 0] / 20).round().tolist() == shown.tolist()
    top_right = taken(path, 1, crop=(0.5, 0, 1, 0.5))[0].pixels
    assert set((top_right / 20).round().flat) == {shown[0, 1]}


def test_a_file_with_no_times_and_no_rate_is_refused(tmp_path):
    (tmp_path / "a.mjpeg").write_bytes(b"".join(packets("mjpeg", noise(3))))
    with pytest.raises(DataError, match="expected timestamps or a frame rate"):
        levels(tmp_path / "a.mjpeg", fps=1)


def test_a_webcam_with_no_picture_waiting_is_asked_again(tmp_path, monkeypatch):
    class Impatient:
        """As AVFoundation does, it raises before every picture."""

        def __init__(self, container):
            self.container, self.rest = container, container.demux()

        def __getattr__(self, name):
            return getattr(self.container, name)

        def demux(self, stream):
            yield (packet := next(self.rest))
            if packet.size:
                raise av.error.BlockingIOError(35, "Resource temporarily unavailable")

    path, real = write_video(tmp_path / "a.mp4", SHADES, rate=2), av.open
    monkeypatch.setattr(av, "open", lambda *args, **options: Impatient(real(*args, **options)))
    assert levels(path, fps=1) == list(range(10))


def test_a_name_with_a_colon_is_still_a_file(tmp_path, monkeypatch):
    write_video(tmp_path / "cam:1.mp4", noise(2))
    monkeypatch.chdir(tmp_path)
    assert len(levels("cam:1.mp4", fps=2)) == 4


def test_what_is_not_video_is_refused(tmp_path):
    (tmp_path / "notes.mp4").write_text("not a video")
    with pytest.raises(DataError, match=r"notes\.mp4: cannot read it as video"):
        levels(tmp_path / "notes.mp4", fps=1)
    with pytest.raises(DataError, match=r"expected at least 0\.5 s"):
        levels(write_video(tmp_path / "blink.mp4", noise(0.2)), fps=1)


def test_sources_are_told_apart_and_passwords_hidden():
    cameras = ["0", "/dev/video2", "rtsp://camera/main", "http://camera/mjpeg?a=b"]
    assert all(map(is_video, [*cameras, "a.MOV", "a.m2ts", "a.3gp", "a.mxf", "a.ogv"]))
    assert not any(map(is_video, ["0.npy", "labels.txt"]))
    assert shown("rtsp://admin:p@ss@camera/main?token=1") == "rtsp://camera/main"
