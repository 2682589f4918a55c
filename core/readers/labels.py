"""Files of one label a line, and the step between frame labels and segments."""

import difflib
import unicodedata
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from foreact.core.dataset import UNLABELLED
from foreact.core.errors import DataError, quoted
from foreact.core.readers.problems import Problems, at, read_text

UNKNOWN = "?"
"""The action that marks unlabelled time."""
BACKGROUND = "background"
"""The action of the gaps between segments."""
_INVISIBLE = str.maketrans("", "", "\0\u200b\ufeff")


def tidy(name: str) -> str:
    """One spelling for names that look the same: systems encode accents and spaces differently."""
    return " ".join(unicodedata.normalize("NFC", name).translate(_INVISIBLE).split())


def read_labels(path: Path, actions: Sequence[str]) -> NDArray[np.int32]:
    """A file of one label a line as positions in `actions`; `?` is `UNLABELLED`."""
    lines = read_text(Path(path)).split("\n")
    # An MS-TCN result file has a title, then every label on one line.
    result = lines[0].startswith("###")
    if result:
        lines = " ".join(lines[1:]).split()
    index = {UNKNOWN: UNLABELLED} | {tidy(name): place for place, name in enumerate(actions)}
    problems, unknown = Problems(), set()
    values, counts, line = [], [], 1
    for text, run in groupby(lines):
        name, count = tidy(text), len(list(run))
        if name in index:
            values.append(index[name])
            counts.append(count)
        elif name and name not in unknown:
            unknown.add(name)
            close = difflib.get_close_matches(name[:80], actions, n=1) if len(unknown) < 9 else []
            hint = f"; did you mean {quoted(close[0])}?" if close else ""
            problems.add(
                at(path, 2 if result else line),
                f"expected one of the {len(actions)} actions, got {quoted(name)}{hint}",
            )
        line += count
    problems.check()
    if not values:
        raise DataError(f"{path}: expected one label a line, got an empty file")
    return np.repeat(np.array(values, np.int32), counts)


def runs(labels: NDArray[np.int32]) -> NDArray[np.int64]:
    """Each labelled stretch of one action: [N, 3] of first frame, stop frame and action."""
    firsts = np.concatenate([[0], np.flatnonzero(labels[1:] != labels[:-1]) + 1])
    found = np.stack([firsts, np.append(firsts[1:], len(labels)), labels[firsts]], axis=1)
    labelled: NDArray[np.int64] = found[found[:, 2] != UNLABELLED].astype(np.int64)
    return labelled


def paint(segments: NDArray[np.int64], frames: int, gaps: int) -> NDArray[np.int32]:
    """Frame labels from [N, 3] segments; each covers those before it."""
    labels = np.full(frames, gaps, np.int32)
    for first, stop, action in segments.tolist():
        labels[first:stop] = action
    return labels
