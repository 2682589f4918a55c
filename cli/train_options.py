"""The options that `train`, `benchmark` and `retrain` share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from foreact.core import device

Model = Annotated[str | None, Option(metavar="tos|anticipatr", help="The family. [default: tos]")]
Preset = Annotated[str | None, Option(metavar="online|paper", help="[default: online]")]
Step = Annotated[
    float | None, Option(help="Seconds of frames pooled into a step. [default: from the data]")
]
Context = Annotated[
    float | None, Option(help="Seconds of past that count. [default: the longest recording]")
]
MaxHorizon = Annotated[
    float | None, Option(help="The furthest it can look ahead. [default: the longest recording]")
]
Continuous = Annotated[
    bool | None,
    Option(
        "--continuous",
        help="The work repeats all day: no beginning, no <end>. "
        "--context and --max-horizon default to half the median recording.",
    ),
]
Noise = Annotated[
    float | None,
    Option(
        help="The share of time at which live input will be wrong. [default: 0.3; labels: 0.05]"
    ),
]
Config = Annotated[Path | None, Option(help="A TOML file of settings.", dir_okay=False)]
MaxSteps = Annotated[int | None, Option(help="Updates of the weights. [default: from the data]")]
Seed = Annotated[int | None, Option(help="[default: 0]")]
Device = Annotated[device.Device, Option(help="Where to compute.")]


@dataclass(frozen=True, kw_only=True)
class TrainOptions:
    model: Model = None
    preset: Preset = None
    step: Step = None
    context: Context = None
    max_horizon: MaxHorizon = None
    continuous: Continuous = None
    noise: Noise = None
    config: Config = None
    max_steps: MaxSteps = None
    seed: Seed = None

    @property
    def settings(self) -> dict[str, Any]:
        """What `make_config` takes besides the file."""
        return {name: value for name, value in vars(self).items() if name != "config"}
