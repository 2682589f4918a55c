"""The alert rule: a pure function of a forecast and the watches that stand raised.

Serving, evaluation and the fitting of thresholds all call it. W counts watches.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from foreact.core.info import Signature
from foreact.core.manifest import Calibration
from foreact.core.question import Watch
from foreact.core.rows import Floats
from foreact.runtime.curves import Curves, Members, Times

Flags = NDArray[np.bool_]

WINDOW = (0.5, 2.0)
"""An alert is in time if the action begins between these multiples of the lead."""
DUE = 1.25
"""While the likely time in the window is past this multiple of the lead, an alert waits. A sharp
forecast would otherwise be raised at the window's far edge."""
CANCEL = 0.5
"""The share of the threshold under which a raised watch is cancelled."""


class Signals(NamedTuple):
    """What a forecast says of each watch. All are [B, W]."""

    probability: Floats
    """The chance that the first of its actions begins in the window."""
    soon: Floats
    """The chance that it begins before the window's end."""
    due: Flags
    under_way: Flags


class Watches:
    """A question's watches, as arrays."""

    def __init__(
        self,
        model: Signature,
        calibration: Calibration,
        watches: Sequence[Watch],
        groups: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        self.names = [watch.name for watch in watches]
        self.index = {name: position for position, name in enumerate(self.names)}
        self.members = Members(model.positions(watch.actions, groups) for watch in watches)
        self.thresholds = np.array(
            [watch.threshold or calibration.alert_threshold(watch.lead) for watch in watches]
        )
        self._seconds = np.outer([WINDOW[0], DUE, WINDOW[1]], [watch.lead for watch in watches])
        self.horizon = self._seconds.max(initial=0)
        """How far ahead they read a forecast."""
        self._times: tuple[bytes, Times] | None = None

    def signals(self, curves: Curves, begun: Floats | None = None) -> Signals:
        """`begun` is `curves.groups(self.members)`, for a caller who has it already."""
        if begun is None:
            begun = curves.groups(self.members)
        knots = curves.knots.tobytes()
        if self._times is None or self._times[0] != knots:
            self._times = knots, Times(curves.knots, self._seconds)
        early, middle, soon = self._times[1].read_each(begun).transpose(1, 0, 2)
        probability = np.maximum(soon - early, 0)
        due = 2 * (middle - early) >= probability
        return Signals(probability, soon, due, curves.under_way(self.members))


def transition(signals: Signals, thresholds: ArrayLike, raised: Flags) -> Flags:
    """Which watches stand raised after one answer, given those that did before."""
    rises, falls = _causes(signals, np.asarray(thresholds))
    return rises | (raised & ~falls)


def replay(signals: Signals, thresholds: ArrayLike) -> Flags:
    """`transition` after each of a stream's T answers, from none raised. With `thresholds`
    [..., W] or [..., 1], the result is [T, ..., W]."""
    thresholds = np.asarray(thresholds)
    spread = (slice(None), *[None] * (thresholds.ndim - 1))
    rises, falls = _causes(Signals._make(each[spread] for each in signals), thresholds)
    # A watch stands raised if the latest thing that happened to it was a rise, marked as odd.
    order = np.arange(2, 2 * len(rises) + 2, 2, dtype=np.int32)[spread][..., None]
    latest = np.maximum.accumulate(order * (rises | falls) + rises, axis=0)
    raised: Flags = latest % 2 == 1
    return raised


def _causes(signals: Signals, thresholds: NDArray[np.float64]) -> tuple[Flags, Flags]:
    rises = (signals.probability >= thresholds) & signals.due & ~signals.under_way
    return rises, (signals.soon < CANCEL * thresholds) | signals.under_way
