"""Where a server is, what its failures mean, and how long to keep trying."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar
from urllib.parse import urlsplit

import orjson

from foreact.core.errors import ForeactError, InputError, quoted

FIRST_PAUSE, LONGEST_PAUSE = 0.05, 2.0

Result = TypeVar("Result")


class UnavailableError(ForeactError):
    """No server gave an answer in time. The call took no frames and can be made again."""

    code = "unavailable"


class RefusedError(ForeactError):
    """The server will not serve this caller, as with a wrong key. Trying again will not help."""

    code = "refused"


@dataclass(frozen=True, slots=True)
class Endpoint:
    url: str
    headers: dict[str, str] = field(repr=False)
    timeout: float

    @classmethod
    def at(cls, url: str, *, key: str | None, timeout: float) -> Self:
        try:
            parts = urlsplit(url)
            host = (parts.hostname or "").encode("idna")
            plain = host and parts.port != 0 and not (parts.query or parts.fragment)
        except ValueError:
            raise InputError(f"url: cannot read {quoted(url)}") from None
        if parts.username is not None:
            raise InputError("url: expected no name or password in it; the key goes by itself")
        scheme = {"ws": "http", "wss": "https"}.get(parts.scheme, parts.scheme)
        if not plain or scheme not in ("http", "https"):
            raise InputError(f"url: expected one like http://127.0.0.1:8000, got {quoted(url)}")
        if not 0 < timeout < float("inf"):
            raise InputError(f"timeout: expected seconds above 0, got {quoted(timeout)}")
        key = (key or "").strip()
        if not (key.isascii() and key.isprintable()):
            raise InputError("key: expected only printable ASCII characters")
        root = f"{scheme}://{parts.netloc}{parts.path.rstrip('/').removesuffix('/stream')}"
        return cls(root, {"Authorization": f"Bearer {key}"} if key else {}, timeout)

    @property
    def stream_url(self) -> str:
        return f"ws{self.url.removeprefix('http')}/stream"

    @property
    def reply_timeout(self) -> float:
        """A replica that hangs must leave time to try another."""
        return self.timeout / 3

    async def persist(self, attempt: Callable[[], Awaitable[Result]]) -> Result:
        """Repeat `attempt` while the server is unavailable, for up to `timeout` seconds."""
        began = time.monotonic()
        try:
            return await attempt()
        except UnavailableError as error:
            failure = error
        pause = FIRST_PAUSE
        try:
            async with asyncio.timeout(began + self.timeout - time.monotonic()):
                while True:
                    # At random, so that the streams of a lost replica do not all return at once.
                    await asyncio.sleep(random.uniform(pause / 2, pause))
                    pause = min(pause * 2, LONGEST_PAUSE)
                    try:
                        return await attempt()
                    except UnavailableError as error:
                        failure = error
        except TimeoutError:
            raise UnavailableError(
                f"gave up on {self.url} after {self.timeout:g} s: {failure}", code=failure.code
            ) from None


def lost(cause: Exception) -> UnavailableError:
    return UnavailableError(str(cause) or "no reply came")


def from_problem(problem: dict[str, Any]) -> ForeactError:
    """The exception for a server's `error` object. Bad input raises what it does in process."""
    code, message = problem["code"], problem["message"]
    if code in ("busy", "draining", "not_ready"):
        return UnavailableError(message, code=code)
    if code == "unauthorized":
        advice = "pass it as `key`, or to a command in FOREACT_API_KEY"
        return RefusedError(f"the server wants its key, and did not get it; {advice}", code=code)
    if code in ("forbidden", "internal"):
        return RefusedError(message, code=code)
    return InputError(message, code=code)


def from_response(status: int, body: bytes | bytearray) -> ForeactError:
    """The exception for a failed HTTP response, which may be a proxy's."""
    try:
        return from_problem(orjson.loads(body)["error"])
    except (orjson.JSONDecodeError, KeyError, TypeError):
        if status in (429, 502, 503, 504):
            return UnavailableError(f"HTTP status {status}")
        return RefusedError(f"expected a foreact server's answer, got HTTP status {status}")
