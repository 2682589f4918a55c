"""The files of a `--record` folder, as a server makes and extends them."""

import errno
import os
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from foreact.core.errors import DataError
from foreact.core.files import atomic
from foreact.core.recording.format import INDEX, STREAMS, Listing, PartHeader, line, new_id


class PartFiles:
    """A write that fails can be tried again: it begins where the last whole one ended."""

    def __init__(self, folder: Path, model: str, header: PartHeader) -> None:
        self._folder, self._model, self._header = folder, model, header
        self._frame_bytes = self._line_bytes = 0

    def write(self, frames: bytes, remarks: bytes) -> None:
        if self._line_bytes and not (self._frames.exists() and self._lines.exists()):
            self._begin_again()
        if not self._line_bytes:
            self._create()
        _write_at(self._frames, self._frame_bytes, frames)
        _write_at(self._lines, self._line_bytes, remarks)
        self._frame_bytes += len(frames)
        self._line_bytes += len(remarks)

    @property
    def _lines(self) -> Path:
        """No part of the path comes from a client."""
        return self._folder / STREAMS / self._model / f"{self._header.id}.jsonl"

    @property
    def _frames(self) -> Path:
        return self._lines.with_suffix(".frames")

    def _create(self) -> None:
        header = self._header
        self._lines.parent.mkdir(parents=True, exist_ok=True)
        with (self._folder / INDEX).open("ab") as index:
            # The leading line feed ends whatever a full disk cut off.
            index.write(b"\n" + line(Listing(stream=header.stream, id=header.id)).rstrip())
        self._frames.touch()
        self._line_bytes = self._lines.write_bytes(line(header))

    def _begin_again(self) -> None:
        """The user has moved the files away, so what follows is another part."""
        header, now = self._header, datetime.now(UTC)
        written = self._frame_bytes // header.row.itemsize
        place = {"first": header.first + written, "replayed": max(header.replayed - written, 0)}
        self._header = header.model_copy(update={"id": new_id(now), "started": now, **place})
        self._frame_bytes = self._line_bytes = 0


def prepare(folder: Path) -> None:
    """A wrong folder stops the server from starting, but a full disk does not."""
    check_own_folder(folder)
    try:
        (folder / STREAMS).mkdir(parents=True, exist_ok=True)
        # From here on the table is the user's, who may have it open in a spreadsheet.
        if not any(folder.glob("annotations.*")):
            with atomic(folder / "annotations.csv") as draft:
                draft.write_text("video,start,end,action\n")
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise


def check_own_folder(folder: Path) -> None:
    if other := next((name for name in ("features", "videos") if (folder / name).is_dir()), None):
        raise DataError(
            f"{folder}: expected recorded streams to have a folder of their own, found {other}/ "
            "in it; `foreact retrain` takes several folders"
        )


def count_bytes(folder: Path) -> int:
    used = 0
    for parent, _, names in os.walk(folder / STREAMS):
        for name in names:
            with suppress(OSError):
                used += Path(parent, name).stat().st_size
    return used


def _write_at(path: Path, offset: int, content: bytes) -> None:
    if content:
        with path.open("rb+") as file:
            file.seek(offset)
            file.write(content)
