"""Everything that is wrong with a user's files, gathered so that one run lists it all."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from foreact.core.errors import DataError

MAX_LISTED = 200


class Problems:
    def __init__(self) -> None:
        self._found: dict[str, None] = {}

    def add(self, where: object, what: str) -> None:
        self._found[f"{where}: {what}"] = None

    @contextmanager
    def gather(self) -> Iterator[None]:
        """Keep the block's `DataError` for later, and go on after the block."""
        try:
            yield
        except DataError as error:
            self._found.update(dict.fromkeys(getattr(error, "problems", [error.message])))

    def check(self) -> None:
        """Raise them all, if there are any."""
        if self._found:
            raise _Several(list(self._found))


class _Several(DataError):
    def __init__(self, problems: list[str]) -> None:
        lines = problems[:MAX_LISTED]
        if len(problems) > MAX_LISTED:
            lines.append(f"and {len(problems) - MAX_LISTED} more")
        if len(problems) > 1:
            lines.insert(0, f"{len(problems)} problems in the data:")
        super().__init__("\n  ".join(lines))
        self.problems = problems


def at(path: Path, line: int) -> str:
    return f"{path}, line {line}"


def open_file(path: Path) -> IO[bytes]:
    try:
        return path.open("rb")
    except OSError as error:
        raise DataError(f"{path}: {error.strerror}") from None


def decode(path: Path, content: bytes, line: int = 1) -> str:
    """`content`, which begins at `line`, with every kind of line end as a line feed."""
    try:
        return content.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line += content.count(b"\n", 0, error.start)
        raise DataError(
            f"{at(path, line)}: expected UTF-8 text, got another encoding; save it as UTF-8 "
            '(in Excel, "CSV UTF-8")'
        ) from None


def read_text(path: Path) -> str:
    with open_file(path) as file:
        return decode(path, file.read())


def read_lines(path: Path) -> list[tuple[int, str]]:
    """The lines that are not blank, each after its number."""
    lines = enumerate(read_text(path).split("\n"), 1)
    return [(number, line.strip()) for number, line in lines if line.strip()]
