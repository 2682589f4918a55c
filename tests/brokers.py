"""A real Mosquitto on loopback, and a subscriber that keeps what it hears."""

import shutil
import subprocess
import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from tests.servers import eventually, free_port, listens


@contextmanager
def brokering(port=None):
    """The port of a broker that is listening."""
    port = port or free_port()
    with tempfile.TemporaryDirectory() as folder:
        settings = Path(folder) / "mosquitto.conf"
        settings.write_text(
            f"listener {port} 127.0.0.1\nallow_anonymous true\nset_tcp_nodelay true\n"
        )
        program = shutil.which("mosquitto") or "/usr/sbin/mosquitto"
        process = subprocess.Popen([program, "-c", settings], stderr=subprocess.DEVNULL)
        try:
            eventually(lambda: listens(port))
            yield port
        finally:
            process.kill()
            process.wait()


@contextmanager
def subscribed(port, *patterns):
    """A paho client, and the list of each (topic, payload) that it has heard."""
    heard, ready = [], threading.Event()
    client = Client(CallbackAPIVersion.VERSION2)
    client.on_message = lambda _, __, message: heard.append((message.topic, message.payload))
    client.on_subscribe = lambda *_: ready.set()
    client.connect("127.0.0.1", port)
    client.subscribe([(pattern, 1) for pattern in patterns])
    client.loop_start()
    try:
        assert ready.wait(60)
        yield client, heard
    finally:
        client.disconnect()
        client.loop_stop()
