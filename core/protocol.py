"""The messages of `/anticipate` and `/stream`, as the server and the clients share them.

Frames are declared but never walked here: `core.input.frames` checks them as whole arrays.
"""

from enum import IntEnum
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, SkipValidation, model_validator

from foreact.core.info import ModelInfo
from foreact.core.question import Fps, Offset, Question, Segment

NPY = "application/x-npy"
MAX_MESSAGE_BYTES = 8 << 20
MAX_FRAMES = 2_000_000
MAX_SEGMENTS = 5_000

Features = SkipValidation[list[list[float]] | None]
Labels = SkipValidation[list[str] | None]
Segments = Annotated[list[Segment], Field(max_length=MAX_SEGMENTS, fail_fast=True)]
StreamId = Annotated[str, Field(min_length=1, max_length=128)]


class Close(IntEnum):
    """Why the server closed a stream."""

    REFUSED = 1008
    TOO_LARGE = 1009
    RECONNECT = 1012
    BUSY = 1013


class Message(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Asking(Question):
    """A message that holds a question among other fields."""

    @property
    def question(self) -> Question:
        return Question(**{name: getattr(self, name) for name in _QUESTION_FIELDS})


_QUESTION_FIELDS = tuple(Question.model_fields)


class Window(Asking):
    """The body of `POST /anticipate`: exactly one of `features`, `labels` and `segments`."""

    model: str | None = Field(default=None, description="Optional where there is a default.")
    features: Features = Field(default=None, description="Rows of numbers, [T][D].")
    labels: Labels = Field(default=None, description="One action name a frame.")
    segments: Segments | None = None
    fps: Fps | None = Field(default=None, description="Required with `features` and `labels`.")
    offset: Offset = Field(default=0, description="Frames of the stream before the first sent.")


class Start(Asking):
    type: Literal["start"] = "start"
    model: str | None = None
    fps: Fps
    offset: Offset = 0
    answer_from: Offset = Field(default=0, description="Frames before this number are replay.")
    stream: StreamId | None = None
    record: bool = Field(default=True, description="False keeps it out of a server's recordings.")
    key: str | None = Field(default=None, repr=False)


class Partial(Message):
    """The trailing part of a step, pooled by the client. Used for one answer, never stored."""

    features: SkipValidation[list[float] | None] = None
    label: str | None = None
    seconds: float = Field(gt=0, allow_inf_nan=False)

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if (self.features is None) == (self.label is None):
            raise ValueError("expected exactly one of features and label")
        return self


class Frames(Message):
    type: Literal["frames"] = "frames"
    features: Features = None
    labels: Labels = None
    partial: Partial | None = None


class Query(Asking):
    """A whole question, which replaces the standing one."""

    type: Literal["query"] = "query"
    partial: Partial | None = None


class Truth(Message):
    type: Literal["truth"] = "truth"
    segments: Segments


class Reset(Message):
    type: Literal["reset"] = "reset"
    stream: StreamId | None = Field(default=None, description="A new id for what follows.")


class Models(BaseModel):
    """The body of `GET /models`."""

    models: list[ModelInfo]
    default: str | None = Field(description="The model that answers a request naming none.")


class Problem(BaseModel):
    code: str
    message: str


class Failure(BaseModel):
    """The body of every error response."""

    error: Problem


def failure(code: str, message: str) -> dict[str, Any]:
    return {"error": {"code": code, "message": message}}
