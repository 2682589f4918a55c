"""Where a server is, what its failures mean, and how long to keep trying."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar
from urllib.parse import urlsplit

import aiohttp
import orjson

from foreact.core.errors import ForeactError, InputError, quoted
from foreact.core.question import Question

FIRST_PAUSE, LONGEST_PAUSE = 0.05, 2.0

Result = TypeVar("Result")


class UnavailableError(ForeactError):
    """No server gave an answer in time. The call took no frames and can be made again."""

    code = "unavailable"


class RefusedError(ForeactError):
    """The server will not serve this caller, as with a wrong key. Trying again will not help."""

    code = "refused"


class Endpoint:
    def __init__(self, url: str, *, key: str | None, timeout: float) -> None:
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
        self.url = f"{scheme}://{parts.netloc}{parts.path.rstrip('/').removesuffix('/stream')}"
        self.timeout = timeout
        self.reply_timeout = timeout / 3
        """A replica that hangs must leave time to try another."""
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}
        self._session: aiohttp.ClientSession | None = None

    @property
    def session(self) -> aiohttp.ClientSession:
        if self._session is None:
            self._session = aiohttp.ClientSession(
                # Each stream holds a connection.
                connector=aiohttp.TCPConnector(limit=0),
                headers=self._headers,
                timeout=aiohttp.ClientTimeout(
                    sock_connect=self.reply_timeout, sock_read=self.reply_timeout
                ),
                cookie_jar=aiohttp.DummyCookieJar(),
            )
        return self._session

    async def close(self) -> None:
        session, self._session = self._session, None
        if session is not None:
            await session.close()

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


class _Explained:
    """Within `with explained`, a failure of the network is raised as foreact's own error."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, aiohttp.ClientSSLError):
            raise RefusedError(f"no TLS with {error.host}: {error.os_error}") from None
        if isinstance(error, aiohttp.WSServerHandshakeError):
            raise from_response(error.status, b"") from None
        if isinstance(error, aiohttp.ClientError | ConnectionError | TimeoutError):
            raise UnavailableError(str(error) or "no reply came") from error


explained = _Explained()


def encode(fields: dict[str, Any]) -> bytes:
    return orjson.dumps(fields, option=orjson.OPT_SERIALIZE_NUMPY)


def question_fields(question: Question) -> dict[str, Any]:
    return question.model_dump(exclude_defaults=True)


def closed_client() -> ForeactError:
    return ForeactError("this client is closed; make a new one", code="closed")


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


def from_response(status: int, body: bytes) -> ForeactError:
    """The exception for a failed HTTP response, which may be a proxy's."""
    try:
        return from_problem(orjson.loads(body)["error"])
    except (orjson.JSONDecodeError, KeyError, TypeError):
        if status in (429, 502, 503, 504):
            return UnavailableError(f"HTTP status {status}")
        return RefusedError(f"expected a foreact server's answer, got HTTP status {status}")
