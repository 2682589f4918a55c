"""A recording, played as if it were live."""

import time
from collections.abc import Iterable, Iterator

import numpy as np

from foreact.core.input.steps import Pooler
from foreact.core.rows import Rows

MOST_AT_ONCE = 10_000


def replay(
    batches: Iterable[Rows], pooler: Pooler, *, speed: float, skip: bool
) -> Iterator[list[Rows]]:
    """The frames of each step, when it ends at `speed` times real time; at 0, without waiting.

    With `skip`, all the steps that are due come in one list, so a late consumer catches up at once.
    A trailing part of a step is left out, since it would bring no prediction.
    """
    began, sent = time.monotonic(), 0
    held: Rows | None = None
    for batch in batches:
        held = batch if held is None else np.concatenate([held, batch])
        due: list[Rows] = []
        while (stop := pooler.first_frame(pooler.step_of(sent) + 1)) <= sent + len(held):
            end = began + stop / pooler.fps / speed if speed else began
            if due and end > time.monotonic():
                yield due
                due = []
            time.sleep(max(end - time.monotonic(), 0))
            due.append(held[: stop - sent])
            held, sent = held[stop - sent :], stop
            if not skip or len(due) == MOST_AT_ONCE:
                yield due
                due = []
        if due:
            yield due
