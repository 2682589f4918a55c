"""What foreact answers: the same types in process, on the wire and in the clients."""

from dataclasses import dataclass
from typing import Any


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
class Prediction:
    """One answer. Exactly one of `at`, `set` and `timeline` is filled: the one asked for."""

    model: str
    version: str
    observed: float
    current: Guess
    at: list[Moment] | None = None
    set: list[Onset] | None = None
    timeline: list[Span] | None = None

    def fields(self) -> dict[str, Any]:
        """The wire form, for `orjson.dumps`: outputs that were not asked for are left out."""
        return {name: value for name, value in vars(self).items() if value is not None}
