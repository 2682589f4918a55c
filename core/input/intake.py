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
from foreact.core.rows import Floats, Rows, one_hot

DEFAULT_GAP = 30.0
LONGEST_GAP = 86_400.0


class Update(NamedTuple):
    """What frames add to one activity. The activities of a stream are counted from 0."""

    activity: int
    observation: Observation


class Rewind(Update):
    """Takes the activity back to before a false jump. It holds the last steps up to there."""


class Intake(NamedTuple):
    """A value: a stream that keeps the old one until its work succeeds loses nothing to errors."""

    model: Signature
    fps: float | None
    max_gap: float
    pooler: Pooler
    activity: int = 0
    last_activity: int = 0
    """The highest number so far, which is not `activity` after a `Rewind`."""
    taken: float | None = None
    """When this activity's newest frame was handed over, by `time.monotonic`."""
    clock: CallerClock | None = None
    intervals: tuple[float, ...] = ()
    """The first ones between its timestamps, by which their unit is judged."""
    paced: int = 0
    """How many of those were a thousand times the real wait."""
    doubted: tuple[Rows, Times] | None = None
    """Frames of which the last jumped ahead. The next will show whether its time is true."""
    before_jump: "Intake | None" = None
    """The intake that would be, had it doubted the latest jump instead of taking it."""
    recent: tuple[Floats, ...] = ()
    """A context of the steps that timed frames made, for a `Rewind`."""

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
        intake = Intake(*self[:3], pooler, self.activity, self.last_activity, time.monotonic())
        return intake, [Update(self.activity, _observe(pooler, steps))]

    def restarted(self) -> "Intake":
        """The intake at the beginning of the next activity."""
        following = self.last_activity + 1
        return Intake(*self[:3], self.pooler.at(0), following, following)

    def widened(self, model: Signature) -> "Intake":
        """The intake for a label model that has the same actions and more after them."""
        pooler, before = self.pooler.widened(model.feature_dim), self.before_jump
        return self._replace(
            model=model, pooler=pooler, before_jump=before and before.widened(model)
        )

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
        if self.before_jump is not None and self.clock is not None:
            left, landed = self.clock.skipped
            if left < times[0] < min(landed - self.model.step, left + self.max_gap):
                intake = self.before_jump._replace(last_activity=self.last_activity)
                rewound, updates = intake._push_timed(frames, times)
                return rewound, [intake._rewind(), *updates]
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

        # Where frames are rare, to wait for the next would make the answer late.
        frequent = self.fps is not None and period < step
        doubted = None
        if times[-1] - before[-1] - period > max(step if frequent else LONGEST_GAP, 2 * waited):
            doubted, times, before = (frames[-1:].copy(), times[-1:]), times[:-1], before[:-1]
        intake = self._replace(clock=clock, intervals=intervals, paced=paced, doubted=doubted)
        if not len(times):
            return intake, [Update(self.activity, Observation(frames[:0], None, observed))]
        return intake._take_timed(frames, times, before, now)

    def _take_timed(
        self, frames: Rows, times: Times, before: Times, now: float
    ) -> tuple["Intake", list[Update]]:
        """`times` are in order, and `before` has the time that came before each."""
        assert self.clock is not None
        gaps = times - before - 1 / self.pooler.fps
        jumps = np.flatnonzero(gaps > min(self.model.step, self.max_gap)).tolist()
        skipped = (before[jumps[-1]], times[jumps[-1]]) if jumps else self.clock.skipped
        before_jump = self.before_jump
        if times[-1] - skipped[1] > self.max_gap:
            before_jump = None
        elif jumps:
            doubted = frames[: jumps[-1] + 1].copy(), times[: jumps[-1] + 1]
            before_jump = self._replace(doubted=doubted, before_jump=None)

        pooler, activity, last, recent = self.pooler, self.activity, self.last_activity, self.recent
        origin, keep, updates = self.clock.origin, self.model.context_steps, []
        breaks = (jump for jump in jumps if gaps[jump] > self.max_gap)
        for begin, end in pairwise(sorted({0, *breaks, len(times)})):
            if gaps[begin] > self.max_gap:
                log.warning("no frame for %.1f s: a new activity begins", gaps[begin])
                pooler, origin, recent = pooler.at(0), times[begin], ()
                activity = last = last + 1
            numbers = frame_numbers(times[begin:end], pooler.fps, origin)
            pooler, steps = pooler.take(frames[begin:end], numbers)
            if len(steps):
                recent = (*recent, *np.array(steps[-keep:], np.float32))[-keep:]
            updates.append(Update(activity, _observe(pooler, steps)))
        intake = self._replace(
            pooler=pooler,
            activity=activity,
            last_activity=last,
            taken=now,
            clock=CallerClock(origin, times[-1], [], skipped),
            before_jump=before_jump,
            recent=recent,
        )
        return intake, updates

    def _rewind(self) -> Rewind:
        width, stop = self.model.step_dim, self.pooler.step_of(self.pooler.frames)
        steps = np.array([widen(row[None], width)[0] for row in self.recent], np.float32)
        return Rewind(
            self.activity, Observation(steps.reshape(-1, width), None, stop * self.model.step)
        )

    def _checked_intervals(self, times: Times, waited: float) -> tuple[float, ...]:
        if len(self.intervals) == INTERVALS:
            return self.intervals
        newest = times[0] if self.clock is None else self.clock.newest
        found = np.diff(times, prepend=newest if self.doubted is None else self.doubted[1][-1])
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
