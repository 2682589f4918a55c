"""What a caller asks, and how its frames sit in time."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self, TypedDict, get_args

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)

from foreact.core.errors import quoted

MAX_HORIZONS = 1024
MAX_WATCHES = MAX_GROUPS = 1024
MAX_QUANTILES = 100
MAX_NAMES = 65_536
"""In one list, and in all groups and watches together."""
MIN_FPS, MAX_FPS = 0.001, 100_000.0
MAX_OFFSET = 2**48


def _sized(most: int, least: int = 1) -> Any:
    return Field(min_length=least, max_length=most, fail_fast=True)


class _HashableGroups(dict[str, tuple[str, ...]]):
    def __hash__(self) -> int:  # type: ignore[override]
        return hash(tuple(self.items()))


Output = Literal["timeline", "set", "at", "when", "next"]
Outputs = Annotated[tuple[Output, ...], _sized(2 * len(get_args(Output)), 0)]
Horizon = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Horizons = Annotated[tuple[Horizon, ...], _sized(MAX_HORIZONS)]
Quantiles = Annotated[tuple[Annotated[float, Field(gt=0, lt=1)], ...], _sized(MAX_QUANTILES)]
Title = Annotated[str, Field(min_length=1, max_length=128)]
Members = Annotated[tuple[str, ...], _sized(MAX_NAMES)]
Names = Annotated[tuple[str, ...], _sized(MAX_NAMES, 0)]
Groups = Annotated[
    dict[Title, Members], Field(max_length=MAX_GROUPS), AfterValidator(_HashableGroups)
]
Fps = Annotated[float, Field(ge=MIN_FPS, le=MAX_FPS, allow_inf_nan=False)]
Offset = Annotated[int, Field(ge=0, le=MAX_OFFSET)]

_EXPECTED = {
    "horizon": f"seconds above 0, or a list of 1 to {MAX_HORIZONS} of them",
    "output": f"one of {', '.join(get_args(Output))}, or a list of them",
    "quantiles": f"a list of 1 to {MAX_QUANTILES} numbers above 0 and below 1",
}


class Watch(BaseModel):
    """Ask for an alert about `lead` seconds before the first of `actions` begins."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: Title
    actions: Members = Field(description="Actions of the model, or names from `groups`.")
    lead: Horizon
    threshold: float | None = Field(
        default=None, gt=0, le=1, description="Default: the model's own, for this lead."
    )


class Question(BaseModel):
    """The part of a request that is not frames. Hashable, so equal questions share work."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    horizon: Horizon | Horizons | None = Field(
        default=None,
        description="Seconds after now; for `at`, a list too. With `when`, `next` or `watch` it "
        "may be left out, and is then `max_horizon`.",
    )
    output: Output | Outputs | None = Field(
        default=None,
        description="Default: `timeline`; `when` with `actions` or `groups`; none with `watch` "
        "and no `horizon`.",
    )
    top_k: int | None = Field(
        default=None, ge=1, description="For `at`, `when` and `next` (default 5), and `set`."
    )
    threshold: float | None = Field(
        default=None, ge=0, le=1, description="For `set`; the model's own unless `top_k` is given."
    )
    exclude: Names = ()
    balanced: bool = Field(default=False, description="Weigh rare actions up.")
    actions: Names = Field(default=(), description="For `when`. Default: the `top_k` likeliest.")
    groups: Groups | None = Field(default=None, description="For `when`: the first to begin.")
    quantiles: Quantiles = (0.1, 0.5, 0.9)
    watch: Annotated[tuple[Watch, ...], _sized(MAX_WATCHES, 0)] | None = None
    raised: Annotated[tuple[str, ...], _sized(MAX_WATCHES, 0)] | None = Field(
        default=None, description="The watches already raised. A stream keeps this itself."
    )

    @property
    def horizons(self) -> tuple[float, ...]:
        """Those given: none if the horizon was left out. Outputs other than `at` take the last
        in time."""
        if self.horizon is None:
            return ()
        return self.horizon if isinstance(self.horizon, tuple) else (self.horizon,)

    @property
    def outputs(self) -> tuple[Output, ...]:
        if self.output is not None:
            return self.output if isinstance(self.output, tuple) else (self.output,)
        if self.watch is not None and self.horizon is None and not self.actions:
            return ()
        return ("when",) if self.actions or self.groups else ("timeline",)

    def with_raised(self, raised: Sequence[str] | frozenset[str] | None) -> Self:
        """The same question with another `raised`, of which it keeps the names that it watches."""
        if raised is not None:
            raised = tuple(watch.name for watch in self.watch or () if watch.name in raised) or None
        return self if raised == self.raised else self.model_copy(update={"raised": raised})

    @field_validator(*_EXPECTED, mode="wrap")
    @classmethod
    def _one_message(
        cls, value: Any, handler: ValidatorFunctionWrapHandler, info: ValidationInfo
    ) -> Any:
        value = value.tolist() if isinstance(value, np.ndarray) else value
        try:
            return handler(value)
        except ValueError:
            expected = _EXPECTED[str(info.field_name)]
            raise ValueError(f"expected {expected}, got {quoted(value)}") from None

    @model_validator(mode="after")
    def _fields_agree(self) -> Self:
        outputs = self.outputs
        if self.watch is None:
            if not outputs:
                raise ValueError("output: expected at least one, or a watch, got an empty list")
            if self.horizon is None and "when" not in outputs and "next" not in outputs:
                raise ValueError(f"horizon is required for output {outputs[0]!r}")
        if len(self.horizons) > 1 and "at" not in outputs:
            raise ValueError(
                f"horizon: expected one number for output {quoted(self.output or 'timeline')}, "
                f"got a list of {len(self.horizons)}; only 'at' takes a list"
            )
        if self.watch or self.groups or self.raised:
            self._check_names()
        return self

    def _check_names(self) -> None:
        watches, groups = self.watch or (), self.groups or {}
        names = Counter(watch.name for watch in watches)
        if len(names) < len(watches):
            twice = names.most_common(1)[0][0]
            raise ValueError(f"watch: expected different names, got {quoted(twice)} twice")
        if unknown := set(self.raised or ()) - names.keys():
            raise ValueError(f"raised: expected names from `watch`, got {quoted(min(unknown))}")
        members = sum(map(len, groups.values()))
        for watch in watches:
            members += sum(len(groups.get(name, (name,))) for name in watch.actions)
        if members > MAX_NAMES:
            raise ValueError(
                f"expected at most {MAX_NAMES} actions in all groups and watches, got {members}"
            )


class QuestionFields(TypedDict, total=False):
    """`Question` as the keyword arguments of `anticipate` and `stream`."""

    horizon: float | Sequence[float] | None
    output: Output | Sequence[Output] | None
    top_k: int | None
    threshold: float | None
    exclude: Sequence[str]
    balanced: bool
    actions: Sequence[str]
    groups: Mapping[str, Sequence[str]] | None
    quantiles: Sequence[float]
    watch: Sequence[Watch | Mapping[str, Any]] | None
    raised: Sequence[str] | None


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
