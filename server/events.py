"""`GET /streams/ID/events`: one follower's server-sent events."""

import asyncio
import time
from collections import deque
from urllib.parse import parse_qsl

from pydantic import BaseModel
from starlette.types import Receive, Scope, Send

from foreact.core.errors import parse
from foreact.core.protocol import StreamId
from foreact.server import metrics
from foreact.server.channels import Event
from foreact.server.replica import Replica

SKIP_BYTES = 64 << 10
"""A follower with more than this unsent skips to the newest prediction."""
MAX_BYTES = 512 << 10
"""One with this much that may not be skipped is cut off."""
KEEP_ALIVE_SECONDS = 15.0
LOOK_SECONDS = 0.5

_HEADERS = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),  # Or nginx would hold events back.
]


class Following(BaseModel):
    stream: StreamId
    past: bool = False
    after: int | None = None


class EventStream:
    def __init__(self, replica: Replica, scope: Scope) -> None:
        stream = scope["path"].removeprefix("/streams/").removesuffix("/events")
        query = dict(parse_qsl(scope["query_string"].decode(errors="replace")))
        if last := dict(scope["headers"]).get(b"last-event-id"):
            query["after"] = last.decode(errors="replace")
        self._asked = parse(Following, query | {"stream": stream})
        self._replica = replica
        self._unsent: deque[Event] = deque()
        self._size = 0
        self._skipped = False
        self._over = scope["method"] == "HEAD"
        self._news = asyncio.Event()

    def offer(self, event: Event) -> None:
        if self._over or (event.kind in ("past", "closed") and not self._asked.past):
            return
        if self._size > SKIP_BYTES:
            self._unsent = deque(each for each in self._unsent if each.kind == "alerts")
            self._size, self._skipped = sum(len(each.data) for each in self._unsent), True
            if self._size > MAX_BYTES:
                metrics.REJECTIONS.labels("slow_reader").inc()
                self._over = True
                return
        self._unsent.append(event)
        self._size += len(event.data)
        self._news.set()

    async def run(self, receive: Receive, send: Send) -> None:
        admission, channels = self._replica.admission, self._replica.channels
        admission.check_follower()
        admission.followers += 1
        after = channels.follow(self._asked.stream, self, self._asked.after)
        watcher = asyncio.create_task(self._watch(receive))
        try:
            await send({"type": "http.response.start", "status": 200, "headers": _HEADERS})
            self._skipped, start = True, b"id: %d\n\n" % after
            while not self._over or self._unsent:
                body, start = start + self._take(), b""
                await send({"type": "http.response.body", "body": body, "more_body": True})
                if not self._over:
                    await self._news.wait()
            await send({"type": "http.response.body"})
        finally:
            watcher.cancel()
            channels.unfollow(self._asked.stream, self)
            admission.followers -= 1

    def _take(self) -> bytes:
        """All that is unsent, or else a comment that shows that the link is alive."""
        if self._skipped and self._asked.past:
            self._replica.channels.tell_past(self._asked.stream, self)
        events, self._unsent, self._size, self._skipped = self._unsent, deque(), 0, False
        self._news.clear()
        return b"".join(map(_encode, events)) or b":\n\n"

    async def _watch(self, receive: Receive) -> None:
        """End when the follower leaves, or once a replica that is stopping has no stream left."""
        admission, woken = self._replica.admission, time.monotonic()
        await receive()
        hangup = asyncio.ensure_future(receive())
        try:
            while not hangup.done() and not (admission.draining and not admission.streams):
                await asyncio.wait([hangup], timeout=LOOK_SECONDS)
                if time.monotonic() > woken + KEEP_ALIVE_SECONDS:
                    woken = time.monotonic()
                    self._news.set()
        finally:
            hangup.cancel()
            self._over = True
            self._news.set()


def _encode(event: Event) -> bytes:
    if event.kind in ("past", "closed"):
        return b"event: %s\ndata: %s\n\n" % (event.kind.encode(), event.data)
    return (b"id: %d\n" % event.id if event.id else b"") + b"data: %s\n\n" % event.data
