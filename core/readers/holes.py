"""Frames that are missing, in the figures that let a user judge them."""

from collections.abc import Iterable

import numpy as np

from foreact.core.errors import DataError, quoted
from foreact.core.readers.arrays import CHUNK, Features


def describe_holes(recordings: Iterable[tuple[Features, float]]) -> list[str]:
    """A note for features at their rates. A frame that lacks any number is missing, so a column
    that is mostly empty would cost most frames, and is refused."""
    lost, frames, longest, partly = 0, 0, (0.0, ""), ""
    for features, fps in recordings:
        frames += features.shape[0]
        if not features.holes:
            continue
        missing, empty, blanks = _count(features)
        # An edge is where a hole begins, and then where it ends.
        edges = np.flatnonzero(np.diff(missing, prepend=False, append=False)).reshape(-1, 2) / fps
        count = int(missing.sum())
        worst = int(blanks.argmax())
        column = f"column {quoted(features.columns[worst] if features.columns else worst + 1)}"
        if empty == len(missing):
            raise DataError(f"{features.path}: expected numbers, got only NaN")
        if count - empty > len(missing) - count:
            raise DataError(
                f"{features.path}: {column} has no value in {blanks[worst] - empty} of "
                f"{len(missing) - empty} rows, and a frame needs them all; fill it or remove it"
            )
        if count > empty:
            partly = f". Some lack only a part, such as {column} in {features.path}"
        if count:
            begins, ends = edges[np.diff(edges).argmax()]
            longest = max(longest, (ends - begins, f"from {begins:g} s in {features.path}"))
        lost += count
    share = f"{lost:,} of {frames:,} frames are missing"
    return [f"{share}; the longest hole is {longest[0]:g} s, {longest[1]}{partly}"] if lost else []


def _count(features: Features) -> tuple[np.ndarray, int, np.ndarray]:
    """Which frames lack something, how many lack all, and how often each column is lacking."""
    (frames, width), parts, empty = features.shape, [], 0
    blanks, size = np.zeros(width, int), max(CHUNK // width, 1)
    for first in range(0, frames, size):
        rows = features()[first : first + size]
        parts.append(np.isnan(np.einsum("td->t", rows, dtype=np.float32, casting="same_kind")))
        absent = np.isnan(rows[parts[-1]])
        empty += int(absent.all(1).sum())
        blanks += absent.sum(0)
    return np.concatenate(parts), empty, blanks
