"""A stream's rings, as a value, and how a batch of them goes to the graphs and comes back."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from foreact.core.manifest import Ring
from foreact.core.rows import Floats

SHORT_NUMBERS = 2048
SPARE_ROWS = 8


class State(NamedTuple):
    """The newest rows of each ring. To undo a step, keep the older value.

    The short rings lie end to end in one array, so a batch costs one copy for each stream, however
    many they are. A long ring is `long[i][shift : shift + length]`. Its new rows go into spare room
    past the end, so a step does not copy it, and only the latest successor of a state is valid.
    """

    short: Floats
    long: tuple[Floats, ...]
    shift: int

    @property
    def nbytes(self) -> int:
        return self.short.nbytes + sum(buffer.nbytes for buffer in self.long)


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
        self.empty = State(np.zeros(sum(sizes), np.float32), long, SPARE_ROWS)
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
        short = stack([state.short for state in states])
        rings = []
        for long, slices, width, stride in self._reads[graph]:
            if long is None:
                rows = short[:, slices[0]].reshape(count, -1, width)
                rings.append(rows if stride == 1 else rows[:, ::stride])
            else:
                rings.append(stack([buffers[long][slices[shift]] for _, buffers, shift in states]))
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
        # A copy, or one idle stream would keep its whole batch in memory.
        own = [row.copy() for row in short] if count > 1 else [short[0]]
        return [
            _appended(state, own[stream], long, stream, steps) if finite else None
            for stream, (state, finite) in enumerate(
                zip(states, finite_streams([short, *long]), strict=True)
            )
        ]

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


def finite_streams(batches: Sequence[Floats]) -> list[bool]:
    """For each stream of `batches` [B, ...], whether all its numbers are finite."""
    count = len(batches[0])
    masks = [np.isfinite(batch) for batch in batches]
    if all(np.count_nonzero(mask) == mask.size for mask in masks):
        return [True] * count
    return [all(mask[stream].all() for mask in masks) for stream in range(count)]


def _appended(
    state: State, short: Floats, long: Sequence[Floats], stream: int, steps: int
) -> State:
    if not long:
        return State(short, (), 0)
    shift = state.shift + steps
    if shift <= SPARE_ROWS:
        stop = shift - SPARE_ROWS
        for buffer, new in zip(state.long, long, strict=True):
            buffer[stop - new.shape[1] : stop or None] = new[stream]
        return State(short, state.long, shift)
    buffers = []
    for old, new in zip(state.long, long, strict=True):
        length = len(old) - SPARE_ROWS
        kept = old[shift : state.shift + length]
        buffer = np.empty_like(old)
        buffer[: len(kept)] = kept
        buffer[len(kept) : length] = new[stream, len(kept) - length :]
        buffers.append(buffer)
    return State(short, tuple(buffers), 0)
