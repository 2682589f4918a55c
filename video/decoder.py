"""A source's pictures, each with the time until which a player would show it."""

import heapq
import logging
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Self

import av

from foreact.core.errors import DataError
from foreact.video.sources import address, shown

TIMEOUT_SECONDS = 10.0
POLL_SECONDS = 0.005
MAX_STILL_SECONDS = 3600.0
MAX_REORDERED = 16
"""The most B-frames that an encoder puts in a row."""

_log = logging.getLogger(__name__)


class Decoder:
    """One connection to a source, open until the `with` block ends."""

    def __init__(self, source: str) -> None:
        self.source = source
        kind, url, format, options = address(source)
        with self._explaining():
            self._container = container = av.open(
                url, "r", format, options, timeout=TIMEOUT_SECONDS, metadata_errors="replace"
            )
        if not container.streams.video:
            container.close()
            raise DataError(f"{shown(source)}: expected video, found no picture in it")
        self._stream = container.streams.video[0]
        self.format = container.format.name
        self.live = kind == "camera" or (kind == "http" and not self._has_an_end())
        """Whether its pictures arrive in their own time, however fast they are read."""
        # Decoding several pictures at once holds each back by as many.
        self._stream.thread_type = "SLICE" if self.live else "AUTO"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._container.close()

    @property
    def duration(self) -> float:
        """In seconds, as the file claims; 0 if it does not say."""
        if self.format == "avi":  # Of a cut-off AVI, FFmpeg gives the length that is left.
            return float(self._stream.frames * (self._stream.time_base or 0))
        return (self._container.duration or 0) / av.time_base

    def _has_an_end(self) -> bool:
        """A playlist has a length in bytes even while it grows."""
        return bool(self._container.duration if self.format == "hls" else self._container.size)

    def on_screen(self) -> Iterator[tuple[av.VideoFrame, float]]:
        """Each picture, and when the next takes its place, in seconds since the source began."""
        usual = float(1 / (self._stream.average_rate or self._stream.guessed_rate or 25))
        before, stamp_before, clock = None, 0.0, 0.0
        with self._explaining():
            for frame, stamp in self._stamped():
                if stamp is None:
                    stamp = stamp_before + usual
                if before is None:
                    clock = self._wait_for_first(stamp)
                else:
                    # Joined files and restarted cameras set their clocks anew.
                    gap = stamp - stamp_before
                    clock += gap if -1 < gap < MAX_STILL_SECONDS else usual
                    yield before, clock
                before, stamp_before = frame, stamp
        if before is not None:
            clock += float(before.duration * (before.time_base or 0)) or usual
            yield before, clock
            self._warn_if_short(clock)

    def _stamped(self) -> Iterator[tuple[av.VideoFrame, float | None]]:
        """Each picture with its time, from the best clock that this kind of source has."""
        untimed = av.format.Flags.no_timestamps in av.format.Flags(self._container.format.flags)
        if untimed or self.format.endswith("_pipe"):
            # FFmpeg makes up 25 pictures a second for these.
            if self.live:
                return ((frame, time.monotonic()) for frame in self._decoded())
            return self._at_stated_rate()
        if self.format in ("avi", "asf") and not self.live:
            return _sort_times(self._decoded(stamp_as_stored=True))
        return ((frame, frame.time) for frame in self._decoded())

    def _at_stated_rate(self) -> Iterator[tuple[av.VideoFrame, float]]:
        for count, frame in enumerate(self._decoded()):
            rate = self._stream.codec_context.framerate
            if not rate or self.format not in ("h264", "hevc", "mpegvideo", "m4v"):
                raise DataError(
                    f"{shown(self.source)}: expected timestamps or a frame rate in it, found none. "
                    "Give it one with: ffmpeg -r RATE -i FILE new.mp4"
                )
            frame.duration, frame.time_base = 1, 1 / rate
            yield frame, float(count / rate)

    def _decoded(self, *, stamp_as_stored: bool = False) -> Iterator[av.VideoFrame]:
        for packet in self._packets():
            if stamp_as_stored:
                packet.pts = packet.dts
            # As in a player, a damaged packet leaves the picture before it on screen.
            with suppress(av.InvalidDataError):
                yield from self._stream.decode(packet)

    def _packets(self) -> "Iterator[av.Packet[av.VideoStream]]":
        """A webcam on macOS does not wait for its next picture, but raises."""
        newest = time.monotonic()
        while time.monotonic() - newest < TIMEOUT_SECONDS:
            with suppress(BlockingIOError):
                for packet in self._container.demux(self._stream):
                    yield packet
                    newest = time.monotonic()
                return
            time.sleep(POLL_SECONDS)
        raise TimeoutError

    def _wait_for_first(self, stamp: float) -> float:
        """Annotation tools count from the start of the file, where there may be only sound."""
        starts = [
            float(stream.start_time * stream.time_base)
            for stream in (self._stream, *self._container.streams.audio)
            if stream.start_time is not None and stream.time_base
        ]
        wait = stamp - max(min(starts, default=stamp), 0)
        return wait if not self.live and 0 < wait < MAX_STILL_SECONDS else 0.0

    def _warn_if_short(self, seconds: float) -> None:
        # Some formats count the time before their start in their duration.
        start = max(self._container.start_time or 0, 0) / av.time_base
        if not self.live and start + seconds < self.duration - 1:
            _log.warning(
                "warning: %r claims %g s but holds %g s of pictures; it may be cut off",
                shown(self.source),
                round(self.duration, 1),
                round(seconds, 1),
            )

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except av.ProtocolNotFoundError:
            reason = "PyAV was built without this protocol; relay the camera as RTSP"
        except (av.ExitError, TimeoutError):
            reason = f"nothing came for {TIMEOUT_SECONDS:g} s"
        except av.FFmpegError as error:
            reason = str(error.strerror)
        else:
            return
        raise DataError(f"{shown(self.source)}: cannot read it as video: {reason}")


def _sort_times(frames: Iterator[av.VideoFrame]) -> Iterator[tuple[av.VideoFrame, float]]:
    """For formats whose times follow the order of storage, in which B-frames come late."""
    held, times = deque[av.VideoFrame](), list[float]()
    for frame in frames:
        if frame.pts is not None:
            held.append(frame)
            heapq.heappush(times, frame.time)
        if len(held) > MAX_REORDERED:
            yield held.popleft(), heapq.heappop(times)
    yield from zip(held, sorted(times), strict=True)
