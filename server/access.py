"""Who may talk to the server at all: the address it binds, its key, `Host` and `Origin`."""

import hmac
import ipaddress
from functools import lru_cache
from urllib.parse import urlsplit

from foreact.core.errors import ForeactError, SetupError, quoted
from foreact.server.settings import Settings


def check_binding(settings: Settings, address: str) -> None:
    if not (settings.key or settings.no_auth or ipaddress.ip_address(address).is_loopback):
        raise SetupError(
            f"{settings.host} can be reached from other machines: set FOREACT_API_KEY, "
            "or pass --no-auth to let anyone in"
        )


def check_site(settings: Settings, headers: dict[bytes, bytes]) -> None:
    """Keep out web pages that the user merely visits: a browser lets them reach any address."""
    host = headers.get(b"host", b"localhost").decode("latin-1").lower()
    # A page can point its own name at this address, but it cannot know a key.
    if settings.key is None and not _is_local(host):
        name = hostname(host)
        if name != settings.host.lower() and name not in settings.allow_hosts:
            raise _foreign("Host", host)
    if b"origin" in headers:
        origin = headers[b"origin"].decode("latin-1").lower()
        if origin.partition("://")[2] != host and hostname(origin) not in settings.allow_hosts:
            raise _foreign("Origin", origin)


def check_key(settings: Settings, offered: bytes | None) -> None:
    if settings.key is not None and not hmac.compare_digest(offered or b"", settings.key.encode()):
        raise ForeactError(
            "expected this server's key, as `Authorization: Bearer KEY` or a stream's `key`, "
            f"got {'another' if offered else 'none'}",
            code="unauthorized",
        )


def bearer(headers: dict[bytes, bytes]) -> bytes | None:
    scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
    return key.strip() if scheme.lower() == b"bearer" else None


def hostname(site: str) -> str:
    """The name in a `Host` header, an origin or a URL."""
    try:
        return urlsplit(site if "://" in site else f"//{site}").hostname or ""
    except ValueError:
        return ""


@lru_cache(maxsize=16)
def _is_local(host: str) -> bool:
    """Whether `host` is one that no stranger's DNS can answer for."""
    name = hostname(host)
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return name == "localhost"
    return True


def _foreign(header: str, value: str) -> ForeactError:
    return ForeactError(
        f"expected this server's own {header}, got {quoted(value)}; see --allow-host",
        code="forbidden",
    )
