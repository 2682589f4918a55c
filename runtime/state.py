"""A stream's rings, as a value, and how a batch of them goes to the graphs and comes back."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from foreact.core.manifest import Ring
from foreact.core.rows import Floats

SHORT_NUMBERS = 2048
SPARE_ROWS = 8


@dataclass(slots=True)
class State:
    """The newest rows of each ring. To undo a step, keep the older value.

    The short rings lie end to end as float32 bytes, so a batch costs one copy for each stream. A
    long ring is `long[i][shift : shift + length]`. Its new rows go into spare room past the end, so
    a step does not copy it, and only the latest successor of a state is valid.
    """

    short: bytes
    long: tuple[Floats, ...] = ()
    shift: int = 0

    @property
    def nbytes(self) -> int:
        return len(self.short) + sum(buffer.nbytes for buffer in self.long)


class _Read(NamedTuple):
    """What a graph reads of one ring."""

    long: int | None
    """Its place among the long rings, if it is one."""
    slices: Sequence[slice]
    """Its rows for each shift; of a short ring, its numbers."""
    width: int
    stride: int


class Layout:
    """Where each of a model's rings lies in a `State`."""

    def __init__(self, rings: Sequence[Ring]) -> None:
        self._rings = rings
        self._long = [
            place
            for place, ring in enumerate(rings)
            if ring.length > 1 and ring.length * ring.width > SHORT_NUMBERS
        ]
        short = [place for place in range(len(rings)) if place not in self._long]
        sizes = [rings[place].length * rings[place].width for place in short]
        self._ends = dict(zip(short, accumulate(sizes), strict=True))
        self._short = [
            (place, self._ends[place], size)
            for place, size in zip(short, sizes, strict=True)
            if size
        ]
        shapes = [(rings[place].length + SPARE_ROWS, rings[place].width) for place in self._long]
        long = tuple(np.zeros(shape, np.float32) for shape in shapes)
        self.empty = State(bytes(4 * sum(sizes)), long, SPARE_ROWS)
        """It has no spare room, so any number of streams can start from it."""
        self._reads = {
            "advance": [
                self._read(place, ring.advance_rows, 1)
                for place, ring in enumerate(rings)
                if ring.advance_rows
            ],
            "answer": [
                self._read(place, ring.answer_span, ring.stride)
                for place, ring in enumerate(rings)
                if ring.answer_rows
            ],
        }

    def gather(self, states: Sequence[State], graph: str) -> tuple[Floats, list[Floats]]:
        """The short rings as [B, S], and [B, rows, width] for each ring that `graph` reads."""
        count = len(states)
        joined = bytearray().join([state.short for state in states])
        short = np.ndarray((count, len(self.empty.short) // 4), np.float32, joined)
        rings = []
        for long, slices, width, stride in self._reads[graph]:
            if long is None:
                rows = short[:, slices[0]].reshape(count, -1, width)
                rings.append(rows if stride == 1 else rows[:, ::stride])
            else:
                rings.append(stack([state.long[long][slices[state.shift]] for state in states]))
        return short, rings

    def extend(
        self, states: Sequence[State], short: Floats, rows: Sequence[Floats], steps: int
    ) -> list[State | None]:
        """The states after so many `steps`, or None where they are not finite. `rows` has
        [B, steps, width] for each ring, or only as many of the newest rows as it keeps."""
        count, pieces = len(states), []
        for place, end, size in self._short:
            new = rows[place].reshape(count, -1)
            fresh = new.shape[1]
            if fresh < size:
                pieces.append(short[:, end - size + fresh : end])
            pieces.append(new[:, -size:] if fresh > size else new)
        if pieces:
            short = np.concatenate(pieces, 1)
        long = [rows[place] for place in self._long]
        after: list[Any] = [State(row.tobytes()) for row in short]
        if long:
            for state, successor, *own in zip(states, after, *long, strict=True):
                successor.long, successor.shift = _appended(state, own, steps)
        for stream in not_finite_streams([short, *long]):
            after[stream] = None
        return after

    def _read(self, place: int, span: int, stride: int) -> _Read:
        ring = self._rings[place]
        if place in self._long:
            ends = range(ring.length, ring.length + SPARE_ROWS + 1)
            slices = [slice(end - span, end, stride) for end in ends]
            return _Read(self._long.index(place), slices, ring.width, stride)
        end = self._ends[place]
        return _Read(None, [slice(end - span * ring.width, end)], ring.width, stride)


def stack(arrays: Sequence[Floats]) -> Floats:
    """`numpy.stack`, at a fraction of its cost for each array, and with no copy of a lone one."""
    if len(arrays) == 1:
        return arrays[0][None]
    return np.concatenate(arrays).reshape(len(arrays), *arrays[0].shape)


def not_finite_streams(batches: Iterable[Floats]) -> set[int]:
    """The streams of `batches` [B, ...] that have a number which is not finite."""
    streams: set[int] = set()
    for batch in batches:
        if np.count_nonzero(finite := np.isfinite(batch)) < batch.size:
            streams.update(np.nonzero(~finite)[0].tolist())
    return streams


def _appended(state: State, rows: Sequence[Floats], steps: int) -> tuple[tuple[Floats, ...], int]:
    """The long rings with their new `rows`, and their shift."""
    shift = state.shift + steps
    if shift <= SPARE_ROWS:
        stop = shift - SPARE_ROWS
        for buffer, new in zip(state.long, rows, strict=True):
            buffer[stop - len(new) : stop or None] = new
        return state.long, shift
    buffers = []
    for old, new in zip(state.long, rows, strict=True):
        length = len(old) - SPARE_ROWS
        kept = old[shift : state.shift + length]
        buffer = np.empty_like(old)
        buffer[: len(kept)] = kept
        buffer[len(kept) : length] = new[len(kept) - length :]
        buffers.append(buffer)
    return tuple(buffers), 0
