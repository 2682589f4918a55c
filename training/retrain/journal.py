"""What retraining has tried for one name, kept beside its versions."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

from pydantic import Field

from foreact.core.files import atomic
from foreact.core.manifest import read_versioned
from foreact.training.evaluation.scores import Frozen
from foreact.training.retrain.comparison import Marks

FORMAT = 2
JOURNAL = "retraining.json"


class Attempt(Frozen):
    """One candidate."""

    version: str
    train: tuple[str, ...]
    """The keys of the recordings that it was trained on."""
    published: bool | None
    """None while it is being published: if that is cut short, the data is tried again."""


class Journal(Frozen):
    format: int = FORMAT
    held_out: dict[str, bool] = Field(default_factory=dict)
    """Every recording's side, by name, so that no change of subject or labels can move one."""
    attempts: tuple[Attempt, ...] = ()
    marks: dict[str, Marks] = Field(default_factory=dict)
    """How each version that has served did, so that it can be matched after it is deleted."""

    @classmethod
    def read(cls, home: Path) -> Self:
        return read_versioned(cls, home / JOURNAL, FORMAT) if (home / JOURNAL).exists() else cls()

    def write(self, home: Path) -> None:
        with atomic(home / JOURNAL) as draft:
            draft.write_text(self.model_dump_json() + "\n", "utf-8")

    def origin(self, version: str) -> Attempt | None:
        """The attempt that made `version`; None for a version that was published by hand."""
        return next((each for each in reversed(self.attempts) if each.version == version), None)

    def tried(self, fresh: set[str], known: set[str]) -> Attempt | None:
        """The finished attempt, if any, that added just the `fresh` recordings to the `known`."""
        finished = (each for each in reversed(self.attempts) if each.published is not None)
        return next((each for each in finished if set(each.train) - known == fresh), None)

    def to_match(self, history: Sequence[str]) -> dict[str, Marks]:
        """The marks of the versions in `history`, back to the last that someone chose by hand."""
        found = {}
        for version in reversed(history):
            if version in self.marks:
                found[version] = self.marks[version]
            if self.origin(version) is None:
                break
        return found
