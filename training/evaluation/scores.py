"""What the results of every protocol share. Shares are fractions in JSON and per cent in tables."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple, TypeAlias

from pydantic import BaseModel, ConfigDict

Observed: TypeAlias = Literal["true labels", "recognised labels", "features"]


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class Table(NamedTuple):
    """Figures for people. None stands where there was nothing to measure."""

    title: str
    columns: list[str]
    rows: Mapping[str, list[float | None]]


class Scores(Frozen):
    protocol: str
    model: str
    version: str
    observation: Observed
    recordings: int
    seen: int
    """How many of them the model was trained or validated on."""
    notes: tuple[str, ...]

    @abstractmethod
    def tables(self) -> list[Table]: ...


def percent(shares: Iterable[float | None]) -> list[float | None]:
    return [None if share is None else 100 * share for share in shares]
