"""How long work tells its caller where it stands, and the bar that shows it."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from html import escape
from typing import Any, TypeAlias

from foreact.core.display import plain

Progress: TypeAlias = Callable[[str, int, int], None]
"""Called with what is being done, how much of it is done, and how much there is."""

REDRAW_SECONDS = 0.5


def silent(what: str, done: int, total: int) -> None:
    """Report to no one."""


def progress_bar(shown: bool = True) -> AbstractContextManager[Progress]:
    """A bar in a notebook, or on standard error if that is a terminal. It goes when done."""
    ipython = sys.modules.get("IPython")
    if shown and ipython and hasattr(ipython.get_ipython(), "kernel"):
        return _notebook_bar(ipython.display.display)
    return _terminal_bar() if shown and sys.stderr.isatty() else nullcontext(silent)


@contextmanager
def _notebook_bar(display: Any) -> Iterator[Progress]:
    # Plain HTML, because a widget needs a package that many notebooks lack.
    handle, drawn = display({"text/html": ""}, raw=True, display_id=True), ("", 0.0)

    def draw(what: str, done: int, total: int) -> None:
        nonlocal drawn
        if what != drawn[0] or time.monotonic() > drawn[1] + REDRAW_SECONDS:
            bar = f'<progress value="{done}" max="{total}"></progress>'
            handle.update({"text/html": f"{bar} {escape(what)} {done}/{total}"}, raw=True)
            drawn = what, time.monotonic()

    try:
        yield draw
    finally:
        handle.update({"text/html": ""}, raw=True)


@contextmanager
def _terminal_bar() -> Iterator[Progress]:
    from rich import console, progress

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        console=console.Console(stderr=True),
        refresh_per_second=1 / REDRAW_SECONDS,
        transient=True,
    ) as bar:
        task = bar.add_task("", total=None)
        yield lambda what, done, total: bar.update(
            task, description=plain(what), completed=done, total=total
        )
