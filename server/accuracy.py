"""Live accuracy: a bounded sample of a stream's predictions waits for the truth."""

import marshal
import random
from bisect import bisect_left
from collections.abc import Sequence
from typing import TypeAlias

from foreact.core.prediction import Prediction
from foreact.core.question import Segment
from foreact.server import metrics

SAMPLE = 64
UNLABELLED = "?"
_EDGES = (1, 5, 10, 30, 60, 120, 300)
_BUCKETS = (*map(str, _EDGES), "+Inf")
_SLACK = 1e-6

Claim: TypeAlias = bytes
"""Its time, its horizon, the action predicted, and the action recognised when it was made, packed.
Piling up, tuples would set off the garbage collector, which stalls thousands of streams."""


class Scorecard:
    def __init__(self, model: str) -> None:
        self._model = model
        self._claims: list[Claim] = []

    def note(self, prediction: Prediction) -> None:
        """Keep one claim: any horizon of `at`, or the far end of a timeline. A set makes none."""
        if prediction.at:
            moment = prediction.at[int(random.random() * len(prediction.at))]
            horizon, action = moment.horizon, moment.actions[0].action
        elif prediction.timeline:
            horizon, action = prediction.timeline[-1].end, prediction.timeline[-1].action
        else:
            return
        now = prediction.current.action
        claim = marshal.dumps((prediction.observed + horizon, horizon, action, now))
        if len(self._claims) < SAMPLE:
            self._claims.append(claim)
        else:
            # Dropping the oldest would drop every far horizon before its time had come.
            self._claims[int(random.random() * SAMPLE)] = claim

    def score(self, segments: Sequence[Segment]) -> None:
        """Settle the claims that `segments` cover. The action at a time is the one ending there."""
        segments = sorted(segments, key=lambda segment: segment.start)
        starts = [segment.start for segment in segments]
        waiting = []
        for claim in self._claims:
            time, horizon, action, repeat = marshal.loads(claim)
            time -= _SLACK
            position = bisect_left(starts, time) - 1
            if position < 0 or segments[position].end < time:
                waiting.append(claim)
            elif (truth := segments[position].action.casefold()) != UNLABELLED:
                labels = self._model, _BUCKETS[bisect_left(_EDGES, horizon)]
                metrics.SCORED.labels(*labels).inc()
                metrics.CORRECT.labels(*labels, "model").inc(action.casefold() == truth)
                metrics.CORRECT.labels(*labels, "repeat").inc(repeat.casefold() == truth)
        self._claims = waiting
