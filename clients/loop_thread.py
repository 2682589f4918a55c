"""An event loop on a thread of its own, through which the blocking client runs the async one.

It also answers a server's pings, and sends pushed frames, while the caller is busy elsewhere.
"""

import asyncio
import os
import sys
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from foreact.core.errors import ForeactError

if sys.platform == "win32":
    from asyncio import new_event_loop
else:
    from uvloop import new_event_loop

Result = TypeVar("Result")


class LoopThread:
    def __init__(self, cleanup: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """`cleanup` runs on the loop when the thread closes."""
        self.loop = new_event_loop()
        self._process: int | None = os.getpid()
        self._closing = asyncio.Event()
        self._thread = threading.Thread(
            target=self._serve, args=(cleanup,), name="foreact", daemon=True
        )
        self._thread.start()

    @property
    def open(self) -> bool:
        # A forked child has the loop, but not the thread that runs it.
        return self._process == os.getpid()

    def check(self) -> None:
        if not self.open:
            raise ForeactError(
                "this client is closed, or was made in another process; make a new one",
                code="closed",
            )

    def run(self, work: Coroutine[Any, Any, Result]) -> Result:
        if not self.open:
            work.close()
        self.check()
        future = asyncio.run_coroutine_threadsafe(work, self.loop)
        try:
            return future.result()
        except KeyboardInterrupt:
            future.cancel()
            raise

    def close(self) -> None:
        if self.open:
            self._process = None
            self.loop.call_soon_threadsafe(self._closing.set)
            # The garbage collector may close it from any thread.
            if threading.current_thread() is not self._thread:
                self._thread.join()

    def _serve(self, cleanup: Callable[[], Coroutine[Any, Any, None]]) -> None:
        with asyncio.Runner(loop_factory=lambda: self.loop) as runner:
            runner.run(self._closing.wait())
            runner.run(cleanup())
