"""What a step says of the frames in it: more than their mean, in far fewer numbers than they."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foreact.core.info import Statistic
from foreact.core.rows import Floats


def describe(frames: NDArray[Any], statistics: Sequence[Statistic]) -> Floats:
    """The steps [S, len(statistics) * D] of `frames` [S, N, D], which are N in a row for each.

    `spread` is their standard deviation, `trend` their change from first to last along a fitted
    line, and `pitch` the root mean square of their differences over their spread: for a vibration
    of f cycles a frame, 2 sin(pi f). Of one frame, all three are 0.
    """
    count = frames.shape[1]
    mean = np.add.reduce(frames, 1, dtype=np.float64) / count
    if len(statistics) == 1:
        return np.asarray(mean, np.float32)
    centred = frames - mean[:, None]
    places = np.linspace(-0.5, 0.5, count)
    spread = np.sqrt(np.square(centred).mean(1))
    moves = np.sqrt(np.square(np.diff(centred, axis=1)).sum(1) / max(count - 1, 1))
    found = {
        "mean": mean,
        "spread": spread,
        "trend": places @ centred / (places @ places),
        # The floor keeps the rounding of a constant feature from counting as a vibration.
        "pitch": moves / (spread + 1e-5 * np.abs(mean) + 1e-30),
    }
    return np.concatenate([found[name] for name in statistics], 1).astype(np.float32)
