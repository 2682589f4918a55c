"""Everything that decides a training run: a preset, then a file, then the command line."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, field_validator

from foreact.core.errors import BundleError, InputError, parse, quoted
from foreact.core.info import Statistic
from foreact.model.families import family

Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Share = Annotated[float, Field(ge=0, lt=1)]


class TrainConfig(BaseModel):
    """The defaults are those of the `online` presets. docs/models.md explains each."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    model: str = "tos"
    preset: str = "online"
    step: Annotated[Seconds, Field(ge=0.001, le=3600)] | None = None
    statistics: tuple[Statistic, ...] | None = None
    """None, here and for `step`, `max_steps`, `noise` and `shift`, leaves it to the data."""
    context: Seconds | None = None
    context_steps: PositiveInt | None = None
    """A preset's own default for `context`."""
    max_horizon: Seconds | None = None
    continuous: bool = False
    seed: int = Field(default=0, ge=0, lt=2**32)
    credit: str = ""
    network: dict[str, Any] = Field(default_factory=dict)

    max_steps: PositiveInt | None = None
    first_stage: Share = 0
    """The share of `max_steps` that a family's first stage takes."""
    first_stage_reads: Literal["segments", "windows"] = "segments"
    optimizer: Literal["adamw", "sgd"] = "adamw"
    learning_rate: Seconds = 5e-3
    schedule: Literal["cosine", "constant"] = "cosine"
    decay_after: PositiveInt | None = None
    """The step after which the learning rate is a tenth."""
    weight_decay: float = Field(default=0.1, ge=0)
    clip: float = Field(default=2, ge=0)
    """The largest norm of a gradient; 0 for any."""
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
    observed: tuple[Share, Annotated[float, Field(gt=0, le=1)]] = (0, 1)
    """Recordings are cut between these shares of their length."""
    invented: Share = 0.65
    """The share of the batches' recordings that are invented."""
    stretch: float = Field(default=0.25, ge=0, le=2)
    """The spread of the logarithm of random changes to durations, at most."""
    shift: float | None = Field(default=None, ge=0, le=2)
    """How far features are moved at random, in their standard deviations."""
    noise: Share | None = None
    """The share of time at which the input is made wrong."""

    @field_validator("observed")
    @classmethod
    def _rises(cls, shares: tuple[float, float]) -> tuple[float, float]:
        if shares[0] >= shares[1]:
            raise ValueError("expected the smaller share first")
        return shares

    @property
    def updates(self) -> int:
        """`max_steps`, once it is settled."""
        assert self.max_steps is not None
        return self.max_steps

    @property
    def online(self) -> bool:
        """Whether the network is one that gives a whole forecast from a running summary."""
        return bool(self.network.get("outlook")) and "flags" in self.network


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


def resumed_config(stored: dict[str, Any], config: TrainConfig, folder: Path) -> TrainConfig:
    """The `stored` settings of the work in `folder`, unless `config` has chosen others."""
    wanted = config.model_dump(mode="json")
    defaults = make_config(model=config.model, preset=config.preset).model_dump(mode="json")
    defaults |= TrainConfig().model_dump(include={"model", "preset"})
    before, wanted, defaults = (each | each["network"] for each in (stored, wanted, defaults))
    changed = [
        f"{key} = {before[key]}"
        for key in before
        if key != "network" and wanted.get(key) not in (before[key], defaults.get(key))
    ]
    if changed:
        raise BundleError(
            f"{folder} was begun with {', '.join(changed)}; resume it as it was, "
            "or choose another folder"
        )
    return parse(TrainConfig, stored)


def _read(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"expected TOML in {file}: {error}") from None
