"""A label model's input goes by its actions' names, so a caller outlasts new versions."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from foreact.core.info import Signature


def with_new_actions(model: Signature, version: Signature) -> Signature:
    """`model` with a further column for each action that only `version` takes."""
    new = tuple(name for name in version.vocabulary if name not in model.index)
    if not new:
        return model
    changes = {"parallel": model.parallel + new, "feature_dim": model.feature_dim + len(new)}
    return Signature(**{name: getattr(model, name) for name in Signature.model_fields} | changes)


def fit_scores(
    scores: ArrayLike | None, model: Signature, vocabularies: Iterable[Sequence[str]]
) -> ArrayLike | None:
    """Class scores as wide as one of `vocabularies`, moved to the columns of `model`.

    Anything else is passed on as it is, to be checked like all frames.
    """
    if scores is None or model.input != "labels":
        return scores
    try:
        rows = np.asanyarray(scores)
    except ValueError:
        return scores
    names = next((names for names in vocabularies if rows.shape[1:] == (len(names),)), None)
    if names is None or names == model.vocabulary:
        return rows
    columns = {name: column for column, name in enumerate(names)}
    sources = np.array([columns.get(name, -1) for name in model.vocabulary])
    fitted = rows[:, sources]
    fitted[:, sources < 0] = 0
    return fitted
