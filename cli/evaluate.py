"""`foreact evaluate` and `foreact benchmark`."""

from dataclasses import asdict, dataclass, replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Option

import foreact
from foreact.cli.dataset_options import Data, DataOptions, Split
from foreact.cli.option_groups import with_option_groups
from foreact.cli.terminal import print_json
from foreact.cli.train_options import Device, TrainOptions
from foreact.core.display import say
from foreact.core.progress import progress_bar

app = typer.Typer()


class Protocol(StrEnum):
    ONLINE = "online"
    TIMING = "timing"
    ALERTS = "alerts"
    SPARSE = "sparse"
    DENSE = "dense"
    DENSE_REMAINDER = "dense-remainder"
    FUTURE_SET = "future-set"
    NEXT_ACTION = "next-action"


@dataclass(frozen=True, kw_only=True)
class ScoreOptions:
    horizon: Annotated[
        list[float] | None, Option(help="For online; repeat it for more. [default: 1 5 10 30 60]")
    ] = None
    lead: Annotated[float | None, Option(help="For alerts: how many seconds ahead to warn.")] = None
    threshold: Annotated[
        float | None,
        Option(help="For online and alerts: the probability that warns. [default: the model's]"),
    ] = None
    actions: Annotated[
        list[str] | None,
        Option("--action", help="For timing and alerts; repeat it for more. [default: all]"),
    ] = None
    together: Annotated[
        bool, Option("--together", help="For alerts: watch the actions as one group.")
    ] = False
    recognised: Annotated[
        Path | None,
        Option(metavar="DIR", help="For dense: observe the labels in DIR/obs0.2 and DIR/obs0.3."),
    ] = None
    frequent: Annotated[
        Path | None, Option(metavar="FILE", help="For future-set: a table of the many-shot verbs.")
    ] = None

    def settings(self, data: Path, protocols: list[str]) -> dict[str, Any]:
        from foreact.training.evaluation.protocols import read_frequent

        wanted = self.frequent or "future-set" in protocols
        many_shot = read_frequent(data, self.frequent) if wanted else ()
        return asdict(self) | {"actions": self.actions or (), "frequent": many_shot}


Json = Annotated[bool, Option("--json", help="Print every score as JSON.")]


@app.command()
@with_option_groups
def evaluate(
    bundle: Annotated[
        str, typer.Argument(help="A bundle, an embedded one's name, or a folder of dense results.")
    ],
    data: Data,
    *,
    protocol: Annotated[Protocol, Option(help="How to score it.")] = Protocol.ONLINE,
    split: Split = None,
    reading: DataOptions,
    scoring: ScoreOptions,
    results: Annotated[
        Path | None,
        Option(metavar="DIR", help="For dense: write the predictions as MS-TCN results."),
    ] = None,
    report: Annotated[
        Path | None,
        Option(metavar="FILE.html", dir_okay=False, help="Write a report with pictures."),
    ] = None,
    allow_seen: Annotated[
        bool, Option("--allow-seen", help="Score recordings that it was trained on.")
    ] = False,
    as_json: Json = False,
    backend: Literal["onnx", "torchscript"] = "onnx",
    device: Device = "auto",
) -> None:
    """Score a bundle on a dataset's test recordings, beside a simple baseline."""
    from foreact.core.errors import InputError
    from foreact.runtime.model import locate
    from foreact.training.evaluation import OnlineScores, Trial, score_online
    from foreact.training.evaluation.protocols import make_tasks
    from foreact.training.evaluation.results import Results

    if report:
        from foreact.training.evaluation.report import write_report

    settings: dict[str, Any] = scoring.settings(data, [protocol]) | {"results": results}
    make_tasks([protocol.value], **settings)  # A mistake is refused before the data is read.
    model = Results.find(Path(bundle)) or foreact.load(bundle, backend=backend, device=device)
    if not isinstance(model, Results):
        [dataset] = reading.load([data], split, model.manifest)
        if reading.features and dataset.feature_dim != model.info.feature_dim:
            widths = f"{model.info.feature_dim} numbers, got {dataset.feature_dim}"
            raise InputError(f"--features: expected frames of {widths}")
    elif report:
        raise InputError("--report: expected a bundle, got a folder of results")
    else:
        [dataset] = replace(reading, labels_only=not reading.features).load([data], split)
    scores = foreact.evaluate(model, dataset, protocol.value, allow_seen=allow_seen, **settings)
    for note in scores.notes:
        say(f"note: {note}")
    if as_json:
        print_json(scores.model_dump(mode="json"))
    else:
        print(scores.text())
    if report:
        trial = Trial.of(model, dataset, allow_seen=allow_seen)
        online = scores if isinstance(scores, OnlineScores) else score_online(trial)
        write_report(report, locate(bundle), trial, online, [] if online is scores else [scores])
        say(f"Wrote {report}")


@app.command()
@with_option_groups
def benchmark(
    data: Data,
    *,
    out: Annotated[
        Path | None, Option(help="Where to keep runs and scores. [default: runs/benchmark-HASH]")
    ] = None,
    protocols: Annotated[
        list[Protocol] | None, Option("--protocol", help="Repeat it for more. [default: online]")
    ] = None,
    splits: Annotated[
        list[str] | None,
        Option("--split", metavar="K", help="Repeat it for more. [default: every split]"),
    ] = None,
    reading: DataOptions,
    scoring: ScoreOptions,
    training: TrainOptions,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Train, export and score every split. Give the command again to go on where it stopped.

    --features and --recognised may hold {split}.
    """
    from foreact.core.readers import list_splits
    from foreact.training.benchmark import benchmark, default_folder
    from foreact.training.config import make_config
    from foreact.training.evaluation.protocols import make_tasks

    def read(split: str) -> "foreact.Dataset":
        features = reading.features and reading.features.replace("{split}", split)
        return replace(reading, features=features).load([data], split)[0]

    config = make_config(training.config, **training.settings)
    names = [protocol.value for protocol in protocols or [Protocol.ONLINE]]
    tasks = make_tasks(names, **scoring.settings(data, names))
    source = {"data": str(data.resolve()), **asdict(reading)}
    out = out or default_folder(source, config)
    with progress_bar() as progress:
        results = benchmark(
            read, splits or list_splits(data), tasks, config, out, data=source, device=device,
            progress=progress,
        )  # fmt: skip
    say(f"Runs, bundles and scores are in {out}")
    for result in results:
        for split, scores in result.splits.items():
            for note in scores.notes:
                say(f"note: split {split}: {note}")
    if as_json:
        print_json({"results": [result.model_dump(mode="json") for result in results]})
    else:
        print("\n\n".join(result.text() for result in results))
