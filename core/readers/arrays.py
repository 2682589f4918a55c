"""One recording's features as an array that is checked once and mapped when it is needed."""

import os
import tempfile
import weakref
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from foreact.core.errors import DataError
from foreact.core.input.frames import MAX_MAGNITUDE
from foreact.core.rows import Rows

CHUNK = 1 << 20


@dataclass(frozen=True)
class Features:
    """An array [T, D] that is mapped only when called, so it holds no file open."""

    path: Path
    shape: tuple[int, int]
    open: Callable[[], Rows]
    transposed: bool = False
    columns: tuple[str, ...] = ()
    """Their names, in lower case, if the file has a header that tells them apart."""
    fps: float | None = None
    """If the file states it."""
    start: float = 0
    """When the first frame is, by the labels' times."""
    holes: bool = False
    """Whether it has NaN, which makes a frame a missing one."""
    notes: tuple[str, ...] = ()

    def __call__(self) -> Rows:
        rows = np.asarray(self.open())
        return (rows.T if self.transposed else rows)[: self.shape[0]]

    def turned(self) -> "Features":
        return replace(self, shape=self.shape[::-1], transposed=not self.transposed, columns=())

    def trimmed(self, frames: int) -> "Features":
        return replace(self, shape=(frames, self.shape[1]))

    def picked(self, order: list[int]) -> "Features":
        columns, shape = tuple(self.columns[place] for place in order), (self.shape[0], len(order))
        return replace(self, shape=shape, open=lambda: self()[:, order], columns=columns)


class Scratch:
    """One nameless temporary file for arrays that cannot be mapped where they are, such as text."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as its arrays
        weakref.finalize(self, self._file.close)

    def keep(self, path: Path, chunks: Iterable[Rows]) -> Features:
        shape, offset, holes = (0, 0), self._file.seek(0, os.SEEK_END), False
        for chunk in chunks:
            self._file.write(np.ascontiguousarray(chunk, np.float32).data)
            shape = shape[0] + len(chunk), chunk.shape[1]
            holes = holes or bool(np.isnan(chunk).any())
        self._file.flush()
        return Features(
            path, shape, lambda: np.memmap(self._file, np.float32, "r", offset, shape), holes=holes
        )


def read_npy(path: Path) -> Features:
    try:
        features = from_array(path, np.lib.format.open_memmap(path, "r"))
    except (OSError, ValueError, EOFError) as error:
        raise DataError(f"{path}: expected a whole .npy array of numbers: {error}") from None
    whole, shape = path.absolute(), features.shape
    return replace(features, open=lambda: np.load(whole, "r").reshape(shape))


def from_array(path: Path, array: Rows) -> Features:
    """Checked in chunks, since a file may exceed memory."""
    if array.dtype.kind not in "fiub" or array.ndim not in (1, 2) or not array.size:
        raise DataError(
            f"{path}: expected numbers of the shape [T, D], got {array.dtype} {list(array.shape)}"
        )
    rows, holes = array.reshape(len(array), -1), False
    flat = rows.ravel("K")
    limit = min(MAX_MAGNITUDE, float(np.finfo(rows.dtype).max)) if rows.dtype.kind == "f" else None
    for start in range(0, len(flat), CHUNK) if limit else ():
        sizes = np.abs(flat[start : start + CHUNK])
        if not (sizes <= limit).all():
            holes = True
            if (sizes > limit).any():
                place = start + int((sizes > limit).argmax())
                bad = np.unravel_index(place, rows.shape, "F" if np.isfortran(rows) else "C")
                got = f"{rows[bad]:g} at {[int(each) for each in bad]}"
                raise DataError(f"{path}: expected finite numbers, got {got}")
    return Features(path, (rows.shape[0], rows.shape[1]), rows.view, holes=holes)
