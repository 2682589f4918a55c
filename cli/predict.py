"""`foreact predict` and `foreact stream`."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from foreact.cli.dataset_options import Layout
from foreact.cli.predictions import print_line, print_prediction
from foreact.cli.terminal import say
from foreact.core.device import Device

if TYPE_CHECKING:
    from foreact import clients, runtime
    from foreact.core.info import Backbone, ModelInfo
    from foreact.core.question import QuestionFields
    from foreact.core.rows import Rows

app = typer.Typer()

Source = Annotated[
    str,
    typer.Argument(
        metavar="FILE",
        help="Features, or one label a line. For a model trained on video, also a video file, "
        "a webcam's number or an RTSP URL.",
    ),
]
Horizons = Annotated[
    list[float],
    typer.Option("--horizon", metavar="T", help="Seconds after now; repeat it for --output at."),
]
Fps = Annotated[float | None, typer.Option(help="Frames a second in FILE, unless it is video.")]
Output = Annotated[
    Literal["timeline", "set", "at"] | None,
    typer.Option(help="Default: timeline, or at for several horizons."),
]
TopK = Annotated[int | None, typer.Option(help="How many actions, for at and set.")]
Threshold = Annotated[float | None, typer.Option(help="The least probability, for set.")]
Exclude = Annotated[
    list[str] | None, typer.Option(metavar="ACTION", help="An action to rule out; repeatable.")
]
Balanced = Annotated[bool, typer.Option("--balanced", help="Weigh rare actions up.")]
BackboneName = Annotated[
    str | None,
    typer.Option(
        metavar="DIR",
        envvar="FOREACT_BACKBONE",
        help="For video: the bundle's image network, if it has moved.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print each prediction as a line of JSON.")]


@app.command()
def predict(
    bundle: Annotated[
        str, typer.Argument(metavar="BUNDLE", help="A bundle's folder, or an embedded one's name.")
    ],
    source: Source,
    horizon: Horizons,
    fps: Fps = None,
    until: Annotated[
        float | None, typer.Option(metavar="S", help="Observe only the first S seconds of FILE.")
    ] = None,
    output: Output = None,
    top_k: TopK = None,
    threshold: Threshold = None,
    exclude: Exclude = None,
    balanced: Balanced = False,
    layout: Layout = None,
    backbone: BackboneName = None,
    backend: Literal["onnx", "torchscript"] = "onnx",
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Predict what follows FILE, with no server. From a camera, predict at every step."""
    from foreact import runtime, video
    from foreact.core.errors import InputError

    if until is not None and (not 0 < until < math.inf or video.is_live(source)):
        raise InputError(f"--until: expected seconds above 0, and a file, got {until:g}")
    model = runtime.load(bundle, backend=backend, device=device)
    question = _question(horizon, output, top_k, threshold, exclude, balanced)
    fps = _rate(source, model.info, fps)
    with model.stream(fps=fps, **question) as stream:
        if video.is_live(source):
            return _follow_camera(stream, source, backbone, json)
        left = None if until is None else max(round(until * fps), 1)
        for rows in _read(source, model.info, layout, backbone):
            stream.push(**_frames(model.info, rows[:left]))
            if left is not None and (left := left - len(rows)) <= 0:
                break
        print_prediction(stream.query(**question), json=json)
    return None


