"""How much work a replica has taken on, and whether it takes more."""

from foreact.core.errors import ForeactError
from foreact.server import metrics
from foreact.server.catalog import Catalog
from foreact.server.failures import busy
from foreact.server.scheduler import Scheduler
from foreact.server.settings import MB, Limits

MAX_LIVE_LAG = 1.0
MAX_BULK_LAG = 2.0
BODIES_AT_THE_LIMIT = 4
# Sockets that have not started a stream yet, beyond --max-streams.
SPARE_SOCKETS = 1024


class Admission:
    """Each `check_` raises the refusal. Whoever is let in adds to the counts, and takes off."""

    def __init__(self, limits: Limits, catalog: Catalog, scheduler: Scheduler) -> None:
        self._limits, self._catalog, self._scheduler = limits, catalog, scheduler
        self.draining = False
        self.sockets = self.streams = self.state_bytes = self.followers = 0
        self.requests = 0
        """Requests with a body, between their first byte and their answer."""
        self.body_bytes = 0
        metrics.MAX_STREAMS.set(limits.max_streams)
        metrics.OPEN_STREAMS.set_function(lambda: self.streams)
        metrics.STATE_BYTES.set_function(lambda: self.state_bytes)
        metrics.FOLLOWERS.set_function(lambda: self.followers)
        metrics.READY.set_function(lambda: bool(catalog.models) and not self.draining)

    def check_ready(self) -> None:
        if self.draining:
            raise ForeactError("this replica is shutting down; try again", code="draining")
        if not self._catalog.models:
            raise ForeactError("no model has been published yet", code="not_ready")

    def check_request(self) -> None:
        self._check_keeping_up()
        if self.requests >= self._limits.max_queue:
            raise busy(f"{self.requests} requests are waiting (--max-queue)")
        # Heavy requests share the lane, so a full queue of them would all outlast their callers.
        if self._scheduler.bulk.lag > MAX_BULK_LAG:
            raise busy("its requests are already behind")

    def check_body(self, more: int) -> None:
        if self.body_bytes + more > BODIES_AT_THE_LIMIT * self._limits.max_body_mb * MB:
            raise busy("it holds too many large requests")

    def check_socket(self) -> None:
        if self.sockets >= self._limits.max_streams + SPARE_SOCKETS:
            raise busy("too many sockets are open")

    def check_stream(self) -> None:
        self._check_keeping_up()
        if self.streams >= self._limits.max_streams:
            raise busy(f"{self.streams} streams are open (--max-streams)")

    def check_state(self, more: int) -> None:
        if more > 0 and self.state_bytes + more > self._limits.max_state_mb * MB:
            raise busy(f"its streams hold {self.state_bytes} bytes of state (--max-state-mb)")

    def check_follower(self) -> None:
        self.check_ready()
        if self.followers >= self._limits.max_followers:
            raise busy(f"{self.followers} followers are connected (--max-followers)")

    def _check_keeping_up(self) -> None:
        """Refuse new work before it slows the streams that are already open."""
        self.check_ready()
        if self._scheduler.live.lag > MAX_LIVE_LAG:
            raise busy("its open streams are already behind")
