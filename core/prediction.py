"""What foreact answers: the same types in process, on the wire and in the clients."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

from pydantic import TypeAdapter


@dataclass
class Guess:
    action: str
    probability: float


@dataclass
class Moment:
    """The likeliest actions `horizon` seconds from now."""

    horizon: float
    actions: list[Guess]


@dataclass
class Onset:
    """The chance that an action begins within the horizon, and how many seconds from now."""

    action: str
    probability: float
    start: float


@dataclass
class Span:
    """A stretch of the timeline, in seconds from now, with its mean probability."""

    action: str
    start: float
    end: float
    probability: float


@dataclass
class Countdown:
    """The chance that an action, or the first of a group, begins within the horizon."""

    action: str
    probability: float
    seconds: list[float | None]
    """For each quantile, the time by which it has begun with that chance; None past the horizon."""


@dataclass
class Next:
    """When the action in progress ends, for each quantile, and what follows it."""

    seconds: list[float | None]
    actions: list[Guess]


@dataclass
class Alert:
    """A change in the state of a watch."""

    name: str
    state: Literal["raised", "began", "cancelled"]
    probability: float
    seconds: list[float | None]


@dataclass
class Prediction:
    """One answer. Only the outputs that were asked for are filled."""

    model: str
    version: str
    observed: float
    current: Guess
    at: list[Moment] | None = None
    set: list[Onset] | None = None
    timeline: list[Span] | None = None
    when: list[Countdown] | None = None
    next: Next | None = None
    alerts: list[Alert] | None = None
    familiar: float | None = None
    """The share of real, held-out moments that looked less usual to the model than this one."""

    def fields(self) -> dict[str, Any]:
        """The wire form, for `orjson.dumps`: outputs that were not asked for are left out."""
        return {name: value for name, value in vars(self).items() if value is not None}

    def _repr_html_(self) -> str:
        from foreact.core.display import prediction_html

        return prediction_html(self)


def read_prediction(fields: dict[str, Any]) -> Prediction:
    """The prediction in a server's reply. Fields that a newer server adds are passed over."""
    return _adapter().validate_python(fields)


def raised_after(raised: frozenset[str], alerts: Iterable[Alert] | None) -> frozenset[str]:
    """The names of the watches that stand raised once `alerts` have come."""
    for alert in alerts or ():
        raised = raised | {alert.name} if alert.state == "raised" else raised - {alert.name}
    return raised


@cache
def _adapter() -> TypeAdapter[Prediction]:
    return TypeAdapter(Prediction)