@app.command()
def stream(
    source: Source,
    horizon: Horizons,
    fps: Fps = None,
    url: Annotated[str, typer.Option(envvar="FOREACT_URL")] = "http://127.0.0.1:8000",
    model: Annotated[str | None, typer.Option(help="Default: the server's default.")] = None,
    speed: Annotated[
        float, typer.Option(metavar="X", help="Times real time; 0 for as fast as it goes.")
    ] = 1,
    latest: Annotated[
        bool, typer.Option("--latest", help="When behind, skip to the newest prediction.")
    ] = False,
    output: Output = None,
    top_k: TopK = None,
    threshold: Threshold = None,
    exclude: Exclude = None,
    balanced: Balanced = False,
    layout: Layout = None,
    backbone: BackboneName = None,
    name: Annotated[
        str | None, typer.Option("--id", help="The name under which a server records it.")
    ] = None,
    timeout: Annotated[float, typer.Option(help="Seconds to keep trying a lost server.")] = 30,
    json: Json = False,
) -> None:
    """Play FILE to a server and print a line a prediction. A key is read from FOREACT_API_KEY."""
    import os

    from foreact import video
    from foreact.clients import Client
    from foreact.clients.replay import replay
    from foreact.core.errors import InputError
    from foreact.core.input.steps import Pooler
    from foreact.core.question import Timing

    if not 0 <= speed < math.inf:
        raise InputError(f"--speed: expected 0 or more, got {speed:g}")
    question = _question(horizon, output, top_k, threshold, exclude, balanced)
    with Client(url, key=os.environ.get("FOREACT_API_KEY"), timeout=timeout) as client:
        info = client.info(model)
        fps = _rate(source, info, fps)
        with client.stream(fps=fps, model=info.name, stream=name, **question) as opened:
            if video.is_live(source):
                return _follow_camera(opened, source, backbone, json)
            batches = _read(source, info, layout, backbone)
            for rows in replay(batches, Pooler.of(info, Timing(fps=fps)), speed=speed, skip=latest):
                print_line(opened.send(**_frames(info, rows)), json=json)
            if not opened.observed:
                say(f"no prediction: {source} is shorter than one step of {info.step:g} s")
    return None


def _question(
    horizons: list[float],
    output: Literal["timeline", "set", "at"] | None,
    top_k: int | None,
    threshold: float | None,
    exclude: list[str] | None,
    balanced: bool,
) -> "QuestionFields":
    return {
        "horizon": horizons if len(horizons) > 1 else horizons[0],
        "output": output or ("at" if len(horizons) > 1 else "timeline"),
        "top_k": top_k,
        "threshold": threshold,
        "exclude": exclude or [],
        "balanced": balanced,
    }


def _rate(source: str, model: "ModelInfo", fps: float | None) -> float:
    from foreact import video
    from foreact.core.errors import InputError

    if not video.is_video(source):
        if fps is None:
            raise InputError(f"--fps is required: say how many frames of {source} make a second")
        return fps
    rate = _backbone(model).fps
    if fps is not None and fps != rate:
        say(f"--fps is not used: {model.name} takes {rate:g} pictures a second from any video")
    return rate


def _backbone(model: "ModelInfo", name: str | None = None) -> "Backbone":
    """`name` says where this machine has it; its fingerprint must still match."""
    from foreact.core.errors import InputError

    if model.backbone is None:
        raise InputError(
            f"expected {model.input}, got video, on which {model.name} was not trained"
        )
    return model.backbone.model_copy(update={"name": name or model.backbone.name})


def _read(
    source: str, model: "ModelInfo", layout: Layout, backbone: str | None
) -> "Iterator[Rows]":
    from foreact import video
    from foreact.core.input.frames import check_frames
    from foreact.core.readers import read_frames

    if video.is_video(source):
        yield from (batch.frames for batch in video.watch(source, _backbone(model, backbone)))
    else:
        rows = read_frames(Path(source), model, layout=layout)
        # Checked whole, so that a fault is reported by its place in the file, and at once.
        yield rows if rows.ndim == 1 else check_frames(model, rows)


def _frames(model: "ModelInfo", rows: "Rows") -> dict[str, Any]:
    if rows.ndim == 1:
        return {"labels": [model.actions[index] for index in rows.tolist()]}
    return {"features": rows}


def _follow_camera(
    stream: "runtime.Stream | clients.Stream", source: str, backbone: str | None, json: bool
) -> None:
    from foreact import video

    for batch in video.watch(source, _backbone(stream.info, backbone)):
        print_line(stream.send(batch.frames, times=batch.times), json=json)
