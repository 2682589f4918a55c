"""A live source, read by a thread that keeps only the newest picture: there is never a backlog.

A playlist brings several seconds at once, so the pictures of one such segment may wait.
"""

import threading
import time
from collections import deque
from collections.abc import Iterator
from typing import Self

from foreact.core.errors import DataError
from foreact.video.decoder import TIMEOUT_SECONDS, Decoder
from foreact.video.pictures import Picture, PictureTaker
from foreact.video.sources import shown

PATIENCE_SECONDS = 30.0
RETRY_SECONDS = 1.0
SEGMENT_SECONDS = 10


class Camera:
    """Reads from `decoder` during a `with` block, and closes it."""

    def __init__(self, decoder: Decoder, taker: PictureTaker) -> None:
        self._taker = taker
        self._reader = threading.Thread(
            target=self._run, args=[decoder], name="camera", daemon=True
        )
        self._changed, self._closed = threading.Condition(), threading.Event()
        self._waiting = deque[Picture]()
        self._room = max(SEGMENT_SECONDS * taker.fps, 1) if decoder.format == "hls" else 1
        self._failure: Exception | None = None

    def __enter__(self) -> Self:
        self._reader.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._reader.join(TIMEOUT_SECONDS)

    def pictures(self) -> Iterator[Picture]:
        """Each stands for all the frames since the one before, unless the camera was away."""
        while not self._closed.is_set():
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._failure)
                if not self._waiting:
                    raise self._failure or AssertionError
                picture = self._waiting.popleft()
            yield picture

    def _run(self, decoder: Decoder) -> None:
        try:
            self._follow(decoder)
        except Exception as failure:
            with self._changed:
                self._failure = failure
                self._changed.notify()

    def _follow(self, first: Decoder) -> None:
        """A camera that has worked is waited for; one that never did is a mistake."""
        frames, seen = 0, None
        while True:
            try:
                with first if seen is None else Decoder(first.source) as decoder:
                    away = 0 if seen is None else time.monotonic() - seen
                    shift = frames + int(away * self._taker.fps)
                    for pixels, begin, stop in self._taker.pictures(decoder):
                        frames, seen = shift + stop, time.monotonic()
                        self._offer(Picture(pixels, shift + begin, frames))
                        if self._closed.is_set():
                            return
            except DataError:
                if seen is None:
                    raise
            if seen is None or time.monotonic() - seen > PATIENCE_SECONDS:
                raise DataError(f"{shown(first.source)}: no picture for {PATIENCE_SECONDS:g} s")
            if self._closed.wait(RETRY_SECONDS):
                return

    def _offer(self, picture: Picture) -> None:
        with self._changed:
            waiting = self._waiting
            waiting.append(picture)
            if len(waiting) > self._room and (oldest := waiting.popleft()).stop == waiting[0].first:
                waiting[0] = waiting[0]._replace(first=oldest.first)
            self._changed.notify()
