"""A TCP relay on loopback that fails when it is told to, as a network does."""

import asyncio
import threading
from contextlib import contextmanager, suppress


class Relay:
    def __init__(self, server):
        self.server = server
        """Where new connections go. With None they are turned away."""
        self.replies_to_lose = 0
        """So many times, a prediction is swallowed and its connection cut."""
        self.silent = False
        """Whether the connections now open swallow every reply, and stay open."""
        self.latency = 0
        """Seconds that each piece of data takes to cross it, one piece after another."""
        self.connections = 0
        self.bytes_sent = 0
        self._writers = set()

    def cut(self):
        """End every open connection."""

        async def abort():
            for writer in list(self._writers):
                writer.transport.abort()

        asyncio.run_coroutine_threadsafe(abort(), self._loop).result()

    async def _connect(self, reader, writer):
        self.connections += 1
        self.silent = False
        if self.server is None:
            writer.close()
            return
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.server.port)
        self._writers |= {writer, far_writer}
        await asyncio.gather(self._pump(reader, far_writer), self._pump(far_reader, writer, True))

    async def _pump(self, reader, writer, replies=False):
        with suppress(OSError):
            while data := await reader.read(1 << 16):
                if replies and self.replies_to_lose and b'"observed"' in data:
                    self.replies_to_lose -= 1
                    break
                self.bytes_sent += 0 if replies else len(data)
                await asyncio.sleep(self.latency)
                if not (replies and self.silent):
                    writer.write(data)
        writer.close()
        self._writers.discard(writer)


@contextmanager
def relaying(server):
    relay, started = Relay(server), threading.Event()

    async def run():
        relay._loop, relay._stop = asyncio.get_running_loop(), asyncio.Event()
        listener = await asyncio.start_server(relay._connect, "127.0.0.1", 0)
        relay.url = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
        started.set()
        await relay._stop.wait()
        listener.close()

    thread = threading.Thread(target=asyncio.run, args=[run()])
    thread.start()
    started.wait()
    try:
        yield relay
    finally:
        relay.cut()
        relay._loop.call_soon_threadsafe(relay._stop.set)
        thread.join()
