"""A request's body, counted against the replica's memory from its first byte to its answer."""

import asyncio
from typing import Self

from starlette.types import Receive

from foreact.core.errors import ForeactError
from foreact.server.bodies import Body
from foreact.server.replica import Replica
from foreact.server.settings import MB


class Upload:
    __slots__ = ("_admission", "_hint", "_limits", "_size")

    def __init__(self, replica: Replica, hint: str) -> None:
        """`hint` says what to do about a body that is too large."""
        self._admission, self._limits, self._hint = replica.admission, replica.limits, hint
        self._size = 0

    def __enter__(self) -> Self:
        self._admission.check_request()
        self._admission.requests += 1
        return self

    def __exit__(self, *_: object) -> None:
        self._admission.requests -= 1
        self._admission.body_bytes -= self._size

    def hold(self, size: int) -> None:
        self._admission.check_body(size)
        self._size += size
        self._admission.body_bytes += size

    async def read(self, declared: int, receive: Receive) -> Body:
        self._check_size(declared)
        self._admission.check_body(declared)
        seconds, body = self._limits.transfer_seconds, bytearray()
        try:
            async with asyncio.timeout(seconds):
                while True:
                    message = await receive()
                    if message["type"] != "http.request":
                        raise departed()
                    chunk: bytes = message["body"]
                    self._check_size(self._size + len(chunk))
                    self.hold(len(chunk))
                    if not body and not message["more_body"]:
                        return chunk
                    body += chunk
                    if not message["more_body"]:
                        return body
        except TimeoutError:
            raise ForeactError(
                f"expected the whole body within {seconds:g} s, got {self._size} bytes of it",
                code="timeout",
            ) from None

    def _check_size(self, size: int) -> None:
        if size > (most := self._limits.max_body_mb * MB):
            raise ForeactError(
                f"expected a body of at most {most} bytes, got {size} or more; {self._hint}",
                code="too_large",
            )


def departed() -> ForeactError:
    return ForeactError("the client hung up before its answer", code="departed")
