"""The predictions with alerts that a follower may have missed while it was away."""

import time
from collections import deque

KEPT_BYTES, KEPT_SECONDS = 16 << 20, 600
BOOKKEEPING_BYTES = 1000


class RecentAlerts:
    """An id is a time in microseconds, so that it means the same on every replica."""

    def __init__(self) -> None:
        self._by_stream: dict[str, deque[tuple[int, bytes]]] = {}
        self._order: deque[tuple[float, str]] = deque()
        self._size = self._newest = 0

    def next_id(self) -> int:
        """Above all that were seen, even if another replica's clock is ahead."""
        self._newest = max(time.time_ns() // 1000, self._newest + 1)
        return self._newest

    def add(self, stream: str, number: int, reply: bytes) -> None:
        self._newest = max(self._newest, number)
        self._by_stream.setdefault(stream, deque()).append((number, reply))
        self._order.append((time.monotonic(), stream))
        self._size += len(reply) + BOOKKEEPING_BYTES
        self._drop_old()

    def after(self, stream: str, number: int) -> list[tuple[int, bytes]]:
        self._drop_old()
        return [each for each in self._by_stream.get(stream, ()) if each[0] > number]

    def _drop_old(self) -> None:
        now = time.monotonic()
        while self._order and (self._size > KEPT_BYTES or self._order[0][0] < now - KEPT_SECONDS):
            kept = self._by_stream[oldest := self._order.popleft()[1]]
            self._size -= len(kept.popleft()[1]) + BOOKKEEPING_BYTES
            if not kept:
                del self._by_stream[oldest]
