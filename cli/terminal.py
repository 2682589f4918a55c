"""Printing. Names from users' files stay text: never markup, never an escape sequence."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager


def plain(text: object) -> str:
    """`text` with its control characters, other than line ends, spelled out."""
    return "".join(
        char if char.isprintable() or char == "\n" else repr(char)[1:-1] for char in str(text)
    )


def say(message: object) -> None:
    """A line for the person at the terminal, on standard error."""
    print(plain(message), file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    import orjson

    print(orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY).decode(), flush=True)


def print_table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    """A table on standard output: the first column to the left, the rest to the right."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for position, title in enumerate(header):
        table.add_column(plain(title), justify="right" if position else "left")
    for row in rows:
        table.add_row(*(plain(cell) for cell in row))
    Console(markup=False, emoji=False, highlight=False, width=400).print(table)


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    """A function of (what is being done, how much is done, of how much) that draws a bar."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    label = TextColumn("{task.description}", markup=False)
    columns = label, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    console = Console(stderr=True)
    with Progress(
        *columns, console=console, refresh_per_second=2, transient=True,
        disable=not console.is_terminal,
    ) as bar:  # fmt: skip
        task = bar.add_task("", total=None)
        yield lambda what, done, total: bar.update(
            task, description=plain(what), completed=done, total=total
        )
