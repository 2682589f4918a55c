"""What every stream has in common, in process or over the network: how it hands out predictions."""

import threading
import time
from collections import deque
from dataclasses import dataclass, field, replace
from typing import Any

from foreact.core.info import ModelInfo
from foreact.core.input.intake import Intake
from foreact.core.prediction import Alert, Prediction

MAX_UNREAD_ALERTS = 100_000


@dataclass(kw_only=True)
class LivePrediction(Prediction):
    """A stream's prediction. The flags compare it with the one that the caller got before."""

    new_activity: bool = False
    """A reset or a long gap came in between, and `observed` counts from there."""
    new_version: bool = False
    """The stream resumed on another version of the model."""
    taken: float = field(compare=False, repr=False)
    """When its newest frame was handed over, by `time.monotonic`."""

    @property
    def age(self) -> float:
        """Seconds since its "now". Take them off any countdown."""
        return time.monotonic() - self.taken

    def fields(self) -> dict[str, Any]:
        fields = super().fields()
        del fields["taken"]
        return {name: value for name, value in fields.items() if value is not False}


class LiveStream:
    """A caller may miss predictions, but each alert comes with the next one that it does get."""

    def __init__(self, info: ModelInfo, intake: Intake) -> None:
        self.info = info
        """The model that gave the newest answer."""
        self._intake = intake
        self._newest: tuple[int, LivePrediction] | None = None
        self._seen = intake.activity, info.version
        self._handed: LivePrediction | None = None
        self._unread: deque[tuple[Alert, float]] = deque(maxlen=MAX_UNREAD_ALERTS)
        self._handing = threading.RLock()

    @property
    def observed(self) -> float:
        """Seconds from the start of the activity to the end of the last frame taken."""
        return self._intake.pooler.observed

    def latest(self, *, max_age: float | None = None) -> LivePrediction | None:
        """This activity's newest prediction, unless it is older than `max_age`. Never waits.

        Its `alerts` are all that the caller has not yet got.
        """
        with self._handing:
            if self._newest is None:
                return None
            activity, prediction = self._newest
            stale = max_age is not None and prediction.age > max_age
            if stale or activity != self._intake.activity:
                return None
            return self._hand_over(activity, prediction)

    def _keep(self, answer: Prediction, intake: Intake) -> tuple[int, LivePrediction]:
        """Make `answer`, which is as of `intake`, the newest."""
        assert intake.taken is not None
        prediction = LivePrediction(**vars(answer), taken=intake.taken)
        prediction.observed = intake.pooler.observed
        with self._handing:
            self._keep_alerts(prediction)
            self._newest = newest = intake.activity, prediction
        return newest

    def _keep_alerts(self, answer: Prediction) -> None:
        if answer.alerts:
            with self._handing:
                self._unread.extend((alert, answer.observed) for alert in answer.alerts)

    def _hand_over(self, activity: int, prediction: LivePrediction) -> LivePrediction:
        with self._handing:
            if prediction is not self._handed:
                prediction.new_activity = activity != self._seen[0]
                prediction.new_version = prediction.version != self._seen[1]
                self._seen, self._handed = (activity, prediction.version), prediction
            if not (self._unread or prediction.alerts):
                return prediction
            alerts = [_aged(alert, prediction.observed - then) for alert, then in self._unread]
            self._unread.clear()
            return replace(prediction, alerts=alerts)

    def _restart(self) -> None:
        """Begin the next activity, with no alert left over from this one."""
        with self._handing:
            self._intake = self._intake.restarted()
            self._unread.clear()


def _aged(alert: Alert, seconds: float) -> Alert:
    """`alert` with its times counted from so many `seconds` later."""
    if seconds <= 0:
        return alert
    times = [None if it is None else max(it - seconds, 0) for it in alert.seconds]
    return replace(alert, seconds=times)
