"""Every protocol by its name, with the files that it reads."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import Field, model_validator

from foreact.core.dataset import Recording
from foreact.core.errors import parse
from foreact.core.progress import Progress, silent
from foreact.core.question import Horizons
from foreact.core.readers import read_labels
from foreact.core.readers.problems import Problems
from foreact.core.readers.table import read_table
from foreact.training.evaluation.dense import DenseScores, score_dense
from foreact.training.evaluation.future_set import FutureSetScores, score_future_set
from foreact.training.evaluation.metrics import Array
from foreact.training.evaluation.next_action import NextActionScores, score_next_action
from foreact.training.evaluation.online import OnlineScores, score_online, score_sparse
from foreact.training.evaluation.scores import Frozen
from foreact.training.evaluation.trial import Trial

AnyScores: TypeAlias = Annotated[
    OnlineScores | DenseScores | FutureSetScores | NextActionScores, Field(discriminator="protocol")
]
OWNERS = {
    "horizon": "online",
    "threshold": "online",
    "recognised": "dense",
    "results": "dense",
    "frequent": "future-set",
}
"""The protocol that each setting is for."""


class Task(Frozen):
    """A protocol and its settings."""

    protocol: Literal["online", "sparse", "dense", "dense-remainder", "future-set", "next-action"]
    horizon: Horizons | None = None
    threshold: float | None = Field(default=None, gt=0, le=1)
    recognised: str | None = None
    """A folder with `obs0.2/NAME.txt` and `obs0.3/NAME.txt` for each recording."""
    frequent: tuple[str, ...] = ()
    results: Path | None = None

    @model_validator(mode="after")
    def _settings_fit_the_protocol(self) -> Self:
        for setting, protocol in OWNERS.items():
            if getattr(self, setting) and not self.protocol.startswith(protocol):
                raise ValueError(f"--{setting} is for --protocol {protocol}, got {self.protocol}")
        return self

    def for_split(self, split: str) -> Self:
        recognised = self.recognised and self.recognised.replace("{split}", split)
        return self.model_copy(update={"recognised": recognised})

    def score(self, trial: Trial, progress: Progress = silent) -> AnyScores:
        def recognised(recording: Recording, share: float) -> Array:
            file = Path(self.recognised or "", f"obs{share:g}", f"{recording.name}.txt")
            return read_labels(file, trial.actions)

        match self.protocol:
            case "online":
                return score_online(
                    trial, horizons=self.horizon, threshold=self.threshold, progress=progress
                )
            case "sparse":
                return score_sparse(trial, progress=progress)
            case "dense" | "dense-remainder":
                return score_dense(
                    trial,
                    recognised=recognised if self.recognised else None,
                    remainder=self.protocol == "dense-remainder",
                    results=self.results,
                    progress=progress,
                )
            case "future-set":
                return score_future_set(trial, frequent=self.frequent, progress=progress)
            case "next-action":
                return score_next_action(trial, progress=progress)


def make_tasks(protocols: Sequence[str], **settings: Any) -> list[Task]:
    """Each protocol with the settings that are for it. Dense is scored from true labels too."""
    # A setting that is for none of them goes to the first, which says what is wrong with it.
    stray = {key for key in settings if not any(p.startswith(OWNERS[key]) for p in protocols)}
    tasks = []
    for protocol in protocols:
        own = {k: v for k, v in settings.items() if k in stray or protocol.startswith(OWNERS[k])}
        task = parse(Task, {"protocol": protocol, **own})
        tasks += [task.model_copy(update={"recognised": None}), task]
    return list(dict.fromkeys(tasks))


def read_frequent(data: Path, file: Path | None = None) -> tuple[str, ...]:
    """The many-shot verbs in `file` or, without one, in a list in or beside `data`."""
    places = (data, data.absolute().parent)
    file = file or next(
        (found for at in places for found in at.glob("*_many_shot_verbs.csv")), None
    )
    if file is None:
        return ()
    problems = Problems()
    rows = read_table(file, {"verb": ("verb", "action")}, {}, problems).rows
    problems.check()
    return tuple(row["verb"] for _, row in rows)
