"""`foreact retrain`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from foreact.cli import dataset_options as data_options
from foreact.cli import train_options as options
from foreact.cli.terminal import plain, print_json, print_table, progress_bar, say

if TYPE_CHECKING:
    from foreact.core.dataset import Dataset
    from foreact.core.manifest import Manifest
    from foreact.training.retrain import Outcome

app = typer.Typer()

STATUS = {"published": 0, "nothing-new": 0, "refused": 3, "busy": 4}


@app.command()
def retrain(
    data: Annotated[list[Path], typer.Argument(help="Every dataset, the old and the new.")],
    models: Annotated[Path, typer.Option(metavar="DIR", help="The models folder.")],
    name: Annotated[str, typer.Option(help="The model to retrain.")],
    tolerance: Annotated[
        float, typer.Option(help="How much lower the mean log-likelihood may be.")
    ] = 0.05,
    force: Annotated[bool, typer.Option("--force", help="Train on data already tried.")] = False,
    new_only: Annotated[
        bool, typer.Option("--new-only", help="Do without the old held-out recordings.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the outcome as JSON.")] = False,
    fps: data_options.Fps = None,
    features: data_options.Features = None,
    labels_only: data_options.LabelsOnly = False,
    layout: data_options.Layout = None,
    label_fps: data_options.LabelFps = None,
    backbone: data_options.BackboneName = None,
    model: options.Model = None,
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
) -> None:
    """Train on from the current version, and publish the result if it is no worse.

    Exit status: 0 published or nothing new, 1 failed, 3 refused, 4 busy.
    """
    from foreact.training.retrain import Request, retrain

    def read(current: "Manifest | None") -> "list[Dataset]":
        return data_options.load_datasets(
            data, current, fps=fps, split="all", features=features, layout=layout,
            labels_only=current.input == "labels" if current else labels_only,
            label_fps=label_fps, backbone=backbone,
        )  # fmt: skip

    settings = {
        "model": model, "preset": preset, "step": step, "context": context, "noise": noise,
        "max_horizon": max_horizon, "continuous": continuous, "max_steps": max_steps, "seed": seed,
    }  # fmt: skip
    request = Request(
        models=models, name=name, tolerance=tolerance, config=config, settings=settings,
        force=force, new_only=new_only, device=device,
    )  # fmt: skip
    with progress_bar() as progress:
        outcome = retrain(read, request, progress)
    for note in outcome.notes:
        say(f"note: {note}")
    if as_json:
        print_json(outcome.model_dump(mode="json"))
    else:
        _print(name, outcome)
    raise typer.Exit(STATUS[outcome.outcome])


def _print(name: str, outcome: "Outcome") -> None:
    rows = [
        [
            which,
            each.recordings,
            "-" if each.current is None else f"{each.current:.3f}",
            f"{each.candidate:.3f}",
        ]
        for which, each in (("old", outcome.old), ("new", outcome.new))
        if each
    ]
    if rows:
        print("Mean log-likelihood on held-out recordings; higher is better:")
        print_table(["data", "recordings", "current", "candidate"], rows)
    if outcome.new_actions:
        print(plain(f"New actions: {', '.join(outcome.new_actions)}"))
    verdict = {
        "published": f"Published {name} {outcome.candidate}",
        "refused": "Refused",
        "nothing-new": "Nothing new",
        "busy": "Not published",
    }
    print(plain(f"{verdict[outcome.outcome]}: {outcome.reason}."))
