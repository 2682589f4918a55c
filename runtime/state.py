"""A stream's rings, as a value."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from foreact.core.manifest import Ring
from foreact.core.rows import Floats

SPARE_ROWS = 8


class State(NamedTuple):
    """The newest rows of each ring. Ring i is `buffers[i][shift : shift + length]`.

    New rows go into spare room past the end, so a step copies no ring and leaves the state before
    it intact: to undo a step, keep the older value. Only the latest successor of a state is valid.
    """

    buffers: tuple[Floats, ...]
    shift: int

    @classmethod
    def empty(cls, rings: Sequence[Ring]) -> Self:
        """It has no spare room, so any number of streams can start from it."""
        shapes = [(ring.length + SPARE_ROWS, ring.width) for ring in rings]
        return cls(tuple(np.zeros(shape, np.float32) for shape in shapes), SPARE_ROWS)

    @property
    def nbytes(self) -> int:
        return sum(buffer.nbytes for buffer in self.buffers)

    def extended(self, rows: Sequence[Floats]) -> "State":
        """The state after `rows`, one [T, width] array for each ring."""
        shift = self.shift + len(rows[0])
        if shift <= SPARE_ROWS:
            place = slice(self.shift - SPARE_ROWS, shift - SPARE_ROWS or None)
            for buffer, new in zip(self.buffers, rows, strict=True):
                buffer[place] = new
            return State(self.buffers, shift)
        buffers = []
        for old, new in zip(self.buffers, rows, strict=True):
            length = len(old) - SPARE_ROWS
            kept = old[shift : self.shift + length]
            buffer = np.empty_like(old)
            buffer[: len(kept)] = kept
            buffer[len(kept) : length] = new[len(kept) - length :]
            buffers.append(buffer)
        return State(tuple(buffers), 0)


class Reader:
    """Gathers what one graph reads of each ring, for a batch of states."""

    def __init__(self, rings: Sequence[Ring], graph: str) -> None:
        self._slices = []
        for position, ring in enumerate(rings):
            span = ring.advance_rows if graph == "advance" else ring.answer_span
            stride = 1 if graph == "advance" else ring.stride
            if span:
                by_shift = [
                    slice(end - span, end, stride)
                    for end in range(ring.length, ring.length + SPARE_ROWS + 1)
                ]
                self._slices.append((position, by_shift))

    def __call__(self, states: Sequence[State]) -> list[Floats]:
        """One [B, rows, width] array for each ring that the graph reads."""
        if len(states) == 1:
            buffers, shift = states[0]
            return [buffers[ring][None, slices[shift]] for ring, slices in self._slices]
        return [
            np.array([buffers[ring][slices[shift]] for buffers, shift in states])
            for ring, slices in self._slices
        ]
