"""Steps that were pushed and wait to be sent."""

import threading
from collections import deque
from itertools import groupby
from typing import NamedTuple

import numpy as np

from foreact.core.input.intake import Intake, Update
from foreact.core.input.steps import widen

BOOKKEEPING_BYTES = 1500


class Push(NamedTuple):
    intake: Intake
    """As it was after these frames."""
    updates: list[Update]

    @property
    def nbytes(self) -> int:
        return sum(update.observation.steps.nbytes + BOOKKEEPING_BYTES for update in self.updates)


class Backlog:
    """The caller's thread adds to it. The event loop reads it, and removes what it has sent."""

    def __init__(self) -> None:
        self.nbytes = 0
        self._pushes: deque[Push] = deque()
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._pushes)

    def add(self, intake: Intake, updates: list[Update]) -> bool:
        """Whether it was empty."""
        # A copy, since the caller may reuse its array before the steps are sent.
        copies = [
            it._replace(observation=it.observation._replace(steps=it.observation.steps.copy()))
            for it in updates
        ]
        pooler = intake.pooler.at(intake.pooler.frames)
        push = Push(intake._replace(pooler=pooler, before_jump=None, recent=()), copies)
        with self._lock:
            self._pushes.append(push)
            self.nbytes += push.nbytes
            return len(self._pushes) == 1

    def oldest(self, count: int) -> Push:
        """The first `count` pushes as one."""
        if count == 1:
            return self._pushes[0]
        with self._lock:
            pushes = list(self._pushes)[:count]
        intake, merged = pushes[-1].intake, []
        updates = (update for push in pushes for update in push.updates)
        for (kind, activity), group in groupby(updates, lambda it: (type(it), it.activity)):
            parts = [update.observation for update in group]
            steps = np.concatenate([widen(part.steps, intake.model.step_dim) for part in parts])
            merged.append(kind(activity, parts[-1]._replace(steps=steps)))
        return Push(intake, merged)

    def remove(self, count: int) -> None:
        with self._lock:
            self.nbytes -= sum(self._pushes.popleft().nbytes for _ in range(count))
