"""`foreact evaluate` and `foreact benchmark`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from foreact.cli import dataset_options as data_options
from foreact.cli import train_options as options
from foreact.cli.terminal import plain, print_json, print_table, progress_bar, say

if TYPE_CHECKING:
    from foreact.core.dataset import Dataset
    from foreact.training.benchmark import Result, Spread

app = typer.Typer()


class Protocol(StrEnum):
    ONLINE = "online"
    SPARSE = "sparse"
    DENSE = "dense"
    DENSE_REMAINDER = "dense-remainder"
    FUTURE_SET = "future-set"
    NEXT_ACTION = "next-action"


Horizons = Annotated[
    list[float] | None,
    typer.Option("--horizon", help="For online; repeat it for more. [default: 1 5 10 30 60]"),
]
Threshold = Annotated[
    float | None,
    typer.Option(help="For online: the probability that makes a warning. [default: 0.5]"),
]
Recognised = Annotated[
    str | None,
    typer.Option(metavar="DIR", help="For dense: observe the labels in DIR/obs0.2 and DIR/obs0.3."),
]
Frequent = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="For future-set: a table of the many-shot verbs."),
]
Json = Annotated[bool, typer.Option("--json", help="Print every score as JSON.")]


@app.command()
def evaluate(
    bundle: Annotated[str, typer.Argument(help="A bundle, or the name of an embedded one.")],
    data: data_options.Data,
    protocol: Annotated[Protocol, typer.Option(help="How to score it.")] = Protocol.ONLINE,
    split: data_options.Split = None,
    fps: data_options.Fps = None,
    features: data_options.Features = None,
    labels_only: data_options.LabelsOnly = False,
    layout: data_options.Layout = None,
    label_fps: data_options.LabelFps = None,
    backbone: data_options.BackboneName = None,
    horizons: Horizons = None,
    threshold: Threshold = None,
    recognised: Recognised = None,
    frequent: Frequent = None,
    results: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="For dense: write the predictions as MS-TCN results."),
    ] = None,
    report: Annotated[
        Path | None,
        typer.Option(metavar="FILE.html", dir_okay=False, help="Write a report with pictures."),
    ] = None,
    allow_seen: Annotated[
        bool, typer.Option("--allow-seen", help="Score recordings that it was trained on.")
    ] = False,
    as_json: Json = False,
    backend: Literal["onnx", "torchscript"] = "onnx",
    device: options.Device = "auto",
) -> None:
    """Score a bundle on a dataset's test recordings, beside "repeat the last action"."""
    from foreact.core.errors import parse
    from foreact.runtime.model import load, locate
    from foreact.training.evaluation import OnlineScores, Trial, score_online
    from foreact.training.evaluation.protocols import Task, read_frequent

    if report:
        from foreact.training.evaluation.report import write_report

    many_shot = read_frequent(data, frequent) if frequent or protocol == "future-set" else ()
    settings = {"horizon": horizons, "threshold": threshold, "frequent": many_shot}
    files = {"recognised": recognised, "results": results}
    task = parse(Task, {"protocol": protocol.value, **settings, **files})
    model = load(bundle, backend=backend, device=device)
    (dataset,) = data_options.load_datasets(
        [data], model.manifest, fps=fps, split=split, features=features, layout=layout,
        labels_only=labels_only or (model.info.input == "labels" and features is None),
        label_fps=label_fps, backbone=backbone,
    )  # fmt: skip
    trial = Trial(model, dataset.test, dataset.actions, train=dataset.train, allow_seen=allow_seen)
    with progress_bar() as progress:
        scores = task.score(trial, progress)
    for note in scores.notes:
        say(f"note: {note}")
    if as_json:
        print_json(scores.model_dump(mode="json"))
    else:
        subject = f"{scores.model} {scores.version} on {scores.recordings} recordings"
        print(plain(f"{subject}: {scores.protocol}, from {scores.observation}"))
        for title, columns, rows in scores.tables():
            cells = ([name, *map(_figure, values)] for name, values in rows.items())
            print(f"\n{title}")
            print_table(["", *columns], cells)
    if report:
        online = scores if isinstance(scores, OnlineScores) else score_online(trial)
        write_report(report, locate(bundle), trial, online, [] if online is scores else [scores])
        say(f"Wrote {report}")


