"""Every protocol by its name, with the files that it reads."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import ConfigDict, Field, field_validator, model_validator

from foreact.core.dataset import Recording
from foreact.core.errors import parse
from foreact.core.progress import Progress, silent
from foreact.core.question import Horizon, Horizons
from foreact.core.readers import read_labels
from foreact.core.readers.problems import Problems
from foreact.core.readers.table import read_table
from foreact.training.evaluation.alerts import AlertScores, score_alerts
from foreact.training.evaluation.dense import DenseScores, score_dense
from foreact.training.evaluation.future_set import FutureSetScores, score_future_set
from foreact.training.evaluation.metrics import Array
from foreact.training.evaluation.next_action import NextActionScores, score_next_action
from foreact.training.evaluation.online import OnlineScores, score_online, score_sparse
from foreact.training.evaluation.scores import Frozen
from foreact.training.evaluation.timing import TimingScores, score_timing
from foreact.training.evaluation.trial import Trial

AnyScores: TypeAlias = Annotated[
    OnlineScores | TimingScores | AlertScores | DenseScores | FutureSetScores | NextActionScores,
    Field(discriminator="protocol"),
]
ProtocolName = Literal[
    "online", "timing", "alerts", "sparse", "dense", "dense-remainder", "future-set", "next-action"
]
OWNERS = {
    "horizon": ("online",),
    "threshold": ("online", "alerts"),
    "lead": ("alerts",),
    "actions": ("timing", "alerts"),
    "together": ("alerts",),
    "recognised": ("dense",),
    "results": ("dense",),
    "frequent": ("future-set",),
}
"""The protocols that each setting is for."""


class Task(Frozen):
    """A protocol and its settings."""

    model_config = ConfigDict(extra="forbid")

    protocol: ProtocolName
    horizon: Horizons | None = None
    threshold: float | None = Field(default=None, gt=0, le=1)
    lead: Horizon | None = None
    actions: tuple[str, ...] = ()
    together: bool = False
    recognised: Path | None = None
    """A folder with `obs0.2/NAME.txt` and `obs0.3/NAME.txt` for each recording."""
    frequent: tuple[str, ...] = ()
    results: Path | None = None

    @field_validator("horizon", mode="before")
    @classmethod
    def _one_is_a_list(cls, value: Any) -> Any:
        return [value] if isinstance(value, int | float) else value

    @model_validator(mode="after")
    def _settings_fit_the_protocol(self) -> Self:
        for setting, owners in OWNERS.items():
            if getattr(self, setting) and not self.protocol.startswith(owners):
                option = "action" if setting == "actions" else setting
                raise ValueError(
                    f"--{option} is for --protocol {' or '.join(owners)}, got {self.protocol}"
                )
        if self.protocol == "alerts" and self.lead is None:
            raise ValueError("--protocol alerts needs --lead: how many seconds ahead to warn")
        if self.together and not self.actions:
            raise ValueError("--together needs the actions of the group: give --action for each")
        return self

    def for_split(self, split: str) -> Self:
        recognised = self.recognised and Path(str(self.recognised).replace("{split}", split))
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
            case "timing":
                return score_timing(trial, actions=self.actions, progress=progress)
            case "alerts":
                assert self.lead is not None
                return score_alerts(
                    trial,
                    lead=self.lead,
                    threshold=self.threshold,
                    actions=self.actions,
                    together=self.together,
                    progress=progress,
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
