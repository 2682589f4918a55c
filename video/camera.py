"""A live source, read by a thread that keeps only the newest picture: there is never a backlog."""

import threading
import time
from collections.abc import Generator
from contextlib import closing

from foreact.core.errors import DataError
from foreact.video.pictures import TIMEOUT_SECONDS, Picture, read_pictures
from foreact.video.sources import shown

PATIENCE_SECONDS = 30.0
RETRY_SECONDS = 1.0


class Camera:
    def __init__(self, source: str, *, fps: float, size: int) -> None:
        self._source, self._fps, self._size = source, fps, size
        self._changed, self._closed = threading.Condition(), threading.Event()
        self._newest: Picture | None = None
        self._failure: Exception | None = None

    def pictures(self) -> Generator[Picture, None, None]:
        """Each stands for all the frames since the one before, unless the camera was away."""
        reader = threading.Thread(target=self._run, name="camera", daemon=True)
        reader.start()
        try:
            while True:
                with self._changed:
                    self._changed.wait_for(lambda: self._newest or self._failure)
                    picture, self._newest = self._newest, None
                if picture is None:
                    raise self._failure or AssertionError
                yield picture
        finally:
            self._closed.set()
            reader.join(TIMEOUT_SECONDS)

    def _run(self) -> None:
        try:
            self._follow()
        except Exception as failure:
            with self._changed:
                self._failure = failure
                self._changed.notify()

    def _follow(self) -> None:
        """A camera that has worked is waited for; one that never did is a mistake."""
        frames, seen = 0, None
        while not self._closed.is_set():
            shift = 0 if seen is None else frames + int((time.monotonic() - seen) * self._fps)
            try:
                with closing(read_pictures(self._source, fps=self._fps, size=self._size)) as feed:
                    for pixels, first, stop in feed:
                        frames, seen = shift + stop, time.monotonic()
                        self._offer(Picture(pixels, shift + first, frames))
                        if self._closed.is_set():
                            return
            except DataError:
                if seen is None:
                    raise
            if seen is None or time.monotonic() - seen > PATIENCE_SECONDS:
                raise DataError(f"{shown(self._source)}: no picture for {PATIENCE_SECONDS:g} s")
            self._closed.wait(RETRY_SECONDS)

    def _offer(self, picture: Picture) -> None:
        with self._changed:
            if self._newest and self._newest.stop == picture.first:
                picture = picture._replace(first=self._newest.first)
            self._newest = picture
            self._changed.notify()
