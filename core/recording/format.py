"""How a recorded stream is stored.

A part is consecutive frames of one activity that came over one connection. It has two files, which
only ever grow: `.frames` has rows of one size, and `.jsonl` a `PartHeader` and then `Remark`s.
Whatever a crash or a full disk cuts off, the whole rows and lines before the cut are sound.
"""

import secrets
from datetime import datetime
from functools import cached_property
from typing import Any, Literal

import numpy as np
from pydantic import AwareDatetime, BaseModel, Field

from foreact.core.dataset import UNLABELLED, Pooled
from foreact.core.info import Backbone
from foreact.core.question import Fps, Segment
from foreact.core.rows import Rows

FORMAT = 2
STREAMS = "streams"
INDEX = ".streams-index.jsonl"
"""A `Listing` of every part ever begun. It lies beside `STREAMS`, so it stays when parts move."""
MAX_HOLE_SECONDS = 10.0
"""A replica that is killed loses its last frames. A longer hole begins another recording."""


class Listing(BaseModel):
    stream: str
    id: str = Field(description="Unique, and in the order of time. It is also the files' name.")


class PartHeader(Listing):
    format: int = FORMAT
    started: AwareDatetime
    activity: str = Field(description="Parts of a stream with the same one are one activity.")
    from_client: bool = Field(description="Else the server made `activity`, for this connection.")
    first: int = Field(ge=0, description="The stream's number for the part's first frame.")
    replayed: int = Field(default=0, ge=0, description="How many of its first frames are replay.")
    fps: Fps
    input: Literal["features", "labels"]
    width: int = Field(ge=1, description="The model's `feature_dim`.")
    pooled: Pooled | None = None
    actions: tuple[str, ...]
    parallel: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    backbone: Backbone | None = None

    @cached_property
    def row(self) -> np.dtype[Any]:
        """Numbers, or a label: a position in `actions` and a bit for each of `parallel`."""
        if self.input == "labels":
            return np.dtype([("action", "<i4"), ("flags", "u1", (-(-len(self.parallel) // 8),))])
        statistics = len(self.pooled.statistics) if self.pooled else 1
        return np.dtype(("<f4", (self.width * statistics,)))

    def encode(self, frames: Rows) -> bytes:
        """Class scores are stored as their likeliest action."""
        if self.input == "features":
            return frames.astype("<f4", copy=False).tobytes()
        rows = np.zeros(len(frames), self.row)
        if frames.ndim == 1:
            rows["action"] = frames
        else:
            scores, flags = np.hsplit(frames, [self.width - len(self.parallel)])
            rows["action"] = np.where(scores.any(1), scores.argmax(1), UNLABELLED)
            rows["flags"] = np.packbits(flags >= 0.5, axis=1)
        return rows.tobytes()


class Remark(BaseModel):
    """What a client said of its frames: a `truth`, or a `reset`."""

    truth: list[Segment] = []
    ended: int | None = Field(default=None, description="The count of frames at a reset.")


def new_id(started: datetime) -> str:
    return f"{started:%Y%m%dT%H%M%S}-{started.microsecond // 1000:03}{secrets.token_hex(3)}"


def line(fields: BaseModel) -> bytes:
    return fields.model_dump_json().encode() + b"\n"
