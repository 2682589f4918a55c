"""`foreact retrain`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from foreact.cli.dataset_options import DataOptions
from foreact.cli.option_groups import with_option_groups
from foreact.cli.terminal import print_json, print_table
from foreact.cli.train_options import Device, TrainOptions
from foreact.core.display import plain, say
from foreact.core.progress import progress_bar

if TYPE_CHECKING:
    from foreact.training.retrain import Outcome

app = typer.Typer()

STATUS = {"published": 0, "nothing-new": 0, "refused": 3, "busy": 4}


@app.command()
@with_option_groups
def retrain(
    data: Annotated[list[Path], typer.Argument(help="Every dataset, the old and the new.")],
    models: Annotated[Path, typer.Option(metavar="DIR", help="The models folder.")],
    name: Annotated[str, typer.Option(help="The model to retrain.")],
    reading: DataOptions,
    training: TrainOptions,
    tolerance: Annotated[
        float, typer.Option(help="How much lower the mean log-likelihood may be.")
    ] = 0.05,
    force: Annotated[bool, typer.Option("--force", help="Train on data already tried.")] = False,
    new_only: Annotated[
        bool, typer.Option("--new-only", help="Go on though old recordings are missing.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the outcome as JSON.")] = False,
    device: Device = "auto",
) -> None:
    """Train on from the current version, and publish the result if it is no worse.

    Exit status: 0 published or nothing new, 1 failed, 3 refused, 4 busy.
    """
    from foreact.training.retrain import Request, retrain

    request = Request(
        models=models, name=name, tolerance=tolerance, config=training.config,
        settings=training.settings, force=force, new_only=new_only, device=device,
    )  # fmt: skip
    with progress_bar() as progress:
        outcome = retrain(partial(reading.load, data, "all"), request, progress)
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
            each.version or "-",
            each.recordings,
            "-" if each.current is None else f"{each.current:.3f}",
            f"{each.candidate:.3f}",
        ]
        for which, each in (("old", outcome.old), ("new", outcome.new), ("earlier", outcome.best))
        if each and (which != "earlier" or each.version != outcome.previous)
    ]
    if rows:
        print("Mean log-likelihood on held-out recordings; higher is better:")
        print_table(["data", "version", "recordings", "its score", "candidate"], rows)
    if outcome.new_actions:
        print(plain(f"New actions: {', '.join(outcome.new_actions)}"))
    verdict = {
        "published": f"Published {name} {outcome.candidate}",
        "refused": "Refused",
        "nothing-new": "Nothing new",
        "busy": "Not published",
    }
    print(plain(f"{verdict[outcome.outcome]}: {outcome.reason}."))
