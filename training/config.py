"""Everything that decides a training run: a preset, then a file, then the command line."""

import math
import statistics
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveInt

from foreact.core.dataset import Dataset
from foreact.core.errors import DataError, InputError, parse, quoted
from foreact.core.info import END, Signature
from foreact.model.families import family

DEFAULT_STEPS = 3600
"""The cap on the default `context` and `max_horizon`, in steps."""
MAX_STEPS = 20_000
"""The most steps that either can be set to."""
MIN_CONTEXT_STEPS = 4
UNSTORED = {"invented": 0, "refit": 0}
"""What stored settings mean that lack these."""
EARLIER_DEFAULTS = {"max_steps": 1500, "weight_decay": 0.3, **UNSTORED}

Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Share = Annotated[float, Field(ge=0, lt=1)]


class TrainConfig(BaseModel):
    """The defaults are those of the `online` presets. docs/models.md explains each."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    model: str = "tos"
    preset: str = "online"
    step: Annotated[Seconds, Field(ge=0.001, le=3600)] = 1.0
    context: Seconds | None = None
    context_steps: PositiveInt | None = None
    """A preset's own default for `context`."""
    max_horizon: Seconds | None = None
    continuous: bool = False
    seed: int = Field(default=0, ge=0, lt=2**32)
    credit: str = ""
    network: dict[str, Any] = Field(default_factory=dict)

    max_steps: PositiveInt = 3000
    first_stage: Share = 0
    """The share of `max_steps` that a family's first stage takes."""
    first_stage_reads: Literal["segments", "windows"] = "segments"
    optimizer: Literal["adamw", "sgd"] = "adamw"
    learning_rate: Seconds = 5e-3
    schedule: Literal["cosine", "constant"] = "cosine"
    decay_after: PositiveInt | None = None
    """The step after which the learning rate is a tenth."""
    weight_decay: float = Field(default=0.1, ge=0)
    averaging: Share = 0.99
    """How much of the averaged weights each step keeps."""
    validation: Annotated[float, Field(gt=0, le=0.5)] = 0.125
    refit: float = Field(default=0.4, ge=0, le=4)
    """The steps taken with the validation recordings too, for each one that was of use without."""

    recordings: PositiveInt = 16
    """A batch has `recordings` x `cuts` x `horizons` x `times` targets."""
    cuts: PositiveInt = 8
    horizons: PositiveInt = 8
    times: PositiveInt = 1
    invented: Share = 0.65
    """The share of the batches' recordings that are invented."""
    stretch: float = Field(default=0.25, ge=0, le=2)
    """The spread of the logarithm of random changes to durations, at most."""
    shift: float = Field(default=0.4, ge=0, le=2)
    """How far features are moved at random, in their standard deviations."""
    noise: Share | None = None
    """The share of time at which the input is made wrong."""

    def noise_for(self, signature: Signature) -> float:
        default = 0.3 if signature.input == "features" else 0.05
        return default if self.noise is None else self.noise


def make_config(file: Path | None = None, **overrides: Any) -> TrainConfig:
    """The preset's settings, changed by a TOML `file` and then by `overrides` that are not None."""
    layers = [_read(file) if file else {}, {k: v for k, v in overrides.items() if v is not None}]
    chosen = parse(TrainConfig, layers[0] | layers[1])
    kind = family(chosen.model)
    if chosen.preset not in kind.presets:
        raise InputError(
            f"preset: expected one of {', '.join(kind.presets)}, got {quoted(chosen.preset)}"
        )
    settings: dict[str, Any] = {}
    network: dict[str, Any] = {}
    for layer in (kind.presets[chosen.preset], *layers):
        settings |= layer
        network |= layer.get("network", {})
    # Spelled out in full, so that a stored run does not depend on any later default.
    sizes = parse(kind.Config, network)
    config = parse(TrainConfig, settings | {"network": sizes.model_dump(mode="json")})
    if sizes.has_first_stage and not config.first_stage:
        raise InputError("first_stage: expected a share above 0, or its encoder would stay random")
    return config if sizes.has_first_stage else config.model_copy(update={"first_stage": 0})


def as_begun(stored: dict[str, Any], config: TrainConfig) -> TrainConfig:
    """`config` for going on with work that was begun under the `stored` settings. If those lack
    some, the defaults were others, and what is left to the defaults stays as it was."""
    if UNSTORED.keys() <= stored.keys():
        return config
    defaults, before = make_config(model=config.model, preset=config.preset), UNSTORED | stored
    earlier = {
        key: value
        for key, value in EARLIER_DEFAULTS.items()
        if before[key] == value and getattr(config, key) == getattr(defaults, key)
    }
    return config.model_copy(update=earlier)


def _read(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"expected TOML in {file}: {error}") from None


def make_signature(dataset: Dataset, config: TrainConfig) -> Signature:
    """The inputs, outputs and time scales of the model that `config` trains on `dataset`."""
    if END in dataset.actions:
        raise DataError(f"the action name {END} is reserved; rename it in the labels")
    lengths = [recording.duration / config.step for recording in dataset.train]
    # Work that goes on all day always has a full context, so most training cuts must have one too.
    covered = statistics.median(lengths) / 2 if config.continuous else max(lengths)
    default = min(max(math.ceil(covered), MIN_CONTEXT_STEPS), DEFAULT_STEPS)
    context = config.context_steps or default
    if config.context is not None:
        context = math.floor(config.context / config.step + 1e-9)
    max_horizon = config.max_horizon or default * config.step
    if not MIN_CONTEXT_STEPS <= context <= MAX_STEPS or max_horizon > MAX_STEPS * config.step:
        raise InputError(
            f"expected a context of {MIN_CONTEXT_STEPS} to {MAX_STEPS} steps and a max_horizon of "
            f"at most {MAX_STEPS}, got {context} and {max_horizon / config.step:g} steps of "
            f"{config.step:g} s; change them, or --step"
        )
    return Signature(
        family=config.model,
        input="labels" if dataset.feature_dim is None else "features",
        actions=dataset.actions if config.continuous else (*dataset.actions, END),
        feature_dim=dataset.feature_dim or len(dataset.actions),
        fps=statistics.mode(recording.fps for recording in dataset.train),
        step=config.step,
        context=round(context * config.step, 9),
        max_horizon=round(max_horizon, 9),
        backbone=dataset.backbone,
        columns=dataset.columns,
    )
