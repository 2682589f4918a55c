"""Dense predictions as files, in the MS-TCN result format: `obs0.2-pred0.1/NAME.txt` and so on."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn, Self

import numpy as np

from foreact.core.errors import DataError, InputError, quoted
from foreact.core.readers import read_labels
from foreact.training.evaluation.metrics import Array

VOCABULARY = "actions.txt"
"""The actions that a method can name, if the dataset lacks some of them."""


class Results:
    """A file has a word for each frame: the observed part, and then the predicted."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.name = folder, folder.resolve().name

    @classmethod
    def find(cls, folder: Path) -> Self | None:
        return cls(folder) if any(folder.glob("obs*-pred*/")) else None

    def anticipate(self, *args: Any, **question: Any) -> NoReturn:
        raise InputError(f"{self.folder} holds dense results; score it with --protocol dense")

    def write(
        self, cell: tuple[float, float], name: str, labels: Array, actions: Sequence[str]
    ) -> None:
        words, file = np.array([*_words(actions), "?"]), self._file(cell, name)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"### Frame level recognition: ###\n{' '.join(words[labels])}\n", "utf-8")

    def write_vocabulary(self, actions: Sequence[str]) -> None:
        (self.folder / VOCABULARY).write_text("\n".join(_words(actions)) + "\n", "utf-8")

    def read(
        self, cell: tuple[float, float], name: str, stop: int, actions: Sequence[str]
    ) -> Array:
        """The first `stop` labels, as positions in `actions`. Any other action is wrong."""
        file, listed = self._file(cell, name), self.folder / VOCABULARY
        if not file.is_file():
            raise DataError(f"expected a prediction for {quoted(name)} at {file}, found none")
        words = _words(actions)
        others = set(listed.read_text("utf-8-sig").split()) - set(words) if listed.exists() else ()
        labels = read_labels(file, [*words, *others])
        if len(labels) < stop:
            raise DataError(
                f"{file}: expected {stop} labels, the observed frames' first, got {len(labels)}"
            )
        return np.where(labels < len(words), labels, -1)[:stop]

    def _file(self, cell: tuple[float, float], name: str) -> Path:
        return (
            self.folder / "obs{:g}-pred{:g}".format(*cell) / re.sub(r"[/\\:]", "_", f"{name}.txt")
        )


def _words(actions: Sequence[str]) -> list[str]:
    words = ["_".join(action.split()) for action in actions]
    if len(set(words)) < len(words):
        raise DataError("result files cannot tell apart actions that differ only in ' ' and '_'")
    return words
