"""A bounded queue, and the thread that writes it out, so that the server never waits for a disk.

Whether there is room is decided at once, so that a client can be told. What was let in stays
queued until it is written, however often the disk fails.
"""

import logging
import math
import threading
import time
from collections import defaultdict
from pathlib import Path

from foreact.core.recording.folder import PartFiles, count_bytes

MAX_QUEUED_FRAME_BYTES = 64 << 20
MAX_QUEUED_BYTES = 80 << 20
FRAMES_SHARE = 0.98
"""Frames stop short of the cap and of the queue's end, so that the truth about them still fits."""
ENTRY_BYTES = 128
"""What a queued entry costs in memory beside its content."""
HURRY_BYTES = 4 << 20
GATHER_SECONDS = 0.25
RETRY_SECONDS = 1.0
RECOUNT_SECONDS = 10.0
COMPLAIN_SECONDS = 600.0

log = logging.getLogger("foreact.recorder")


class Writer:
    def __init__(self, folder: Path, max_bytes: int) -> None:
        self._folder, self._max_bytes = folder, max_bytes
        self._lock = threading.Lock()
        self._queued = defaultdict[PartFiles, list[tuple[bytes, bytes, int]]](list)
        self._queued_bytes = self._queued_entries = 0
        self._complained: dict[str, float] = {}
        self._work, self._hurry, self._closed = (threading.Event() for _ in range(3))
        self._recount()
        self._thread = threading.Thread(target=self._run, name="recorder", daemon=True)
        self._thread.start()

    def offer(self, files: PartFiles, frames: bytes, remarks: bytes, *, header: int = 0) -> bool:
        """Queue frames or remarks, if there is room for them and for so many `header` bytes."""
        size = len(frames) + len(remarks) + header
        cap = self._max_bytes * (FRAMES_SHARE if frames else 1)
        with self._lock:
            queued = self._queued_bytes + size
            memory = queued + self._queued_entries * ENTRY_BYTES
            refusal = ""
            if self.bytes_used + queued > cap:
                refusal = f"{self._folder} is at its cap of {self._max_bytes:,} bytes"
            elif memory > (MAX_QUEUED_FRAME_BYTES if frames else MAX_QUEUED_BYTES):
                refusal = f"the disk of {self._folder} does not keep up"
            else:
                self._queued[files].append((frames, remarks, size))
                self._queued_bytes, self._queued_entries = queued, self._queued_entries + 1
        if refusal:
            self._complain(f"streams are not being recorded: {refusal}")
        elif memory > HURRY_BYTES:
            self.hurry()
        # After a refusal too, so that the thread finds the room that a user makes.
        if not self._work.is_set():
            self._work.set()
        return not refusal

    def hurry(self) -> None:
        self._hurry.set()

    def close(self) -> None:
        """Write what is queued, waiting at most five seconds for the disk."""
        for event in (self._closed, self._hurry, self._work):
            event.set()
        self._thread.join(5)
        if self._queued_bytes:
            log.error("%d bytes of recorded streams were never written", self._queued_bytes)

    def _run(self) -> None:
        while not self._closed.is_set():
            self._work.wait()
            # One write for many frames costs the event loop far fewer turns of the GIL.
            self._hurry.wait(GATHER_SECONDS)
            self._work.clear()
            self._hurry.clear()
            if time.monotonic() > self._counted + RECOUNT_SECONDS:
                self._recount()
            if not self._write_all():
                self._closed.wait(RETRY_SECONDS)
                self._work.set()
        self._write_all()

    def _write_all(self) -> bool:
        with self._lock:
            waiting = list(self._queued)
        return all([self._write(files) for files in waiting])  # noqa: C419 - each must be tried

    def _write(self, files: PartFiles) -> bool:
        with self._lock:
            frames, remarks, sizes = zip(*self._queued[files], strict=True)
        try:
            files.write(b"".join(frames), b"".join(remarks))
        except OSError as error:
            self._complain(f"cannot write to {self._folder}, and keep trying: {error.strerror}")
            return False
        with self._lock:
            del self._queued[files][: len(sizes)]
            if not self._queued[files]:
                del self._queued[files]
            self._queued_entries -= len(sizes)
            self._queued_bytes -= sum(sizes)
            self.bytes_used += sum(sizes)
        return True

    def _recount(self) -> None:
        """Other replicas add to the folder, and users take from it."""
        self.bytes_used, self._counted = count_bytes(self._folder), time.monotonic()

    def _complain(self, complaint: str) -> None:
        if time.monotonic() > self._complained.get(complaint, -math.inf) + COMPLAIN_SECONDS:
            self._complained[complaint] = time.monotonic()
            log.warning("%s", complaint)
