"""uvicorn's HTTP, with the bound and the deadline that it lacks for a request's headers."""

import time
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEAD_BYTES = 96 << 10


class Http(HttpToolsProtocol):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._head_since: float | None = time.monotonic()
        self._head_bytes = 0

    def data_received(self, data: bytes) -> None:
        self._head_bytes += len(data)
        super().data_received(data)
        if self._head_since is not None and self._head_bytes > MAX_HEAD_BYTES:
            self.send_400_response(f"expected at most {MAX_HEAD_BYTES} bytes of headers")

    def on_message_begin(self) -> None:
        self._head_since = time.monotonic()
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._head_since = None
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        super().on_message_complete()

    def review(self, now: float, transfer_seconds: float) -> None:
        if self._head_since is not None and now - self._head_since > transfer_seconds:
            self.transport.abort()
