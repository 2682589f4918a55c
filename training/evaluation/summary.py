"""The scores of several splits as one: each table's means, with their spread."""

from collections import defaultdict
from statistics import fmean, stdev
from typing import Self

from foreact.core.display import Table, plain, text_table
from foreact.core.errors import DataError
from foreact.training.evaluation.protocols import AnyScores
from foreact.training.evaluation.scores import Frozen


class Spread(Frozen):
    mean: float
    deviation: float | None
    """The standard deviation over splits; None for a single one."""


class Summary(Frozen):
    """One table, over all splits."""

    title: str
    columns: list[str]
    rows: dict[str, list[Spread | None]]
    digits: int

    @classmethod
    def of(cls, tables: list[Table], splits: int) -> Self:
        """A cell is None unless every split has it: a mean of the others would flatter."""
        if len({tuple(table.columns) for table in tables if "mean" in table.columns}) > 1:
            raise DataError(
                "the splits were scored at different horizons, so they have no mean; choose "
                "horizons that all of them reach with --horizon"
            )
        cells = defaultdict[tuple[str, str], list[float]](list)
        for table in tables:
            for name, values in table.rows.items():
                for column, value in zip(table.columns, values, strict=True):
                    cells[name, column] += [] if value is None else [value]
        columns = tables[0].columns
        rows = {
            name: [_spread(cells[name, column], splits) for column in columns]
            for name in dict.fromkeys(name for name, _ in cells)
        }
        return cls(title=tables[0].title, columns=columns, rows=rows, digits=tables[0].digits)

    def text(self) -> str:
        def figure(cell: Spread | None) -> str:
            numbers = (cell.mean, cell.deviation) if cell else ()
            return " ± ".join(f"{n:.{self.digits}f}" for n in numbers if n is not None) or "-"

        cells = ([name, *map(figure, values)] for name, values in self.rows.items())
        return f"{plain(self.title)}\n{text_table(['', *self.columns], cells)}"


class Result(Frozen):
    protocol: str
    observation: str
    tables: list[Summary]
    splits: dict[str, AnyScores]

    @classmethod
    def of(cls, splits: dict[str, AnyScores]) -> Self:
        by_title = defaultdict(list)
        for table in (table for scores in splits.values() for table in scores.tables()):
            by_title[table.title].append(table)
        tables = [Summary.of(alike, len(splits)) for alike in by_title.values()]
        first = next(iter(splits.values()))
        return cls(
            protocol=first.protocol, observation=first.observation, tables=tables, splits=splits
        )

    def text(self) -> str:
        over = f"mean ± standard deviation of splits {', '.join(self.splits)}"
        heading = plain(f"{self.protocol}, from {self.observation}: {over}")
        return "\n\n".join([heading, *(table.text() for table in self.tables)])


def _spread(values: list[float], splits: int) -> Spread | None:
    if len(values) < splits:
        return None
    return Spread(mean=fmean(values), deviation=stdev(values) if splits > 1 else None)
