"""Results for people, in a terminal or a notebook. Names from users' files stay text: never markup,
never an escape sequence."""

import sys
import zlib
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:  # The command line imports this module as it starts.
    from foreact.core.prediction import Guess, Prediction, Span


def plain(text: object) -> str:
    """`text` with its control characters, other than line ends, spelled out."""
    return "".join(
        char if char.isprintable() or char == "\n" else repr(char)[1:-1] for char in str(text)
    )


def say(message: object) -> None:
    """A line for the person at the terminal, on standard error."""
    print(plain(message), file=sys.stderr, flush=True)


class Table(NamedTuple):
    """Figures for people. None stands where there was nothing to measure."""

    title: str
    columns: list[str]
    rows: Mapping[str, Sequence[float | None]]
    digits: int = 1

    def figure(self, value: float | None) -> str:
        if value is None:
            return "-"
        return str(value) if isinstance(value, int) else f"{value:.{self.digits}f}"

    def cells(self) -> list[list[str]]:
        return [[name, *map(self.figure, values)] for name, values in self.rows.items()]

    def text(self) -> str:
        return f"{plain(self.title)}\n{text_table(['', *self.columns], self.cells())}"

    def html(self) -> str:
        return html_table(self.title, ["", *self.columns], self.cells())


def text_table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    """The first column to the left, the rest to the right."""
    from rich import box, console, table

    drawn = table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for position, title in enumerate(header):
        drawn.add_column(plain(title), justify="right" if position else "left")
    for row in rows:
        drawn.add_row(*map(plain, row))
    page = console.Console(markup=False, emoji=False, width=400, force_jupyter=False)
    return "".join(piece.text for piece in page.render(drawn)).rstrip("\n")


def html_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

    return (
        f'<table><caption style="caption-side:top;text-align:left">{escape(title)}</caption>'
        f"<thead>{line(header, 'th')}</thead>"
        f"<tbody>{''.join(line(row, 'td') for row in rows)}</tbody></table>"
    )


def prediction_html(prediction: "Prediction") -> str:
    """The timeline as a bar, and every other output as a table."""
    now = f"{prediction.model}, after {prediction.observed:g} s: {_guesses([prediction.current])}"
    parts = [f"<p>{escape(now)}</p>"]
    if prediction.timeline:
        parts.append(_timeline(prediction.timeline))
    tables: dict[tuple[str, ...], list[list[str]]] = {
        ("Under way", "in", "action"): [
            [f"{each.horizon:g} s", _guesses(each.actions)] for each in prediction.at or ()
        ],
        ("Begins", "action", "chance", "in, s"): [
            [each.action, f"{each.probability:.0%}", _seconds([each.start])]
            for each in prediction.set or ()
        ],
        ("When", "action", "chance", "in, s, by quantile"): [
            [each.action, f"{each.probability:.0%}", _seconds(each.seconds)]
            for each in prediction.when or ()
        ],
        ("Next", "action", "in, s, by quantile"): [
            [_guesses(each.actions), _seconds(each.seconds)] for each in [prediction.next] if each
        ],
        ("Alerts", "watch", "state", "chance", "in, s, by quantile"): [
            [each.name, each.state, f"{each.probability:.0%}", _seconds(each.seconds)]
            for each in prediction.alerts or ()
        ],
    }
    parts += [html_table(title, header, rows) for (title, *header), rows in tables.items() if rows]
    return "".join(parts)


def _guesses(guesses: Sequence["Guess"]) -> str:
    return ", ".join(f"{guess.action} ({guess.probability:.0%})" for guess in guesses)


def _seconds(quantiles: Sequence[float | None]) -> str:
    return " / ".join("later" if seconds is None else f"{seconds:.1f}" for seconds in quantiles)


def _timeline(spans: Sequence["Span"]) -> str:
    bars = (
        f'<div title="{escape(span.action)}: {span.start:g} to {span.end:g} s, '
        f'{span.probability:.0%}" style="flex:{span.end - span.start:.4f} 1 0;min-width:0;'
        "overflow:hidden;white-space:nowrap;text-indent:4px;color:#000;"
        f'background:hsl({zlib.crc32(span.action.encode()) % 360},60%,80%)">'
        f"{escape(span.action)}<div>{span.start:g} to {span.end:g} s</div></div>"
        for span in spans
    )
    return f'<div style="display:flex;gap:1px;line-height:1.7">{"".join(bars)}</div>'
