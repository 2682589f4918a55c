"""A recording, played as if it were live."""

import time
from collections.abc import Iterable, Iterator

import numpy as np

from foreact.core.input.steps import Pooler
from foreact.core.rows import Rows


def replay(batches: Iterable[Rows], pooler: Pooler, *, speed: float, skip: bool) -> Iterator[Rows]:
    """The frames of each step, when it ends at `speed` times real time; at 0, without waiting.

    With `skip`, all the steps that are due come together, so a late consumer catches up at once.
    A trailing part of a step is left out, since it would bring no prediction.
    """
    began, sent = time.monotonic(), 0
    held: Rows | None = None
    for batch in batches:
        held = batch if held is None else np.concatenate([held, batch])
        while (stop := pooler.first_frame(pooler.step_of(sent) + 1)) <= sent + len(held):
            if speed:
                time.sleep(max(began + stop / pooler.fps / speed - time.monotonic(), 0))
            if skip:
                due = sent + len(held)
                if speed:
                    due = int(min(due, (time.monotonic() - began) * speed * pooler.fps))
                stop = max(stop, pooler.first_frame(pooler.step_of(due)))
            yield held[: stop - sent]
            held, sent = held[stop - sent :], stop
