"""What a user can name as a video: a file, a URL or a webcam."""

import re
import sys
from pathlib import Path
from typing import Literal, NamedTuple

from foreact.core.readers.annotations import VIDEO_SUFFIXES

_URL = re.compile(r"(rtsps?|rtmps?|srt|udp|tcp|https?)://", re.IGNORECASE)
_WEBCAM = re.compile(r"\d{1,2}|/dev/video\d+|/dev/v4l/.+|video=.+")


class Address(NamedTuple):
    """A source as FFmpeg wants it."""

    kind: Literal["file", "camera", "http"]
    """Only its answer tells whether an HTTP address is a file or a camera."""
    url: str
    format: str | None
    options: dict[str, str]


def is_video(source: str) -> bool:
    return address(source).kind != "file" or source.lower().endswith(VIDEO_SUFFIXES)


def address(source: str) -> Address:
    if url := _URL.match(source):
        scheme = url[1].lower()
        if scheme.startswith(("rtsp", "rtmp")):
            # Over UDP a lost packet smears the picture until the next key frame.
            return Address("camera", source, None, {"rtsp_flags": "prefer_tcp"})
        # FFmpeg would first study 5 s of the stream: 125 pictures, if they have no timestamps.
        options = {"analyzeduration": "50000", "fpsprobesize": "0"}
        if scheme != "udp":  # A connection begins with a whole picture, which shows the format.
            options["formatprobesize"] = "32768"
        return Address("http" if scheme.startswith("http") else "camera", source, None, options)
    if not _WEBCAM.fullmatch(source) or Path(source).is_file():
        # FFmpeg would take the start of a relative name such as 12:30.mp4 for a protocol.
        return Address("file", str(Path(source).absolute()), None, {})
    if sys.platform == "darwin":
        return Address("camera", source, "avfoundation", {"framerate": "30"})
    if sys.platform == "win32":
        return Address("camera", source, "dshow", {})
    return Address("camera", f"/dev/video{source}" if source.isdecimal() else source, "v4l2", {})


def shown(source: str) -> str:
    """`source` for a message: a camera's URL usually holds its password."""
    return re.sub(r"(?<=://).*@|\?.*", "", source) if _URL.match(source) else source
