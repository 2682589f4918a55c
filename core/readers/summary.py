"""What was read, in the figures that let a user check it."""

from collections.abc import Mapping
from datetime import datetime

import numpy as np
from pydantic import BaseModel, Field

from foreact.core.dataset import UNLABELLED, Dataset
from foreact.core.info import Backbone


class RecordingSummary(BaseModel):
    name: str
    subject: str
    side: str
    fps: float
    seconds: float
    unlabelled: float
    segments: int
    ended: bool
    started: datetime | None


class DatasetSummary(BaseModel):
    recordings: int
    segments: int = Field(description="As labelled, without filled gaps.")
    actions: dict[str, float] = Field(description="Each action's total seconds.")
    occurrences: dict[str, int] = Field(description="Each action's count of segments.")
    parallel: dict[str, float] = Field(description="The same seconds for the other tracks.")
    seconds: float
    unlabelled: float
    train: int
    test: int
    splits: list[str]
    feature_dim: int | None
    columns: list[str] = Field(description="The features that were kept, if they have names.")
    backbone: Backbone | None
    notes: list[str]
    details: list[RecordingSummary]


def summarise(
    dataset: Dataset, splits: list[str], started: Mapping[str, datetime]
) -> DatasetSummary:
    count, details = len(dataset.actions), []
    seconds, occurrences = np.zeros(count), np.zeros(count, int)
    beside = np.zeros(len(dataset.parallel))
    sides = dict.fromkeys(dataset.test, "test") | dict.fromkeys(dataset.train, "train")
    for each in sorted(sides, key=lambda recording: recording.name):
        labelled = each.labels[each.labels != UNLABELLED]
        seconds += np.bincount(labelled, minlength=count) / each.fps
        occurrences += np.bincount(each.segments[:, 2], minlength=count)
        np.add.at(beside, each.parallel[:, 2], np.diff(each.parallel[:, :2])[:, 0] / each.fps)
        details.append(
            RecordingSummary(
                name=each.name,
                subject=each.subject,
                side=sides[each],
                fps=each.fps,
                seconds=each.duration,
                unlabelled=(len(each.labels) - len(labelled)) / each.fps,
                segments=len(each.segments),
                ended=each.ended,
                started=started.get(each.name),
            )
        )
    notes = list(dataset.notes)
    if dataset.test and dataset.train:
        taught = {action for each in dataset.train for action in each.segments[:, 2].tolist()}
        untaught = [a for i, a in enumerate(dataset.actions) if occurrences[i] and i not in taught]
        if untaught:
            notes.append(f"only the test side has {', '.join(untaught)}, so no model can learn it")
    return DatasetSummary(
        recordings=len(details),
        segments=int(occurrences.sum()),
        actions=dict(zip(dataset.actions, seconds.round(6).tolist(), strict=True)),
        occurrences=dict(zip(dataset.actions, occurrences.tolist(), strict=True)),
        seconds=round(sum(each.seconds for each in details), 6),
        unlabelled=round(sum(each.unlabelled for each in details), 6),
        train=len(dataset.train),
        test=len(dataset.test),
        splits=splits,
        feature_dim=dataset.feature_dim,
        columns=list(dataset.columns),
        parallel=dict(zip(dataset.parallel, beside.round(6).tolist(), strict=True)),
        backbone=dataset.backbone,
        notes=notes,
        details=details,
    )
