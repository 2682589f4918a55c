"""What the results of every protocol share. Shares are fractions in JSON and per cent in tables."""

from abc import abstractmethod
from collections.abc import Iterable
from html import escape
from typing import Literal, TypeAlias

from pydantic import BaseModel, ConfigDict

from foreact.core.display import Table, plain

Observed: TypeAlias = Literal["true labels", "recognised labels", "features", "unknown input"]


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class Scores(Frozen):
    """It prints as its tables, in a notebook too."""

    protocol: str
    model: str
    version: str
    dataset: str = ""
    split: str = ""
    observation: Observed
    recordings: int
    seen: int
    """How many of them the model was trained or validated on."""
    notes: tuple[str, ...]

    @abstractmethod
    def tables(self) -> list[Table]: ...

    @property
    def heading(self) -> str:
        data = f" of {self.dataset}" * bool(self.dataset) + f", split {self.split}" * bool(
            self.split
        )
        return (
            f"{f'{self.model} {self.version}'.strip()} on {self.recordings} recordings{data}: "
            f"{self.protocol}, from {self.observation}"
        )

    def text(self) -> str:
        return "\n\n".join([plain(self.heading), *(table.text() for table in self.tables())])

    def __repr__(self) -> str:
        return self.text() + "".join(plain(f"\nnote: {note}") for note in self.notes)

    __str__ = __repr__

    def _repr_html_(self) -> str:
        notes = "".join(f"<p>Note: {escape(note)}</p>" for note in self.notes)
        tables = "".join(table.html() for table in self.tables())
        return f"<p><b>{escape(self.heading)}</b></p>{tables}{notes}"


def percent(shares: Iterable[float | None]) -> list[float | None]:
    return [None if share is None else 100 * share for share in shares]
