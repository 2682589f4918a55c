"""`foreact predict` and `foreact stream`."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

import typer

from foreact.cli.dataset_options import Layout
from foreact.cli.option_groups import with_option_groups
from foreact.cli.predictions import print_line, print_prediction
from foreact.cli.question_options import QuestionOptions
from foreact.core.device import Device
from foreact.core.display import say

if TYPE_CHECKING:
    from foreact import clients
    from foreact.core.info import ModelInfo
    from foreact.core.rows import Rows

app = typer.Typer()

Source = Annotated[
    str,
    typer.Argument(
        metavar="FILE",
        help="Features, or one label a line. For a model trained on video, also a video file, "
        "a webcam's number or a camera's URL.",
    ),
]
Fps = Annotated[
    float | None, typer.Option(help="Frames a second in FILE, unless it is video or has a clock.")
]
BackboneName = Annotated[
    str | None,
    typer.Option(
        metavar="DIR",
        envvar="FOREACT_BACKBONE",
        help="For video: the bundle or the image network's folder, if this machine cannot find it.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print each prediction as a line of JSON.")]
Url = Annotated[str, typer.Option(envvar="FOREACT_URL", help="The server's address.")]
ModelName = Annotated[str | None, typer.Option(help="Default: the server's default.")]
Timeout = Annotated[float, typer.Option(help="Seconds to keep trying a lost server.")]
DEFAULT_URL = "http://127.0.0.1:8000"


class Playing(NamedTuple):
    """FILE, opened."""

    fps: float
    batches: "Iterable[tuple[Rows, Rows | None]]"
    """Frames and, from a camera, their times."""
    live: bool


@app.command()
@with_option_groups
def predict(
    bundle: Annotated[
        str, typer.Argument(metavar="BUNDLE", help="A bundle's folder, or an embedded one's name.")
    ],
    source: Source,
    asking: QuestionOptions,
    fps: Fps = None,
    until: Annotated[
        float | None, typer.Option(metavar="S", help="Observe only the first S seconds of FILE.")
    ] = None,
    layout: Layout = None,
    backbone: BackboneName = None,
    backend: Literal["onnx", "torchscript"] = "onnx",
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Predict what follows FILE, with no server. From a camera, predict at every step."""
    from foreact import runtime
    from foreact.core.errors import InputError, parse
    from foreact.core.question import Question
    from foreact.runtime.model import locate

    if until is not None and not 0 < until < math.inf:
        raise InputError(f"--until: expected seconds above 0, got {until:g}")
    model = runtime.load(bundle, backend=backend, device=device)
    info, fields = model.info, asking.fields(model.info.index)
    info.check(question := parse(Question, fields))
    with _open(source, info, fps, layout, backbone, bundle=locate(bundle), device=device) as file:
        if file.live:
            if until is not None:
                raise InputError("--until: expected a file with it, got a camera")
            camera = model.stream(fps=file.fps, **fields)
            for rows, times in file.batches:
                print_line(camera.send(rows, times=times), question, json=json)
            return
        # The one answer is as of the end, so no watch may be raised on the way there.
        past = model.stream(fps=file.fps, horizon=info.step)
        left = None if until is None else max(round(until * file.fps), 1)
        for rows, _ in file.batches:
            past.push(**_frames(info, rows[:left]))
            if left is not None and (left := left - len(rows)) <= 0:
                break
        print_prediction(past.query(**fields), question, json=json)


@app.command()
@with_option_groups
def stream(
    source: Source,
    asking: QuestionOptions,
    fps: Fps = None,
    url: Url = DEFAULT_URL,
    model: ModelName = None,
    speed: Annotated[
        float, typer.Option(metavar="X", help="Times real time; 0 for as fast as it goes.")
    ] = 1,
    latest: Annotated[
        bool, typer.Option("--latest", help="When behind, skip to the newest prediction.")
    ] = False,
    layout: Layout = None,
    backbone: BackboneName = None,
    name: Annotated[
        str | None, typer.Option("--id", help="The name by which it is followed and recorded.")
    ] = None,
    timeout: Timeout = 30,
    json: Json = False,
) -> None:
    """Play FILE to a server and print a line a prediction. A key is read from FOREACT_API_KEY."""
    import os
    from functools import partial

    from foreact.clients import Client
    from foreact.clients.replay import replay
    from foreact.core.errors import InputError, parse
    from foreact.core.input.steps import Pooler
    from foreact.core.question import Question, Timing

    if not 0 <= speed < math.inf:
        raise InputError(f"--speed: expected 0 or more, got {speed:g}")
    with Client(url, key=os.environ.get("FOREACT_API_KEY"), timeout=timeout) as client:
        info = client.info(model)
        fields = asking.fields(info.index)
        info.check(question := parse(Question, fields))
        download = partial(client.download_backbone, info.name)
        with (
            _open(source, info, fps, layout, backbone, download=download) as file,
            client.stream(fps=file.fps, model=info.name, stream=name, **fields) as opened,
        ):
            if file.live:
                for rows, times in file.batches:
                    print_line(opened.send(rows, times=times), question, json=json)
                return
            pooler = Pooler.of(info, Timing(fps=file.fps))
            batches = (rows for rows, _ in file.batches)
            for due in replay(batches, pooler, speed=speed, skip=latest):
                print_line(_send_last(opened, info, due), question, json=json)
            if not opened.observed:
                say(f"no prediction: {source} is shorter than one step of {info.step:g} s")


def _send_last(
    stream: "clients.Stream", model: "ModelInfo", steps: "list[Rows]"
) -> "clients.LivePrediction | None":
    """The answer after the last of `steps`, with the alerts of them all."""
    for rows in steps[:-1]:
        stream.push(**_frames(model, rows))
    return stream.send(**_frames(model, steps[-1]))


@contextmanager
def _open(
    source: str,
    model: "ModelInfo",
    fps: float | None,
    layout: Layout,
    backbone: str | None,
    **for_video: Any,
) -> Iterator[Playing]:
    """`backbone` says where this machine has the model's; its fingerprint must still match."""
    from foreact import video
    from foreact.core.errors import InputError
    from foreact.core.readers import read_input

    if not video.is_video(source):
        read = read_input(Path(source), model, fps=fps, layout=layout)
        for note in read.notes:
            say(f"note: {note}")
        yield Playing(read.fps, [(read.frames, None)], live=False)
        return
    if model.backbone is None:
        raise InputError(
            f"expected {model.input}, got video, on which {model.name} was not trained"
        )
    rate = model.backbone.fps
    if fps is not None and fps != rate:
        say(f"--fps is not used: {model.name} takes {rate:g} pictures a second from any video")
    here = model.backbone.model_copy(update={"name": backbone or model.backbone.name})
    with video.open_video(source, here, **for_video) as opened:
        yield Playing(rate, opened.batches, opened.live)


def _frames(model: "ModelInfo", rows: "Rows") -> dict[str, Any]:
    import numpy as np

    if rows.ndim == 1:
        return {"labels": [model.actions[index] for index in rows.tolist()]}
    return {"features": np.ma.masked_invalid(rows, copy=False) if np.isnan(rows.min()) else rows}
