"""The options of every command that reads a dataset, and the one way they become a `Dataset`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from foreact.cli.terminal import progress_bar, say

if TYPE_CHECKING:
    from foreact.core.dataset import Dataset
    from foreact.core.info import Backbone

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


def load_dataset(
    path: Path,
    *,
    fps: float | None = None,
    split: str | None = None,
    features: str | None = None,
    labels_only: bool = False,
    layout: Literal["TD", "DT"] | None = None,
    label_fps: float | None = None,
    backbone: "Backbone | str | None" = None,
) -> "Dataset":
    """Read a dataset and print its notes. Its `videos/` are extracted first, by `backbone`."""
    from foreact.core.readers import read_dataset
    from foreact.video.dataset import plan
    from foreact.video.extraction import extract, pending

    if features is None and not labels_only and (work := plan(path, backbone, fps)):
        if pending(work.videos, work.out):
            with progress_bar() as progress:
                extract(work.videos, work.out, backbone=backbone, fps=fps, progress=progress)
        features = str(work.out)
    dataset = read_dataset(
        path,
        fps=fps,
        split=split,
        features=features,
        labels_only=labels_only,
        layout=layout,
        label_fps=label_fps,
    )
    for note in dataset.notes:
        say(f"note: {note}")
    return dataset
