"""Streams that have an id, and who follows each. Nothing here waits for a follower."""

from collections import deque
from collections.abc import Awaitable
from typing import Any, NamedTuple, Protocol

import numpy as np
import orjson
from cachetools import TTLCache

from foreact.core.info import ModelInfo
from foreact.core.prediction import Alert, Prediction
from foreact.core.protocol import ListedStream
from foreact.core.rows import Rows
from foreact.runtime.forecaster import Forecaster
from foreact.server.recent_alerts import RecentAlerts

PAST_SEGMENTS = 256
KEPT_REPLY_BYTES = 8 << 10
REMEMBERED_ALERTS, REMEMBERED_SECONDS = 1 << 15, 600


class Event(NamedTuple):
    kind: str
    """`past`, `closed`, `prediction`, or `alerts`: a prediction that may not be skipped."""
    data: bytes
    id: int = 0
    """For `alerts`: a follower that comes back names the last one that it got."""


CLOSED = Event("closed", b"{}")


class Follower(Protocol):
    def offer(self, event: Event) -> None: ...


class Sender:
    """What followers may know of the activity that one connection is sending."""

    def __init__(
        self, stream: str, activity: str | None, forecaster: Forecaster, observed: float
    ) -> None:
        self.stream, self.activity, self.observed = stream, activity, observed
        self.may_repeat = activity is not None or observed > 0
        """Whether it can be told from a new activity, when it sends a message again."""
        self.model: ModelInfo = forecaster.engine.info
        self.announced: object = None
        """The plan as of which its followers were told the past. None if they need it again."""
        self.forecaster = forecaster
        self._segments: deque[list[Any]] = deque(maxlen=PAST_SEGMENTS)
        self._reply: bytes | None = None

    def note_labels(self, steps: Rows, stop: int) -> None:
        """A label model's past is what it was sent. `steps` end before step number `stop`."""
        model = self.model
        if steps.ndim == 2:
            steps = steps[:, : model.feature_dim - len(model.parallel)].argmax(1)
        firsts = [0] if len(steps) == 1 else np.flatnonzero(np.diff(steps, prepend=-1)).tolist()
        for first in firsts[-PAST_SEGMENTS:]:
            self._begin(model.actions[steps[first]], (stop - len(steps) + first) * model.step)
        self.observed = stop * model.step
        if len(firsts) > 1:
            self.announced = None  # One prediction cannot show them all.

    def note(self, prediction: Prediction, reply: bytes) -> None:
        if self.model.input == "features" and prediction.observed > self.observed:
            self._begin(prediction.current.action, self.observed)
        self.observed = max(self.observed, prediction.observed)
        self._reply = reply if len(reply) <= KEPT_REPLY_BYTES else None

    def listing(self) -> dict[str, Any]:
        return {"stream": self.stream, "model": self.model.name, "observed": self.observed}

    def past(self) -> Event:
        ends = [*(start for _, start in self._segments), self.observed][1:]
        fields = self.listing() | {
            "activity": self.activity,
            "segments": [
                {"action": action, "start": start, "end": end}
                for (action, start), end in zip(self._segments, ends, strict=True)
            ],
            "question": self.forecaster.plan.question.model_dump(exclude_defaults=True),
            "raised": sorted(self.forecaster.raised),
            "prediction": self._reply and orjson.Fragment(self._reply),
        }
        return Event("past", orjson.dumps(fields))

    def _begin(self, action: str, start: float) -> None:
        if not self._segments or self._segments[-1][0] != action:
            self._segments.append([action, start])


class Channels:
    """Of several open streams with one id, the newest is followed: the others are usually its
    own earlier connections, which have not yet timed out."""

    def __init__(self) -> None:
        self._senders: dict[str, list[Sender]] = {}
        self._followers: dict[str, set[Follower]] = {}
        self._alerts: TTLCache[int, bool] = TTLCache(REMEMBERED_ALERTS, REMEMBERED_SECONDS)
        self._recent = RecentAlerts()

    async def start(self) -> None:
        """The event loop is running."""

    async def stop(self) -> None:
        """The last stream has closed."""

    def listed(self) -> list[ListedStream]:
        return [ListedStream(**senders[-1].listing()) for senders in self._senders.values()]

    def open(self, sender: Sender) -> None:
        self._senders.setdefault(sender.stream, []).append(sender)

    def close(self, sender: Sender) -> None:
        senders = self._senders[sender.stream]
        senders.remove(sender)
        if senders:
            senders[-1].announced = None
        else:
            del self._senders[sender.stream]
            self._announce(sender.stream, CLOSED)

    def publish(
        self, sender: Sender, prediction: Prediction, reply: bytes
    ) -> Awaitable[object] | None:
        """Pass a reply on. Whatever this returns is awaited before the sender gets it."""
        sender.note(prediction, reply)
        if self._senders[sender.stream][-1] is not sender:
            return None
        alerts, observed = [], prediction.observed
        # A sender that missed a reply gets its alerts again, but the followers did not miss them.
        for alert in prediction.alerts or ():
            known = self._remember(sender.stream, sender.activity, observed, alert)
            if not (known and sender.may_repeat):
                alerts.append(alert)
        if len(alerts) < len(prediction.alerts or ()):
            reply = orjson.dumps(orjson.loads(reply) | {"alerts": alerts})
        if alerts:
            event = Event("alerts", reply, self._recent.next_id())
        else:
            event = Event("prediction", reply)
        delivery = self._pass_on(sender, observed, alerts, event)
        if sender.announced is not sender.forecaster.plan:
            sender.announced = sender.forecaster.plan
            self.tell_past(sender.stream)
        return delivery

    def follow(self, stream: str, follower: Follower, after: int | None) -> int:
        """It first gets the alerts `after` an id. Gives the id as of which it follows."""
        self._followers.setdefault(stream, set()).add(follower)
        if after is None:
            return self._recent.next_id()
        for number, reply in self._recent.after(stream, after):
            follower.offer(Event("alerts", reply, number))
        return after

    def unfollow(self, stream: str, follower: Follower) -> None:
        self._followers[stream].remove(follower)
        if not self._followers[stream]:
            del self._followers[stream]

    def tell_past(self, stream: str, follower: Follower | None = None) -> None:
        """To one follower, or to all."""
        if senders := self._senders.get(stream):
            if follower is not None:
                follower.offer(senders[-1].past())
            elif self._is_followed(stream):
                self._announce(stream, senders[-1].past())

    def _is_followed(self, stream: str) -> bool:
        return stream in self._followers

    def _remember(self, stream: str, activity: str | None, observed: float, alert: Alert) -> bool:
        """Whether this alert was passed on before."""
        key = hash((stream, activity, round(observed, 6), alert.name, alert.state))
        known, self._alerts[key] = key in self._alerts, True
        return known

    def _pass_on(
        self, sender: Sender, observed: float, alerts: list[Alert], event: Event
    ) -> Awaitable[object] | None:
        self._offer(sender.stream, event)
        return None

    def _announce(self, stream: str, event: Event) -> None:
        self._offer(stream, event)

    def _offer(self, stream: str, event: Event) -> None:
        """To the followers on this replica."""
        if event.id:
            self._recent.add(stream, event.id, event.data)
        for follower in self._followers.get(stream, ()):
            follower.offer(event)
