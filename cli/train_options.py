"""The options that `train`, `benchmark` and `retrain` share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from foreact.core import device

Device = Annotated[device.Device, Option(help="Where to compute.")]


@dataclass(frozen=True, kw_only=True)
class TrainOptions:
    """None leaves a setting to the config file, the preset or the data."""

    model: Annotated[
        str | None, Option(metavar="tos|anticipatr", help="The family. [default: tos]")
    ] = None
    preset: Annotated[str | None, Option(metavar="online|paper", help="[default: online]")] = None
    step: Annotated[
        float | None, Option(help="Seconds of frames pooled into a step. [default: from the data]")
    ] = None
    context: Annotated[
        float | None, Option(help="Seconds of past that count. [default: the longest recording]")
    ] = None
    max_horizon: Annotated[
        float | None,
        Option(help="The furthest it can look ahead. [default: the longest recording]"),
    ] = None
    continuous: Annotated[
        bool | None,
        Option(
            "--continuous",
            help="The work repeats all day: no beginning, no <end>. "
            "--context and --max-horizon default to half the median recording.",
        ),
    ] = None
    noise: Annotated[
        float | None,
        Option(
            help="The share of time at which live input will be wrong. [default: from the data]"
        ),
    ] = None
    config: Annotated[Path | None, Option(help="A TOML file of settings.", dir_okay=False)] = None
    max_steps: Annotated[
        int | None,
        Option(help="The most updates of the weights. [default: 2400; features: 1500]"),
    ] = None
    seed: Annotated[int | None, Option(help="[default: 0]")] = None

    @property
    def settings(self) -> dict[str, Any]:
        """What `make_config` takes besides the file."""
        return {name: value for name, value in vars(self).items() if name != "config"}
