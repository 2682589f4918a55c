"""`foreact train` and `foreact export`."""

import os
import shlex
from pathlib import Path
from typing import Annotated

import typer

from foreact.cli.dataset_options import Data, DataOptions, Split
from foreact.cli.option_groups import with_option_groups
from foreact.cli.train_options import Device, TrainOptions
from foreact.core.display import say

app = typer.Typer()


@app.command()
@with_option_groups
def train(
    data: Data,
    out: Annotated[Path, typer.Option(help="The run folder to write.")],
    reading: DataOptions,
    training: TrainOptions,
    split: Split = None,
    device: Device = "auto",
    resume: Annotated[bool, typer.Option("--resume", help="Go on with a stopped run.")] = False,
) -> None:
    """Train a model on labelled recordings."""
    from foreact.learning import fit
    from foreact.training.config import make_config

    config = make_config(training.config, **training.settings)
    [dataset] = reading.load([data], split)
    quiet = os.environ.get("RANK", "0") != "0"  # Under torchrun, one process speaks for all.
    fit(dataset, config, out, device=device, resume=resume, quiet=quiet)
    if not quiet:
        say(f"Next: foreact export {shlex.quote(str(out))} --out BUNDLE")


@app.command()
def export(
    run: Annotated[Path, typer.Argument(help="A folder that `foreact train` wrote.")],
    out: Annotated[Path, typer.Option(help="The bundle folder to write.")],
    name: Annotated[str | None, typer.Option(help="[default: the folder's name]")] = None,
) -> None:
    """Turn a run into a bundle, checked against torch, that can be served."""
    from foreact.export import export

    manifest = export(run, out, name=name)
    say(
        f"Exported {manifest.name} {manifest.version}: context {manifest.context:g} s, "
        f"max_horizon {manifest.max_horizon:g} s. Next: foreact serve {shlex.quote(str(out))}"
    )
