"""`foreact train` and `foreact export`."""

import os
import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from foreact.cli import dataset_options as data_options
from foreact.cli import train_options as options
from foreact.cli.terminal import print_table, progress_bar, say

app = typer.Typer()


@app.command()
def train(
    data: data_options.Data,
    out: Annotated[Path, typer.Option(help="The run folder to write.")],
    model: options.Model = None,
    fps: data_options.Fps = None,
    split: data_options.Split = None,
    features: data_options.Features = None,
    labels_only: data_options.LabelsOnly = False,
    layout: data_options.Layout = None,
    label_fps: data_options.LabelFps = None,
    backbone: data_options.BackboneName = None,
    preset: options.Preset = None,
    step: options.Step = None,
    context: options.Context = None,
    max_horizon: options.MaxHorizon = None,
    continuous: options.Continuous = None,
    noise: options.Noise = None,
    config: options.Config = None,
    max_steps: options.MaxSteps = None,
    seed: options.Seed = None,
    device: options.Device = "auto",
    resume: Annotated[bool, typer.Option("--resume", help="Go on with a stopped run.")] = False,
) -> None:
    """Train a model on labelled recordings."""
    from foreact.training.config import make_config
    from foreact.training.train import train

    settings = make_config(
        config, model=model, preset=preset, step=step, context=context, max_horizon=max_horizon,
        continuous=continuous, noise=noise, max_steps=max_steps, seed=seed,
    )  # fmt: skip
    dataset = data_options.load_dataset(
        data, fps=fps, split=split, features=features, labels_only=labels_only, layout=layout,
        label_fps=label_fps, backbone=backbone,
    )  # fmt: skip
    if os.environ.get("RANK", "0") != "0":  # Under torchrun, one process speaks for all.
        train(dataset, settings, out, device=device, resume=resume)
        return
    with progress_bar() as progress:
        card = train(dataset, settings, out, device=device, resume=resume, progress=progress)
    _compare_with_repeat(card.training.validation["horizons"], len(card.training.validated_on))
    say(f"Next: foreact export {shlex.quote(str(out))} --out BUNDLE")


def _compare_with_repeat(rows: list[dict[str, Any]], recordings: int) -> None:
    print(f"Top-1 accuracy on {recordings} validation recordings, %:")
    gains = [100 * (row["top1"] - row["repeat"]) for row in rows]
    print_table(
        ["horizon", "model", "repeat the last action", "gain"],
        (
            [
                f"{row['horizon']:g} s",
                f"{100 * row['top1']:.1f}",
                f"{100 * row['repeat']:.1f}",
                f"{gain:+.1f}",
            ]
            for row, gain in zip(rows, gains, strict=True)
        ),
    )
    for verdict, sign in (("beats", 1), ("loses to", -1)):
        if at := [
            f"{row['horizon']:g}" for row, gain in zip(rows, gains, strict=True) if gain * sign > 1
        ]:
            print(f'The model {verdict} "repeat" at {", ".join(at)} s.')
    if max(gains, default=0) <= 1:
        print('It is no better than "repeat" at any horizon. More recordings may help.')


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
