"""A stream's frames as its caller sends them, counted or timed, turned into steps."""

import logging
import time
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from foreact.core.errors import InputError, parse, quoted
from foreact.core.info import Signature
from foreact.core.input.frames import Segments, check_frames
from foreact.core.input.labels import Labels
from foreact.core.input.steps import Observation, Pooler
from foreact.core.input.timestamps import TICK, Times, check_times, frame_numbers
from foreact.core.question import Segment, Timing
from foreact.core.rows import Rows, one_hot

DEFAULT_GAP = 30.0
LONGEST_GAP = 86_400.0

log = logging.getLogger("foreact.stream")


class Update(NamedTuple):
    """What frames add to one activity. The activities of a stream are counted from 0."""

    activity: int
    observation: Observation


class Clock(NamedTuple):
    """Where an activity sits on the caller's clock."""

    origin: float
    """The time of frame 0."""
    newest: float


class Intake(NamedTuple):
    """A value: a stream that keeps the old one until its work succeeds loses nothing to errors."""

    model: Signature
    fps: float | None
    max_gap: float
    pooler: Pooler
    activity: int = 0
    taken: float | None = None
    """When this activity's newest frame was handed over, by `time.monotonic`."""
    clock: Clock | None = None

    @classmethod
    def start(
        cls, model: Signature, *, fps: float | None, offset: int, max_gap: float | None
    ) -> Self:
        if fps is None and offset:
            raise InputError("offset: expected none without fps, which says how long frames last")
        if fps is None and len(model.statistics) > 1:
            rate = model.fps
        else:
            rate = 1 / TICK if fps is None else fps
        if max_gap is None:
            # Readings without a rate may come only when something changes.
            max_gap = DEFAULT_GAP if fps is not None else max(DEFAULT_GAP, model.context)
        elif not isinstance(max_gap, int | float) or not 0 < max_gap <= LONGEST_GAP:
            raise InputError(
                f"max_gap: expected seconds above 0, up to {LONGEST_GAP:g}, got {quoted(max_gap)}"
            )
        timing = parse(Timing, {"fps": rate, "offset": offset})
        return cls(model, fps, max_gap, Pooler.of(model, timing))

    def push(
        self,
        features: ArrayLike | None,
        labels: Labels | None,
        times: ArrayLike | None,
        *,
        keep: int | None = None,
    ) -> tuple["Intake", list[Update]]:
        """The intake after these frames, and an update for each activity that they belong to."""
        frames = check_frames(self.model, features, labels)
        if self.taken is not None and (times is None) != (self.clock is None):
            raise InputError("times: expected them with all frames of an activity, or with none")
        if times is not None:
            return self._push_timed(one_hot(frames, self.model.feature_dim), times)
        if self.fps is None:
            raise InputError("expected times with the frames, or an fps when the stream is opened")
        pooler, steps = self.pooler.take(frames, keep=keep)
        intake = Intake(self.model, self.fps, self.max_gap, pooler, self.activity, time.monotonic())
        return intake, [Update(self.activity, _observe(pooler, steps))]

    def restarted(self) -> "Intake":
        """The intake at the beginning of the next activity."""
        pooler = self.pooler.at(0)
        return Intake(self.model, self.fps, self.max_gap, pooler, self.activity + 1)

    def now(self) -> Observation:
        """What a question asked between frames is answered from."""
        if self.taken is None:
            raise InputError("expected frames before a query, got no frames")
        return Observation(np.empty(0, np.intp), self.pooler.partial, self.pooler.observed)

    def check_truth(self, segments: Segments) -> list[Segment]:
        checked = [parse(Segment, segment) for segment in segments]
        now = self.pooler.observed
        if (end := max((segment.end for segment in checked), default=0)) > now + TICK:
            raise InputError(f"segments: expected none past now, {now:g} s, got an end of {end:g}")
        return checked

    def _push_timed(self, frames: Rows, given: ArrayLike) -> tuple["Intake", list[Update]]:
        newest = None if self.clock is None else self.clock.newest
        times = check_times(given, len(frames), newest=newest, slack=self.model.step)
        before = np.concatenate([times[:1] if newest is None else [newest], times[:-1]])
        gaps = times - before - 1 / self.pooler.fps
        intake, updates = self, []
        for begin, end in pairwise(sorted({0, *np.flatnonzero(gaps > self.max_gap), len(times)})):
            if gaps[begin] > self.max_gap:
                log.warning("no frame for %.1f s: a new activity begins", gaps[begin])
                intake = intake.restarted()
            intake, observation = intake._pool(frames[begin:end], times[begin:end])
            updates.append(Update(intake.activity, observation))
        return intake, updates

    def _pool(self, frames: Rows, times: Times) -> tuple["Intake", Observation]:
        origin = times[0] - self.pooler.observed if self.clock is None else self.clock.origin
        pooler, steps = self.pooler.take(frames, frame_numbers(times, self.pooler.fps, origin))
        intake = self._replace(
            pooler=pooler, taken=time.monotonic(), clock=Clock(origin, times[-1])
        )
        return intake, _observe(pooler, steps)


def _observe(pooler: Pooler, steps: Rows) -> Observation:
    """Frames that complete no step get no answer, so they need no part of a step either."""
    return Observation(steps, pooler.partial if len(steps) else None, pooler.observed)
