"""Frames and steps as arrays."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float32]
Rows: TypeAlias = NDArray[Any]
"""Frames or steps: numbers [T, D], or action indices [T] that stand for one-hot rows."""


def one_hot(rows: Rows, width: int) -> Floats:
    """`rows` as float32 [T, D], whichever form they came in."""
    if rows.ndim == 2:
        return np.ascontiguousarray(rows, np.float32)
    dense = np.zeros((len(rows), width), np.float32)
    dense[np.arange(len(rows)), rows] = 1
    return dense
