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
MAX_VOCABULARY = 65_536

Features = SkipValidation[list[list[float]] | None]
Labels = SkipValidation[list[str | list[str]] | None]
Segments = Annotated[list[Segment], Field(max_length=MAX_SEGMENTS, fail_fast=True)]
StreamId = Annotated[str, Field(min_length=1, max_length=128)]
ActivityId = Annotated[str, Field(min_length=1, max_length=64)]
Vocabulary = Annotated[
    tuple[str, ...], Field(min_length=1, max_length=MAX_VOCABULARY, fail_fast=True)
]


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


class Opening(Asking):
    """What a request and a stream both say first: the question, the model, and how rows read."""

    model: str | None = Field(default=None, description="Optional where there is a default.")
    offset: Offset = Field(default=0, description="Frames of the stream before the first sent.")
    pooled: bool = Field(default=False, description="Each row is a whole step, already pooled.")
    vocabulary: Vocabulary | None = Field(
        default=None, description="For a label model: the action that each column stands for."
    )


class Window(Opening):
    """The body of `POST /anticipate`: exactly one of `features`, `labels` and `segments`."""

    features: Features = Field(default=None, description="Rows of numbers, [T][D].")
    labels: Labels = Field(default=None, description="For each frame, an action name or a list.")
    segments: Segments | None = None
    fps: Fps | None = Field(default=None, description="Required with `features` and `labels`.")


class Start(Opening):
    type: Literal["start"] = "start"
    fps: Fps
    answer_from: Offset = Field(default=0, description="Frames before this number are replay.")
    stream: StreamId | None = Field(default=None, description="The name that others see.")
    activity: ActivityId | None = Field(
        default=None, description="Random; new for each activity, and the same when it resumes."
    )
    record: bool = Field(default=True, description="False keeps it out of a server's recordings.")
    key: str | None = Field(default=None, repr=False)


class Partial(Message):
    """The trailing part of a step, pooled by the client. Used for one answer, never stored."""

    features: SkipValidation[list[float] | None] = None
    label: str | list[str] | None = None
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
    activity: ActivityId | None = None


class FileOptions(Message):
    """The query of `POST /steps`, whose body is a file."""

    model: str | None = None
    name: str = Field(min_length=1, max_length=255)
    fps: Fps | None = None
    layout: Literal["TD", "DT"] | None = None


class Models(BaseModel):
    """The body of `GET /models`."""

    models: list[ModelInfo]
    default: str | None = Field(description="The model that answers a request naming none.")
    vocabularies: dict[str, list[tuple[str, ...]]] = Field(
        default={}, description="By model: the columns of other versions' class scores."
    )


class ListedStream(BaseModel):
    stream: str
    model: str
    observed: float


class Streams(BaseModel):
    """The body of `GET /streams`: the open streams that have an id."""

    streams: list[ListedStream]


class Problem(BaseModel):
    code: str
    message: str


class Failure(BaseModel):
    """The body of every error response."""

    error: Problem


def failure(code: str, message: str) -> dict[str, Any]:
    return {"error": {"code": code, "message": message}}
