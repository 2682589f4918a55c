"""The options of every command that reads a dataset, and the one way they become a `Dataset`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from foreact.cli.terminal import progress_bar, say

if TYPE_CHECKING:
    from foreact.core.dataset import Dataset
    from foreact.core.info import Backbone
    from foreact.core.manifest import Manifest

Data = Annotated[
    Path, typer.Argument(metavar="DATA", help="A folder with annotations.csv, or a benchmark's.")
]
Fps = Annotated[
    float | None, typer.Option("--fps", help="Frames a second, where the files do not say.")
]
LabelFps = Annotated[
    float | None,
    typer.Option("--label-fps", help="Labels a second in groundTruth/, if not the same as --fps."),
]
Split = Annotated[
    str | None, typer.Option("--split", metavar="K", help="Which of the dataset's splits, or all.")
]
Features = Annotated[
    str | None,
    typer.Option("--features", metavar="DIR", help="The features folder; default DATA/features."),
]
LabelsOnly = Annotated[
    bool, typer.Option("--labels-only", help="Observe the labels, and ignore any features.")
]
Layout = Annotated[
    Literal["TD", "DT"] | None,
    typer.Option(
        "--layout",
        case_sensitive=False,
        help="A frame is a row (TD) or a column (DT) of a features file, where that is ambiguous.",
    ),
]
BackboneName = Annotated[
    str | None,
    typer.Option(
        "--backbone",
        metavar="NAME",
        envvar="FOREACT_BACKBONE",
        help="The image network for videos: a Hugging Face name or a folder. "
        "Default facebook/dinov2-small.",
    ),
]


def load_dataset(path: Path, **options: Any) -> "Dataset":
    """Read a dataset and print its notes. The options are those of `_read`."""
    return load_datasets([path], None, **options)[0]


def load_datasets(
    paths: list[Path],
    model: "Manifest | None",
    *,
    fps: float | None = None,
    features: str | None = None,
    backbone: str | None = None,
    **options: Any,
) -> "list[Dataset]":
    """Read datasets in the form that `model` takes, if there is one. `features` is the first's."""
    from foreact.core.readers.for_model import read_for

    network: Backbone | str | None = backbone
    if model:
        # `backbone` then says where this machine has it; its fingerprint must still match.
        own = model.backbone
        network = own and own.model_copy(update={"name": backbone or own.name})

    def read(path: Path, rate: float | None) -> "Dataset":
        folder = features if path == paths[0] else None
        return _read(path, fps=rate, features=folder, backbone=network, **options)

    datasets = read_for(model, paths, fps, read) if model else [read(path, fps) for path in paths]
    for note in (note for dataset in datasets for note in dataset.notes):
        say(f"note: {note}")
    return datasets


def _read(
    path: Path,
    *,
    fps: float | None,
    features: str | None,
    backbone: "Backbone | str | None",
    labels_only: bool = False,
    **options: Any,
) -> "Dataset":
    """`read_dataset`, once `backbone` has extracted the dataset's `videos/`."""
    from foreact.core.readers import read_dataset
    from foreact.video.dataset import plan
    from foreact.video.extraction import extract, pending

    if features is None and not labels_only and (work := plan(path, backbone, fps)):
        if pending(work.videos, work.out):
            with progress_bar() as progress:
                extract(work.videos, work.out, backbone=backbone, fps=fps, progress=progress)
        features = str(work.out)
    return read_dataset(path, fps=fps, features=features, labels_only=labels_only, **options)
