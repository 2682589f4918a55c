"""A connection to an MQTT broker, and the topics of a stream, for the server and the bridge."""

import asyncio
import logging
import socket
import ssl
from collections.abc import Callable
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from foreact.core.errors import SetupError

ROOT = "foreact"
PORTS = {"mqtt": 1883, "mqtts": 8883}
KEEPALIVE = 10
MAX_UNSENT_BYTES = 16 << 20
MAX_UNACKNOWLEDGED = 10_000

log = logging.getLogger("foreact.mqtt")


def topic(stream: str, leaf: str) -> str:
    """`foreact/ID/leaf`. What a topic cannot hold as plain text is percent-encoded."""
    level = "".join(
        letter if letter.isprintable() and letter not in "%/+#" else quote(letter, safe="")
        for letter in stream
    )
    return f"{ROOT}/{level}/{leaf}"


def read_topic(name: str) -> tuple[str, str]:
    """The stream and the leaf of a `topic`."""
    _, level, leaf = name.split("/", 2)
    return unquote(level), leaf


class Broker:
    """Connects and reconnects by itself. No method waits for the broker, or fails for lack of it.

    It runs on the caller's event loop. Paho's own loop uses select(), which fails in a process
    with over 1,024 sockets.
    """

    def __init__(self, url: str) -> None:
        try:
            from paho.mqtt.client import Client
            from paho.mqtt.enums import CallbackAPIVersion
        except ImportError:
            raise SetupError("MQTT needs an extra: pip install 'foreact[mqtt]'") from None
        try:
            parts = urlsplit(url)
            host, port = parts.hostname or "", parts.port or PORTS[parts.scheme]
            plain = host.encode("idna") and not (parts.path[1:] or parts.query or parts.fragment)
        except (ValueError, KeyError):
            plain = False
        if not plain or parts.scheme not in PORTS:
            # The URL is not repeated: it may hold a password.
            raise SetupError(
                "--mqtt: expected a URL like mqtt://HOST:1883 or mqtts://USER:PASSWORD@HOST:8883, "
                "with any / ? # in the password percent-encoded"
            )
        self.address = f"{host}:{port}"
        self.connected = False
        self._client = client = Client(CallbackAPIVersion.VERSION2)
        if parts.username is not None:
            client.username_pw_set(unquote(parts.username), unquote(parts.password or "") or None)
        if parts.scheme == "mqtts":
            client.tls_set()
        client.connect_async(host, port, KEEPALIVE)
        self._filters: dict[str, int] = {}
        self._waiting: list[tuple[str, bytes, bool, asyncio.Future[bool]]] = []
        self._receipts: dict[int, asyncio.Future[bool]] = {}
        self._unsent_bytes = 0
        self._socket: Any = None
        self._warned = False

    def start(
        self,
        on_message: Callable[[str, bytes, bool], None],
        *,
        on_connect: Callable[[], None] = lambda: None,
        will: tuple[str, bytes] | None = None,
    ) -> None:
        """`on_message` gets a topic, a payload and whether that was retained from earlier.

        The broker publishes `will`, retained, if the connection ends without a `close`.
        """
        loop, client = asyncio.get_running_loop(), self._client
        self._loop, self._on_connect = loop, on_connect
        if will is not None:
            client.will_set(*will, qos=1, retain=True)
        client.on_connect = lambda _, __, ___, reason, ____: self._answered(reason)
        client.on_publish = lambda _, __, number, *___: self._acknowledged(number)
        client.on_socket_register_write = lambda *_: self._watch_writes()
        client.on_socket_unregister_write = lambda *_: self._watch_writes()
        client.on_socket_close = lambda *_: self._detach()

        def receive(_: object, __: object, message: Any) -> None:
            loop.call_soon(on_message, message.topic, message.payload, bool(message.retain))

        client.on_message = receive
        self._keeper = loop.create_task(self._keep_connected())

    def publish(self, name: str, payload: bytes) -> None:
        """At most once: it is dropped while the broker is away or behind."""
        if not self._client.want_write():
            self._unsent_bytes = 0
        if self.connected and self._unsent_bytes < MAX_UNSENT_BYTES:
            self._unsent_bytes += len(payload)
            self._client.publish(name, payload)

    def deliver(self, name: str, payload: bytes, *, retain: bool = False) -> asyncio.Future[bool]:
        """At least once, even after an outage. The result: whether the broker took it."""
        receipt: asyncio.Future[bool] = self._loop.create_future()
        if len(self._waiting) + len(self._receipts) >= MAX_UNACKNOWLEDGED:
            log.warning("too many messages wait for the broker; one for %r is dropped", name)
            receipt.set_result(False)
        elif self.connected:
            self._send(name, payload, retain, receipt)
        else:
            self._waiting.append((name, payload, retain, receipt))
        return receipt

    def subscribe(self, pattern: str, *, qos: int = 1) -> None:
        """It lasts through reconnects."""
        self._filters[pattern] = qos
        if self.connected:
            self._client.subscribe(pattern, qos)

    def unsubscribe(self, pattern: str) -> None:
        if self._filters.pop(pattern, None) is not None and self.connected:
            self._client.unsubscribe(pattern)

    async def close(self) -> None:
        """What is still undelivered gets a second."""
        if self.connected and self._receipts:
            await asyncio.wait(self._receipts.values(), timeout=1)
        self._keeper.cancel()
        self._warned = True
        if self._socket is not None:
            self._client.disconnect()
            self._client.loop_write()
            self._detach()

    async def _keep_connected(self) -> None:
        while True:
            try:
                # Looking up the host and connecting block. Nothing else uses paho meanwhile.
                await asyncio.to_thread(self._client.reconnect)
            except OSError as error:
                self._warn(str(error))
            else:
                self._socket = self._client.socket()
                self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._loop.add_reader(self._socket.fileno(), self._read)
                self._watch_writes()
                while self._socket is not None:
                    self._client.loop_misc()
                    await asyncio.sleep(0.5)
            await asyncio.sleep(0.5)

    def _read(self) -> None:
        self._client.loop_read()
        # What TLS has already decrypted does not make the socket readable.
        if isinstance(self._socket, ssl.SSLSocket) and self._socket.pending():
            self._loop.call_soon(self._read)

    def _watch_writes(self) -> None:
        if self._socket is None:
            return
        if self._client.want_write():
            self._loop.add_writer(self._socket.fileno(), self._client.loop_write)
        else:
            self._loop.remove_writer(self._socket.fileno())

    def _detach(self) -> None:
        if self._socket is not None:
            self._loop.remove_reader(self._socket.fileno())
            self._loop.remove_writer(self._socket.fileno())
            self._socket, self.connected = None, False
            self._warn("the connection ended")

    def _answered(self, reason: Any) -> None:
        if reason.is_failure:
            self._warn(f"it refused the connection: {reason}")
        else:
            # Paho first sends again what was not acknowledged, which keeps the order.
            self._loop.call_soon(self._resume)

    def _resume(self) -> None:
        if self._socket is None:
            return
        log.info("connected to the MQTT broker at %s", self.address)
        self.connected, self._warned = True, False
        for pattern, qos in self._filters.items():
            self._client.subscribe(pattern, qos)
        waiting, self._waiting = self._waiting, []
        for message in waiting:
            self._send(*message)
        self._on_connect()

    def _send(self, name: str, payload: bytes, retain: bool, receipt: asyncio.Future[bool]) -> None:
        # Message numbers go round, and paho refuses one that is still in use.
        while (number := self._client.publish(name, payload, 1, retain).mid) in self._receipts:
            pass
        self._receipts[number] = receipt

    def _acknowledged(self, number: int) -> None:
        if (receipt := self._receipts.pop(number, None)) is not None and not receipt.done():
            receipt.set_result(True)

    def _warn(self, why: str) -> None:
        if not self._warned:
            log.warning("no MQTT broker at %s: %s; still trying", self.address, why)
        self._warned = True
