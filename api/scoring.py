"""`foreact.evaluate`."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypedDict, Unpack

from foreact.core.dataset import Dataset, Recording
from foreact.core.errors import parse
from foreact.core.progress import progress_bar
from foreact.core.readers.for_model import fit_to_model
from foreact.datasets import check_dataset
from foreact.runtime import Model, load
from foreact.training.evaluation import Trial
from foreact.training.evaluation.outsider import Method
from foreact.training.evaluation.protocols import AnyScores, ProtocolName, Task
from foreact.training.evaluation.results import Results


class Settings(TypedDict, total=False):
    """The options of `foreact evaluate`. `frequent` is the names themselves."""

    horizon: float | Sequence[float] | None
    threshold: float | None
    lead: float | None
    actions: Sequence[str]
    together: bool
    recognised: str | Path | None
    results: str | Path | None
    frequent: Sequence[str]


def evaluate(
    model: Model | Method | str | Path,
    data: Dataset,
    protocol: ProtocolName = "online",
    *,
    allow_seen: bool = False,
    quiet: bool = False,
    **settings: Unpack[Settings],
) -> AnyScores:
    """Score `model` on the test side of `data`.

    It may be a loaded bundle, the path of one, a folder of dense results, or any object with an
    `anticipate` method like a model's.
    """
    check_dataset(data)
    task = parse(Task, {"protocol": protocol, **settings})
    if isinstance(model, str | os.PathLike):
        model = Results.find(Path(model)) or load(model)
    if isinstance(model, Model):
        if model.info.input == "labels" and data.feature_dim != model.info.feature_dim:
            # Features of its own width are a recogniser's class scores. Others are not for it.
            data = data.changed(_without_features, feature_dim=None, columns=(), backbone=None)
        data = fit_to_model(data, model.manifest)
    with progress_bar(not quiet) as progress:
        return task.score(Trial.of(model, data, allow_seen=allow_seen), progress)


def _without_features(recording: Recording) -> Recording:
    return replace(recording, features=None, pooled=None) if recording.features else recording
