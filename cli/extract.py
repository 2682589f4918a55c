"""`foreact extract`."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from foreact.cli.dataset_options import BackboneName, CropText
from foreact.core.display import say
from foreact.core.progress import progress_bar, silent

app = typer.Typer()


@app.command()
def extract(
    videos: Annotated[
        list[Path], typer.Argument(metavar="VIDEO ...", help="Video files, or folders of them.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Gets NAME.npy for each video.")],
    backbone: BackboneName = None,
    fps: Annotated[
        float | None, typer.Option(help="Feature frames a second; default 1. Not the video's rate.")
    ] = None,
    crop: CropText = None,
) -> None:
    """Turn videos into features. Run it again to resume, or to add videos."""
    from foreact.video import extraction
    from foreact.video.wanted import summary

    found = extraction.find_videos(videos)
    new = len(extraction.pending(found, out))
    with progress_bar() if new else nullcontext(silent) as progress:
        made = extraction.extract(
            found, out, backbone=backbone, fps=fps, crop=crop, progress=progress
        )
    say(f"{new} extracted and {len(found) - new} already done, in {out}: {summary(made)}")
