"""A stream's frames as its caller sends them, counted or timed, turned into steps."""

import time
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from foreact.core.errors import InputError, parse, quoted
from foreact.core.info import Signature
from foreact.core.input.frames import Segments, check_frames
from foreact.core.input.labels import Labels
from foreact.core.input.steps import Observation, Pooler, widen
from foreact.core.input.timestamps import TICK, CallerClock, Times, check_times, frame_numbers, log
from foreact.core.input.units import INTERVALS, check_first_time, check_intervals, check_pace
from foreact.core.question import Segment, Timing
from foreact.core.rows import Rows, one_hot

DEFAULT_GAP = 30.0
LONGEST_GAP = 86_400.0


class Update(NamedTuple):
    """What frames add to one activity. The activities of a stream are counted from 0."""

    activity: int
    observation: Observation


class Intake(NamedTuple):
    """A value: a stream that keeps the old one until its work succeeds loses nothing to errors."""

    model: Signature
    fps: float | None
    max_gap: float
    pooler: Pooler
    activity: int = 0
    taken: float | None = None
    """When this activity's newest frame was handed over, by `time.monotonic`."""
    clock: CallerClock | None = None
    intervals: tuple[float, ...] = ()
    """The first ones between its timestamps, by which their unit is judged."""
    paced: int = 0
    """How many of those were a thousand times the real wait."""
    doubted: tuple[Rows, Times] | None = None
    """A frame whose time jumped ahead. It waits until the next shows whether that time is true."""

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

    def widened(self, model: Signature) -> "Intake":
        """The intake for a label model that has the same actions and more after them."""
        return self._replace(model=model, pooler=self.pooler.widened(model.feature_dim))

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
        times, now = check_times(given, len(frames)), time.monotonic()
        if self.clock is not None and self.clock.started_again(times[0], self.model.step):
            log.warning("the clock started again at %s: a new activity begins", times[0])
            return self.restarted()._push_timed(frames, times)
        waited = 0 if self.taken is None else now - self.taken
        intervals, paced = self._checked_intervals(times, waited), self.paced
        if self.fps is None and self.clock is not None and len(intervals) < INTERVALS:
            paced = check_pace(paced, float(times[-1] - self.clock.newest), waited)
        if self.doubted is not None:
            frames = np.concatenate([widen(self.doubted[0], frames.shape[1]), frames])
            times = np.concatenate([self.doubted[1], times])
        observed, period, step = self.pooler.observed, 1 / self.pooler.fps, self.model.step
        clock = self.clock or CallerClock(times[0] - observed, times[0], [])
        clock, times = clock.follow(times, slack=step, period=period, observed=observed)
        before = np.concatenate([[clock.newest], times[:-1]])
        gaps = times - before - period

        # Where frames are rare, to wait for the next would make the answer late.
        frequent = self.fps is not None and period < step
        doubted = None
        if gaps[-1] > max(step if frequent else LONGEST_GAP, 2 * waited):
            doubted, times, gaps = (frames[-1:].copy(), times[-1:]), times[:-1], gaps[:-1]
        intake = self._replace(clock=clock, intervals=intervals, paced=paced, doubted=doubted)
        if not len(times):
            return intake, [Update(self.activity, Observation(frames[:0], None, observed))]

        jumps = np.flatnonzero(gaps > min(step, self.max_gap)).tolist()
        skipped = (before[jumps[-1]], times[jumps[-1]]) if jumps else clock.skipped
        pooler, activity, origin, updates = self.pooler, self.activity, clock.origin, []
        breaks = (jump for jump in jumps if gaps[jump] > self.max_gap)
        for begin, end in pairwise(sorted({0, *breaks, len(times)})):
            if gaps[begin] > self.max_gap:
                log.warning("no frame for %.1f s: a new activity begins", gaps[begin])
                pooler, activity, origin = pooler.at(0), activity + 1, times[begin]
            numbers = frame_numbers(times[begin:end], pooler.fps, origin)
            pooler, steps = pooler.take(frames[begin:end], numbers)
            updates.append(Update(activity, _observe(pooler, steps)))
        clock = CallerClock(origin, times[-1], [], skipped)
        return intake._replace(pooler=pooler, activity=activity, taken=now, clock=clock), updates

    def _checked_intervals(self, times: Times, waited: float) -> tuple[float, ...]:
        if len(self.intervals) == INTERVALS:
            return self.intervals
        newest = times[0] if self.clock is None else self.clock.newest
        found = np.diff(times, prepend=newest if self.doubted is None else self.doubted[1])
        if self.model.step < found[0] < 2 * waited:
            found = found[1:]  # The caller really paused so long.
        intervals = (*self.intervals, *found[found > 0][:INTERVALS].tolist())[:INTERVALS]
        if self.clock is None:
            check_first_time(times[0], intervals, self.fps)
        check_intervals(intervals, self.model, self.fps, self.max_gap)
        return intervals


def _observe(pooler: Pooler, steps: Rows) -> Observation:
    """Frames that complete no step get no answer, so they need no part of a step either."""
    return Observation(steps, pooler.partial if len(steps) else None, pooler.observed)