@app.command()
def benchmark(
    data: data_options.Data,
    model: options.Model = None,
    out: Annotated[
        Path | None,
        typer.Option(help="Where to keep runs and scores. [default: runs/benchmark-HASH]"),
    ] = None,
    protocols: Annotated[
        list[Protocol] | None,
        typer.Option("--protocol", help="Repeat it for more. [default: online]"),
    ] = None,
    splits: Annotated[
        list[str] | None,
        typer.Option("--split", metavar="K", help="Repeat it for more. [default: every split]"),
    ] = None,
    fps: data_options.Fps = None,
    features: data_options.Features = None,
    labels_only: data_options.LabelsOnly = False,
    layout: data_options.Layout = None,
    label_fps: data_options.LabelFps = None,
    backbone: data_options.BackboneName = None,
    horizons: Horizons = None,
    threshold: Threshold = None,
    recognised: Recognised = None,
    frequent: Frequent = None,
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
    as_json: Json = False,
) -> None:
    """Train, export and score every split. Run it again to go on where it stopped.

    --features and --recognised may hold {split}.
    """
    from foreact.core.readers import list_splits
    from foreact.training.benchmark import benchmark, default_folder
    from foreact.training.config import make_config
    from foreact.training.evaluation.protocols import make_tasks, read_frequent

    def read(split: str) -> "Dataset":
        return data_options.load_dataset(
            data, fps=fps, split=split, features=features and features.replace("{split}", split),
            labels_only=labels_only, layout=layout, label_fps=label_fps, backbone=backbone,
        )  # fmt: skip

    settings = make_config(
        config, model=model, preset=preset, step=step, context=context, max_horizon=max_horizon,
        continuous=continuous, noise=noise, max_steps=max_steps, seed=seed,
    )  # fmt: skip
    names = [protocol.value for protocol in protocols or [Protocol.ONLINE]]
    many_shot = read_frequent(data, frequent) if frequent or "future-set" in names else ()
    tasks = make_tasks(
        names, horizon=horizons, threshold=threshold, recognised=recognised, frequent=many_shot
    )
    source = {
        "data": str(data.resolve()), "features": features, "labels_only": labels_only, "fps": fps,
        "label_fps": label_fps, "layout": layout,
    } | ({"backbone": backbone} if backbone else {})  # fmt: skip
    out = out or default_folder(source, settings)
    with progress_bar() as progress:
        results = benchmark(
            read, splits or list_splits(data), tasks, settings, out, data=source, device=device,
            progress=progress,
        )  # fmt: skip
    say(f"Runs, bundles and scores are in {out}")
    if as_json:
        print_json({"results": [result.model_dump(mode="json") for result in results]})
    else:
        for result in results:
            _print_result(result)


def _print_result(result: "Result") -> None:
    for split, scores in result.splits.items():
        for note in scores.notes:
            say(f"note: split {split}: {note}")
    over = f"mean ± standard deviation of splits {', '.join(result.splits)}"
    print(plain(f"\n{result.protocol}, from {result.observation}: {over}"))
    for table in result.tables:
        print(f"\n{table.title}")
        cells = ([name, *map(_with_spread, values)] for name, values in table.rows.items())
        print_table(["", *table.columns], cells)


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.1f}"


def _with_spread(spread: "Spread | None") -> str:
    if spread is None or spread.deviation is None:
        return _figure(spread.mean if spread else None)
    return f"{spread.mean:.1f} ± {spread.deviation:.1f}"
