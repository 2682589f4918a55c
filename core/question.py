"""What a caller asks, and how its frames sit in time."""

from typing import Annotated, Any, Literal, NotRequired, Self, TypedDict

import numpy as np
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)

from foreact.core.errors import quoted

MAX_HORIZONS = 1024
MIN_FPS, MAX_FPS = 0.001, 100_000.0
MAX_OFFSET = 2**48

Output = Literal["timeline", "set", "at", "when", "next"]
Horizon = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Horizons = Annotated[
    tuple[Horizon, ...], Field(min_length=1, max_length=MAX_HORIZONS, fail_fast=True)
]
Fps = Annotated[float, Field(ge=MIN_FPS, le=MAX_FPS, allow_inf_nan=False)]
Offset = Annotated[int, Field(ge=0, le=MAX_OFFSET)]


class Question(BaseModel):
    """The part of a request that is not frames. Hashable, so equal questions share work."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    horizon: Horizon | Horizons = Field(description="Seconds after now; for `at`, a list too.")
    output: Output = "timeline"
    top_k: int | None = Field(default=None, ge=1, description="For `at` (default 5) and `set`.")
    threshold: float | None = Field(
        default=None, ge=0, le=1, description="For `set`; 0.5 unless `top_k` is given."
    )
    exclude: tuple[str, ...] = Field(default=(), max_length=65_536, fail_fast=True)
    balanced: bool = Field(default=False, description="Weigh rare actions up.")

    @property
    def horizons(self) -> tuple[float, ...]:
        return self.horizon if isinstance(self.horizon, tuple) else (self.horizon,)

    @field_validator("horizon", mode="wrap")
    @classmethod
    def _one_message(cls, value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        value = value.tolist() if isinstance(value, np.ndarray) else value
        try:
            return handler(value)
        except ValueError:
            raise ValueError(
                f"expected seconds above 0, or a list of 1 to {MAX_HORIZONS} of them, "
                f"got {quoted(value)}"
            ) from None

    @model_validator(mode="after")
    def _only_at_takes_a_list(self) -> Self:
        if len(self.horizons) > 1 and self.output != "at":
            raise ValueError(
                f"horizon: expected one number for output {self.output!r}, got a list of "
                f"{len(self.horizons)}; only 'at' takes a list"
            )
        return self


class QuestionFields(TypedDict):
    """`Question` as the keyword arguments of `anticipate` and `stream`."""

    horizon: float | list[float] | tuple[float, ...]
    output: NotRequired[Output]
    top_k: NotRequired[int | None]
    threshold: NotRequired[float | None]
    exclude: NotRequired[list[str] | tuple[str, ...]]
    balanced: NotRequired[bool]


class Timing(BaseModel):
    """The rate of a stream's frames, and how many came before the first one sent."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    fps: Fps
    offset: Offset = 0


class Segment(BaseModel):
    """One action from `start` to `end`, in seconds from the start of its stream."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    action: str
    start: float = Field(ge=0, le=1e10, allow_inf_nan=False)
    end: float = Field(gt=0, le=1e10, allow_inf_nan=False)

    @model_validator(mode="after")
    def _ends_after_it_starts(self) -> Self:
        if self.end <= self.start:
            raise ValueError(f"expected an end after the start {self.start:g}, got {self.end:g}")
        return self
