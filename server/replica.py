"""What the routes of one server share, and who is let in."""

import hmac
from typing import TYPE_CHECKING

from foreact.core.errors import ForeactError
from foreact.core.protocol import Start
from foreact.core.recording.recorder import Recorder
from foreact.server import metrics
from foreact.server.catalog import Catalog
from foreact.server.scheduler import Scheduler
from foreact.server.session import Session
from foreact.server.settings import Settings

if TYPE_CHECKING:
    from foreact.server.stream import Connection

MAX_LIVE_LAG = 1.0
MAX_BULK_LAG = 2.0
BODIES_AT_THE_LIMIT = 4


class Replica:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.limits = limits = settings.limits
        self.catalog = Catalog(settings)
        self.scheduler = Scheduler()
        self.draining = False
        self.connections: set[Connection] = set()
        self.requests = 0
        """`/anticipate` requests between their first byte and their answer."""
        self.body_bytes = 0
        self._streams = 0
        self._state_bytes = 0
        self.recorder = None
        if settings.record is not None:
            self.recorder = recorder = Recorder(settings.record, max_bytes=limits.max_record_bytes)
            metrics.RECORDED_BYTES.set_function(lambda: recorder.bytes_used)
            metrics.UNRECORDED_FRAMES.set_function(lambda: recorder.dropped_frames)
        metrics.MAX_STREAMS.set(limits.max_streams)
        metrics.OPEN_STREAMS.set_function(lambda: self._streams)
        metrics.STATE_BYTES.set_function(lambda: self._state_bytes)
        metrics.QUEUE_DEPTH.set_function(lambda: self.scheduler.depth)
        metrics.READY.set_function(lambda: bool(self.catalog.models) and not self.draining)

    def check_key(self, offered: bytes | None) -> None:
        key = self.settings.key
        if key is not None and not hmac.compare_digest(offered or b"", key.encode()):
            raise ForeactError(
                "expected this server's key, as `Authorization: Bearer KEY` or a stream's `key`, "
                f"got {'another' if offered else 'none'}",
                code="unauthorized",
            )

    def check_ready(self) -> None:
        if self.draining:
            raise ForeactError("this replica is shutting down; try again", code="draining")
        if not self.catalog.models:
            raise ForeactError("no model has been published yet", code="not_ready")

    def admit(self) -> None:
        """Refuse new work before it slows the streams that are already open."""
        self.check_ready()
        if self.scheduler.live.lag > MAX_LIVE_LAG:
            raise busy("its open streams are already behind")

    def admit_request(self) -> None:
        self.admit()
        if self.requests >= self.limits.max_queue:
            raise busy(f"{self.requests} requests are waiting (--max-queue)")
        # Heavy requests share the lane, so a full queue of them would all outlast their callers.
        if self.scheduler.bulk.lag > MAX_BULK_LAG:
            raise busy("its requests are already behind")

    def check_room(self, size: int) -> None:
        """Refuse `size` more bytes of request bodies if too many are held."""
        if self.body_bytes + size > BODIES_AT_THE_LIMIT * self.limits.max_body_bytes:
            raise busy("it holds too many large requests")

    def open_session(self, start: Start) -> Session:
        self.admit()
        served = self.catalog.find(start.model)
        size = served.engine.empty.nbytes
        if self._streams >= self.limits.max_streams:
            raise busy(f"{self._streams} streams are open (--max-streams)")
        if self._state_bytes + size > self.limits.max_state_bytes:
            raise busy(f"its streams hold {self._state_bytes} bytes of state (--max-state-mb)")
        session = Session(start, served, self.scheduler, self.recorder)
        self._streams += 1
        self._state_bytes += size
        return session

    def close_session(self, session: Session) -> None:
        self._streams -= 1
        self._state_bytes -= session.served.engine.empty.nbytes
        session.close()


def busy(reason: str) -> ForeactError:
    return ForeactError(f"the server is busy: {reason}; try again shortly", code="busy")
