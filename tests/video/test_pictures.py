import numpy as np
import pytest

from foreact.core.errors import DataError
from foreact.video import is_live, is_video
from foreact.video.pictures import read_pictures
from foreact.video.sources import shown
from tests.video.clips import grey, noise, write_video


def levels(path, fps):
    """Each frame's brightness, in twenties."""
    pictures = read_pictures(str(path), fps=fps, size=16)
    return [
        round(pixels.mean() / 20) for pixels, first, stop in pictures for _ in range(first, stop)
    ]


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


@pytest.mark.parametrize(("rotation", "corner"), [(0, 0), (-90, 1), (90, 2), (180, 3)])
def test_phone_video_is_turned_upright(tmp_path, rotation, corner):
    top_left = grey(0)
    top_left[:24, :32] = 255
    path = write_video(tmp_path / "a.mp4", [(0, top_left), (1, top_left)], rotation=rotation)
    pixels = next(read_pictures(str(path), fps=1, size=16)).pixels
    assert np.argmax(pixels[2::11, 2::11, 0]) == corner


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
    live = ["0", "/dev/video2", "rtsp://camera/main", "http://camera/mjpeg?a=b.mp4"]
    assert all(is_live(each) and is_video(each) for each in live)
    assert all(is_video(each) and not is_live(each) for each in ["a.MOV", "https://host/a.mp4?s=1"])
    assert not any(map(is_video, ["0.npy", "labels.txt"]))
    assert shown("rtsp://admin:p@ss@camera/main?token=1") == "rtsp://camera/main"
