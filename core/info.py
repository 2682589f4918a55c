"""What a caller needs to know about a model."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from foreact.core.errors import InputError, quoted
from foreact.core.question import Output, Question

END = "<end>"

Statistic = Literal["mean", "spread", "trend", "pitch"]


class Preprocessing(BaseModel):
    """How a picture with colours from 0 to 1 becomes a backbone's input."""

    model_config = ConfigDict(frozen=True)

    size: int = Field(ge=1, description="The side of the square that it is scaled to.")
    mean: tuple[float, float, float]
    deviation: tuple[float, float, float]
    colours: tuple[int, int, int] = Field(default=(0, 1, 2), description="Their order; 0 is red.")


class Backbone(BaseModel):
    """The image network that made a model's features, so that new video gets the same ones."""

    model_config = ConfigDict(frozen=True)

    name: str = Field(description="A name on the Hugging Face hub, or a folder.")
    fps: float = Field(gt=0, description="Feature frames a second.")
    fingerprint: str = Field(description="A hash of its weights, preprocessing and crop.")
    revision: str | None = Field(default=None, description="Its commit on the hub.")
    preprocessing: Preprocessing | None = Field(default=None, description="None in format 1.")
    crop: tuple[float, float, float, float] | None = Field(
        default=None, description="Left, top, right and bottom, as shares of the view."
    )


class Signature(BaseModel):
    """A model's inputs, outputs and time scales. Fixed before training begins."""

    model_config = ConfigDict(frozen=True)

    family: str
    input: Literal["features", "labels"]
    actions: tuple[str, ...] = Field(min_length=1, description="`<end>`, if learned, is last.")
    feature_dim: int = Field(ge=1)
    fps: float = Field(gt=0, description="The rate of the training recordings.")
    step: float = Field(gt=0)
    context: float = Field(gt=0)
    max_horizon: float = Field(gt=0)
    backbone: Backbone | None = None
    columns: tuple[str, ...] = Field(default=(), description="The features' names, if known.")
    parallel: tuple[str, ...] = Field(
        default=(), description="The actions of other tracks, which run beside `actions`."
    )
    statistics: tuple[Statistic, ...] = Field(
        default=("mean",), description="What a step of features holds of its frames."
    )

    @cached_property
    def all_actions(self) -> tuple[str, ...]:
        return self.actions + self.parallel

    @cached_property
    def vocabulary(self) -> tuple[str, ...]:
        """The action that each number of a label model's frame stands for."""
        if self.input != "labels":
            return ()
        return self.actions[: self.feature_dim - len(self.parallel)] + self.parallel

    @cached_property
    def step_dim(self) -> int:
        """The numbers in a step: each statistic in turn, of every feature."""
        return self.feature_dim * len(self.statistics)

    @cached_property
    def context_steps(self) -> int:
        return round(self.context / self.step)

    @cached_property
    def index(self) -> dict[str, int]:
        """Each action's position in `all_actions`."""
        return {action: position for position, action in enumerate(self.all_actions)}

    @property
    def continuous(self) -> bool:
        return END not in self.index

    def positions(
        self, names: Iterable[str], groups: Mapping[str, Sequence[str]] | None = None
    ) -> list[int]:
        """The positions of actions. A name that is no action stands for that group's."""
        actions = ([name] if name in self.index else (groups or {})[name] for name in names)
        return [self.index[action] for some in actions for action in some]

    def check(self, question: Question) -> None:
        """Refuse a question about actions or times that this model does not know."""
        self._check_reach("horizon", max(question.horizons, default=0))
        # Ruling out `<end>` is harmless where it was never learned.
        excluded = set(question.exclude) - ({END} if self.continuous else set())
        self._check_names("exclude", excluded)
        if excluded.issuperset(self.actions):
            raise InputError("exclude: expected at least one action to remain, got them all")
        groups = question.groups or {}
        self._check_names("actions", question.actions, groups)
        for name, members in groups.items():
            self._check_names(f"group {quoted(name)}", members)
        for watch in question.watch or ():
            self._check_names(f"watch {quoted(watch.name)}", watch.actions, groups)
            self._check_reach(f"watch {quoted(watch.name)}: lead", watch.lead)

    def _check_reach(self, field: str, seconds: float) -> None:
        if seconds > self.max_horizon:
            raise InputError(
                f"{field}: expected at most this model's max_horizon of {self.max_horizon:g} s, "
                f"got {seconds:g}"
            )

    def _check_names(self, field: str, names: Iterable[str], groups: Collection[str] = ()) -> None:
        if unknown := [name for name in names if name not in self.index and name not in groups]:
            known = "actions of this model" + (" or names from `groups`" if groups else "")
            raise InputError(
                f"{field}: expected {known}, got {quoted(min(unknown))}", code="unknown_action"
            )


class ModelInfo(Signature):
    """A loaded model's entry in `GET /models`."""

    name: str
    version: str
    device: str
    outputs: tuple[Output, ...] = Field(
        default=("timeline", "set", "at"), description="With `when`, it also takes `watch`."
    )

    def check(self, question: Question) -> None:
        """Refuse a question that this model cannot answer."""
        lacking = [f"output {name!r}" for name in question.outputs if name not in self.outputs]
        if question.watch is not None and "when" not in self.outputs:
            lacking.append("`watch`")
        if lacking:
            raise InputError(
                f"the model {self.name} answers only {', '.join(self.outputs)}, not {lacking[0]}; "
                "for that, train a new model with the `online` preset"
            )
        super().check(question)
