"""One JSON object a line on standard error, written by a thread so that no request waits."""

import logging
import os
import sys
import threading
import time
import traceback
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any

import orjson

FLUSH_SECONDS = 0.25

# If nobody reads the output, the oldest lines are lost.
_lines: deque[tuple[float, str, str, dict[str, Any]]] = deque(maxlen=20_000)


def log(event: str, level: str = "info", **fields: Any) -> None:
    _lines.append((time.time(), level, event, fields))


def log_exception(event: str, **fields: Any) -> None:
    log(event, "error", **fields, traceback=traceback.format_exc())


@contextmanager
def writing() -> Iterator[None]:
    """Write the log, and the warnings of the libraries, while the block runs."""
    done = threading.Event()

    def write() -> None:
        while not done.wait(FLUSH_SECONDS):
            _flush()
        _flush()

    writer = threading.Thread(target=write, name="log", daemon=True)
    writer.start()
    logging.root.addHandler(handler := _Forward())
    try:
        yield
    finally:
        logging.root.removeHandler(handler)
        done.set()
        writer.join(1)


class _Forward(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        log(record.name, record.levelname.lower(), message=self.format(record))


def _flush() -> None:
    lines = []
    for _ in range(len(_lines)):
        when, level, event, fields = _lines.popleft()
        line = {"time": datetime.fromtimestamp(when, UTC), "level": level, "event": event}
        with suppress(orjson.JSONEncodeError):  # A path that is not Unicode.
            lines.append(orjson.dumps(line | fields, option=orjson.OPT_APPEND_NEWLINE))
    with suppress(OSError):
        # Unbuffered, because a thread stuck holding the buffer's lock would abort the exit.
        text = memoryview(b"".join(lines))
        while text:
            text = text[os.write(sys.stderr.fileno(), text) :]
