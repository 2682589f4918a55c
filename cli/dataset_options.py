"""The options of every command that reads a dataset, and the one way they become a `Dataset`."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from foreact.core.display import say
from foreact.core.progress import progress_bar

if TYPE_CHECKING:
    from foreact.core.dataset import Dataset
    from foreact.core.manifest import Manifest

Data = Annotated[
    Path, typer.Argument(metavar="DATA", help="A dataset's folder, or a file of annotations.")
]
Fps = Annotated[
    float | None, typer.Option("--fps", help="Frames a second, where the files do not say.")
]
LabelFps = Annotated[
    float | None,
    typer.Option("--label-fps", help="Frames a second in labels that count frames, if not --fps."),
]
Split = Annotated[
    str | None, typer.Option("--split", metavar="K", help="Which of the dataset's splits, or all.")
]
Track = Annotated[
    str | None,
    typer.Option("--track", metavar="NAME", help="The main one, where labels have several tracks."),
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
CropText = Annotated[
    str | None,
    typer.Option(
        "--crop",
        metavar="LEFT,TOP,RIGHT,BOTTOM",
        help="The part of the videos to look at, from 0 to 1: 0.5,0,1,1 is the right half.",
    ),
]


@dataclass(frozen=True, kw_only=True)
class DataOptions:
    """For `with_option_groups`. `--split` is apart, since the commands differ in it."""

    fps: Fps = None
    track: Track = None
    features: Features = None
    labels_only: LabelsOnly = False
    layout: Layout = None
    label_fps: LabelFps = None
    backbone: BackboneName = None
    crop: CropText = None

    def load(
        self, paths: list[Path], split: str | None, model: "Manifest | None" = None
    ) -> "list[Dataset]":
        """Read datasets, in the form that `model` takes if there is one, and print their notes."""
        from foreact.training.datasets import load_datasets

        with progress_bar() as progress:
            loaded = load_datasets(paths, model, split=split, progress=progress, **asdict(self))
        for note in (note for dataset in loaded for note in dataset.notes):
            say(f"note: {note}")
        return loaded
