"""What a user can name as a video: a file, a URL or a webcam."""

import re
import sys
from pathlib import Path
from typing import NamedTuple

from foreact.core.readers.annotations import VIDEO_SUFFIXES

_URL = re.compile(r"(rtsps?|rtmps?|srt|udp|tcp|https?)://", re.IGNORECASE)
_WEBCAM = re.compile(r"\d{1,2}|/dev/video\d+|/dev/v4l/.+|video=.+")


class Address(NamedTuple):
    """A source as FFmpeg wants it."""

    url: str
    format: str | None
    options: dict[str, str]


def is_video(source: str) -> bool:
    return is_live(source) or _has_video_suffix(source)


def is_live(source: str) -> bool:
    """Whether its pictures arrive in their own time, however fast they are read."""
    if _URL.match(source):
        return not (source.lower().startswith("http") and _has_video_suffix(source))
    return bool(_WEBCAM.fullmatch(source)) and not Path(source).is_file()


def address(source: str) -> Address:
    if _URL.match(source):
        # Over UDP a lost packet smears the picture until the next key frame.
        return Address(source, None, {"rtsp_flags": "prefer_tcp"})
    if not is_live(source):
        # FFmpeg would take the start of a relative name such as 12:30.mp4 for a protocol.
        return Address(str(Path(source).absolute()), None, {})
    if sys.platform == "darwin":
        return Address(source, "avfoundation", {"framerate": "30"})
    if sys.platform == "win32":
        return Address(source, "dshow", {})
    return Address(f"/dev/video{source}" if source.isdecimal() else source, "v4l2", {})


def shown(source: str) -> str:
    """`source` for a message: a camera's URL usually holds its password."""
    return re.sub(r"(?<=://).*@|\?.*", "", source) if _URL.match(source) else source


def _has_video_suffix(source: str) -> bool:
    return shown(source).lower().endswith(VIDEO_SUFFIXES)
