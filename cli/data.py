"""`foreact inspect`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from foreact.cli.dataset_options import DataOptions, Split
from foreact.cli.option_groups import with_option_groups
from foreact.cli.terminal import print_json, print_table
from foreact.core.display import plain, say

if TYPE_CHECKING:
    from foreact.core.manifest import Manifest
    from foreact.core.readers.summary import DatasetSummary

app = typer.Typer()

MAX_RECORDINGS_SHOWN = 40


@app.command()
@with_option_groups
def inspect(
    path: Annotated[Path, typer.Argument(metavar="DATA|BUNDLE")],
    reading: DataOptions,
    split: Split = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with every detail.")] = False,
) -> None:
    """Show what is read from a dataset or a bundle, and what is wrong with it."""
    from foreact.core.manifest import MANIFEST, Manifest
    from foreact.core.readers import list_splits
    from foreact.core.readers.recorded import start_times
    from foreact.core.readers.summary import summarise
    from foreact.runtime.model import locate
    from foreact.training.datasets import preview_dataset

    path = locate(path)
    if (path / MANIFEST).is_file():
        manifest = Manifest.read(path)
        manifest.verify(path)
        return print_json(manifest.model_dump()) if as_json else _print_bundle(manifest)
    dataset = preview_dataset(path, split=split, **asdict(reading))
    summary = summarise(dataset, list_splits(path), start_times(path))
    return print_json(summary.model_dump()) if as_json else _print_dataset(summary)


def _print_dataset(summary: "DatasetSummary") -> None:
    observed = f"{summary.feature_dim} numbers a frame" if summary.feature_dim else "the labels"
    made_by = f" from {summary.backbone.name}" if summary.backbone else ""
    rates = ", ".join(f"{fps:g}" for fps in sorted({each.fps for each in summary.details}))
    _print_facts(
        recordings=f"{summary.recordings} ({summary.train} to train on, {summary.test} to test on)",
        length=f"{summary.seconds:,.1f} s, of which {summary.unlabelled:,.1f} s are unlabelled",
        segments=summary.segments,
        observed=f"{observed}{made_by}, at {rates or 0} frames a second",
        columns=", ".join(summary.columns) or None,
    )
    print()
    print_table(
        ["action", "segments", "seconds"],
        ([name, summary.occurrences[name], f"{s:.1f}"] for name, s in summary.actions.items()),
    )
    if summary.parallel:
        print()
        rows = ([name, f"{seconds:.1f}"] for name, seconds in summary.parallel.items())
        print_table(["in other tracks", "seconds"], rows)
    # Recorded streams are all listed, because users need their names to label them.
    recorded = any(each.started for each in summary.details)
    if recorded or summary.recordings <= MAX_RECORDINGS_SHOWN:
        print()
        print_table(
            ["recording", "began" if recorded else "subject", "side", "segments", "seconds"],
            (
                [
                    each.name,
                    f"{each.started:%Y-%m-%d %H:%M:%S} UTC" if each.started else each.subject,
                    each.side,
                    each.segments,
                    f"{each.seconds:.1f}",
                ]
                for each in summary.details
            ),
        )
    for note in summary.notes:
        say(f"note: {note}")


def _print_bundle(manifest: "Manifest") -> None:
    training, backbone = manifest.training, manifest.backbone
    _print_facts(
        name=manifest.name,
        version=manifest.version,
        family=manifest.family,
        input=f"{manifest.input}, {manifest.feature_dim} wide, at {manifest.fps:g} frames a second",
        backbone=backbone and f"{backbone.name} ({backbone.fingerprint})",
        step=f"{manifest.step:g} s",
        context=f"{manifest.context:g} s",
        max_horizon=f"{manifest.max_horizon:g} s",
        actions=", ".join(manifest.actions),
        trained_on=f"{len(training.trained_on)} recordings",
        validated_on=f"{len(training.validated_on)} recordings",
        credit=training.credit or None,
        files=f"{len(manifest.files)}, which match their checksums",
    )


def _print_facts(**facts: object) -> None:
    for name, value in facts.items():
        if value is not None:
            print(plain(f"{name:<13}{value}"))
