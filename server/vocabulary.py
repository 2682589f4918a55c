"""A caller's own action names, matched by name to whichever version of a label model serves."""

from collections import Counter
from typing import Any

import numpy as np

from foreact.core.errors import InputError, quoted
from foreact.core.info import Signature
from foreact.core.question import Question


class Vocabulary:
    """Names that the version does not know are left out, so a rollback breaks no stream.

    What is not of the form that a method expects is passed on, for the usual checks to refuse.
    """

    def __init__(self, model: Signature, names: tuple[str, ...]) -> None:
        if model.input != "labels":
            raise InputError("vocabulary: expected none, since only a label model takes actions")
        if len(set(names)) < len(names):
            twice = Counter(names).most_common(1)[0][0]
            raise InputError(f"vocabulary: expected different names, got {quoted(twice)} twice")
        columns = {name: column for column, name in enumerate(model.vocabulary)}
        self.width, self._model_width = len(names), model.feature_dim
        self._unknown = frozenset(names) - columns.keys()
        if len(self._unknown) == len(names):
            raise InputError(
                f"vocabulary: expected some of this model's actions, got {quoted(names)}",
                code="unknown_action",
            )
        self._theirs = np.array([at for at, name in enumerate(names) if name in columns])
        self._ours = np.array([columns[name] for name in names if name in columns])

    def scores(self, rows: Any) -> Any:
        if not len(rows):
            return rows
        if rows.shape[1] != self.width:
            raise InputError(
                f"features: expected a score for each of the {self.width} names in vocabulary, "
                f"got {rows.shape[1]}"
            )
        scores = np.zeros((len(rows), self._model_width), rows.dtype)
        scores[:, self._ours] = rows[:, self._theirs]
        return scores

    def labels(self, frames: Any) -> Any:
        if not self._unknown or not isinstance(frames, list):
            return frames
        return [self._known(frame) for frame in frames]

    def question(self, question: Question) -> Question:
        if self._unknown.isdisjoint(question.exclude):
            return question
        exclude = tuple(name for name in question.exclude if name not in self._unknown)
        return question.model_copy(update={"exclude": exclude})

    def _known(self, frame: Any) -> Any:
        if isinstance(frame, list):
            return [
                name for name in frame if not isinstance(name, str) or name not in self._unknown
            ]
        return [] if isinstance(frame, str) and frame in self._unknown else frame
