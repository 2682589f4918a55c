"""`--mqtt`: channels that also reach a broker's subscribers, and the other replicas."""

import asyncio
import os
from collections.abc import Awaitable
from contextlib import suppress

import orjson
from cachetools import LRUCache, TTLCache

from foreact.core.mqtt import ROOT, Broker, read_topic, topic
from foreact.core.prediction import Alert
from foreact.core.protocol import ListedStream, Streams
from foreact.server import metrics
from foreact.server.channels import Channels, Event, Follower, Sender

# No stream's id is written like this, since `topic` escapes a percent sign.
LISTS = f"{ROOT}/%replicas/"
LIST_SECONDS = 1.0
RECEIPT_SECONDS = 0.05
FOLLOWED = ("prediction", "past", "closed")


class MqttChannels(Channels):
    """A replica takes every alert from the broker, and the rest only of streams that it follows."""

    def __init__(self, url: str) -> None:
        super().__init__()
        self._broker = Broker(url)
        self._list_topic = LISTS + os.urandom(8).hex()
        self._lists: TTLCache[str, bytes] = TTLCache(1024, 4 * LIST_SECONDS)
        self._echoes = LRUCache[int, int](1 << 14)
        """How often each message that this replica's followers already have will come back."""
        metrics.BROKER_DISCONNECTED.set_function(lambda: not self._broker.connected)

    async def start(self) -> None:
        for pattern in (f"{LISTS}+", *(f"{ROOT}/+/{leaf}" for leaf in ("alerts", "kept", "ask"))):
            self._broker.subscribe(pattern)
        self._broker.start(self._receive, on_connect=self._ask_again)
        self._listing = asyncio.create_task(self._keep_listing())

    async def stop(self) -> None:
        self._listing.cancel()
        self._publish_list()
        await self._broker.close()

    def listed(self) -> list[ListedStream]:
        streams: list[ListedStream] = []
        for listing in self._lists.values():
            with suppress(ValueError):
                streams += Streams.model_validate_json(listing).streams
        return list({each.stream: each for each in (*streams, *super().listed())}.values())

    def follow(self, stream: str, follower: Follower, after: int | None) -> int:
        if stream not in self._followers:
            for leaf in FOLLOWED:
                self._broker.subscribe(topic(stream, leaf))
        return super().follow(stream, follower, after)

    def unfollow(self, stream: str, follower: Follower) -> None:
        super().unfollow(stream, follower)
        if stream not in self._followers:
            for leaf in FOLLOWED:
                self._broker.unsubscribe(topic(stream, leaf))

    def tell_past(self, stream: str, follower: Follower | None = None) -> None:
        if stream in self._senders:
            super().tell_past(stream, follower)
        else:
            self._broker.publish(topic(stream, "ask"), b"")

    def _is_followed(self, stream: str) -> bool:
        return True

    def _pass_on(
        self, sender: Sender, observed: float, alerts: list[Alert], event: Event
    ) -> Awaitable[object] | None:
        super()._pass_on(sender, observed, alerts, event)
        name = self._expecting_echo(sender.stream, "prediction", reply := event.data)
        if not alerts:
            self._broker.publish(name, reply)
            return None
        self._broker.deliver(name, reply)
        kept = {"from": self._list_topic, "id": event.id, "prediction": orjson.Fragment(reply)}
        self._broker.deliver(topic(sender.stream, "kept"), orjson.dumps(kept))
        fields = {"observed": observed, "activity": sender.activity, "alerts": alerts}
        message = orjson.dumps(sender.listing() | fields)
        receipt = self._broker.deliver(topic(sender.stream, "alerts"), message)
        # Once the sender has an alert, no replica will raise it again. So the broker gets it first.
        return asyncio.wait([receipt], timeout=RECEIPT_SECONDS) if self._broker.connected else None

    def _announce(self, stream: str, event: Event) -> None:
        super()._announce(stream, event)
        self._broker.publish(self._expecting_echo(stream, event.kind, event.data), event.data)

    def _expecting_echo(self, stream: str, leaf: str, payload: bytes) -> str:
        name = topic(stream, leaf)
        if stream in self._followers:
            key = hash((name, payload))
            self._echoes[key] = self._echoes.get(key, 0) + 1
        return name

    def _receive(self, name: str, payload: bytes, retained: bool) -> None:
        if retained or name == self._list_topic:
            return
        if name.startswith(LISTS):
            self._lists[name] = payload
        elif echoes := self._echoes.pop(key := hash((name, payload)), 0):
            if echoes > 1:
                self._echoes[key] = echoes - 1
        else:
            # Any program may publish on these topics.
            with suppress(ValueError, LookupError, TypeError, AttributeError):
                self._take(*read_topic(name), payload)

    def _take(self, stream: str, leaf: str, payload: bytes) -> None:
        if leaf == "ask":
            return super().tell_past(stream)
        fields = orjson.loads(payload)
        if leaf == "alerts":
            for alert in fields["alerts"]:
                self._remember(stream, fields["activity"], fields["observed"], Alert(**alert))
        elif leaf == "kept":
            if fields["from"] != self._list_topic:
                reply = orjson.dumps(fields["prediction"])
                self._offer(stream, Event("alerts", reply, int(fields["id"])))
        elif not fields.get("alerts") and (leaf != "closed" or stream not in self._senders):
            self._offer(stream, Event(leaf, orjson.dumps(fields)))
        return None

    def _ask_again(self) -> None:
        self._echoes.clear()
        for stream in self._followers:
            self.tell_past(stream)

    async def _keep_listing(self) -> None:
        while True:
            self._publish_list()
            await asyncio.sleep(LIST_SECONDS)

    def _publish_list(self) -> None:
        streams = [senders[-1].listing() for senders in self._senders.values()]
        self._broker.publish(self._list_topic, orjson.dumps({"streams": streams}))
