"""A label model's input by name: an action a frame, or segments, with those of other tracks."""

import difflib
import math
from collections.abc import Sequence
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from foreact.core.errors import InputError, quoted
from foreact.core.info import END, Signature
from foreact.core.input.steps import Observation
from foreact.core.question import Segment
from foreact.core.rows import Rows

Labels: TypeAlias = Sequence[str | Sequence[str]]
"""For each frame an action's name, or the names of all that are under way."""

SLACK = 1e-6


def check_labels(model: Signature, labels: Labels) -> Rows:
    """Action indices [T] if each frame is one name and there is one track, else rows [T, D]."""
    if isinstance(labels, str) or not isinstance(labels, Sequence | np.ndarray):
        raise InputError(f"labels: expected a list of action names, got {quoted(labels)}")
    if not len(labels):
        raise InputError("labels: expected at least one frame, got no frames")
    if not model.parallel and not any(isinstance(frame, list | tuple) for frame in labels):
        return _columns(model, labels)
    frames = [frame if isinstance(frame, list | tuple) else [frame] for frame in labels]
    columns = _columns(model, [name for frame in frames for name in frame])
    rows = np.zeros((len(frames), model.feature_dim), np.bool_)
    rows[np.repeat(np.arange(len(frames)), [len(frame) for frame in frames]), columns] = True
    crowded = rows[:, : model.feature_dim - len(model.parallel)].sum(1) > 1
    if crowded.any():
        raise InputError(
            f"labels: expected at most one action of the main track in frame {crowded.argmax()}, "
            f"got {quoted(frames[crowded.argmax()])}"
        )
    return rows.astype(np.float32)


def observe_segments(model: Signature, segments: list[Segment]) -> Observation:
    """Each step takes the actions at its end. In the main track, a gap continues the action."""
    if not segments:
        raise InputError("segments: expected at least one, got no segments")
    segments.sort(key=lambda segment: segment.start)
    columns = _columns(model, [segment.action for segment in segments])
    main = columns < model.feature_dim - len(model.parallel)
    for before, after in pairwise(segments[index] for index in np.flatnonzero(main)):
        if after.start < before.end - SLACK:
            raise InputError(
                f"segments: expected no overlap, got {quoted(after.action)} from {after.start:g} s "
                f"while {quoted(before.action)} lasts until {before.end:g} s"
            )
    spans = np.array([(segment.start, segment.end) for segment in segments]) / model.step
    now = spans.max()
    stop = math.floor(now + SLACK)
    first = max(math.floor(spans[0, 0] + SLACK), stop - model.context_steps)
    moments = np.append(np.arange(first + 1, stop + 1), now) - SLACK
    latest = np.searchsorted(spans[main, 0], moments) - 1
    if model.parallel:
        rows = np.zeros((len(moments), model.feature_dim), np.float32)
        rows[latest >= 0, columns[main][latest[latest >= 0]]] = 1
        covered = moments.searchsorted(spans[~main], "right")
        for (begin, end), column in zip(covered, columns[~main], strict=True):
            rows[begin:end, column] = 1
    else:
        rows = columns[np.maximum(latest, 0)]
    partial = rows[-1:] if now - stop > SLACK or len(rows) == 1 else None
    return Observation(rows[:-1], partial, max(segment.end for segment in segments))


def takes_no_labels(model: Signature) -> str:
    return (
        f"expected features of {model.feature_dim} numbers a frame, got action names, "
        "which only a label model takes"
    )


def _columns(model: Signature, names: Sequence[object]) -> Rows:
    if model.input != "labels":
        raise InputError(takes_no_labels(model))
    index = model.index
    found = [index.get(name, -1) if isinstance(name, str) and name != END else -1 for name in names]
    if -1 in found:
        unknown = names[found.index(-1)]
        close = difflib.get_close_matches(str(unknown)[:80], model.vocabulary, n=1)
        hint = f"; did you mean {quoted(close[0])}?" if close else ""
        raise InputError(
            f"expected one of this model's {model.feature_dim} actions, got the unknown label "
            f"{quoted(unknown)}{hint}",
            code="unknown_action",
        )
    columns = np.array(found, np.intp)
    if model.parallel and not model.continuous:
        # `<end>` stands between the tracks, and has no column.
        columns -= columns > index[END]
    return columns
