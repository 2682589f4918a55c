"""`foreact.train`."""

import shutil
from pathlib import Path
from typing import Any, TypedDict, Unpack

from foreact.core.dataset import Dataset
from foreact.core.device import Device
from foreact.core.progress import progress_bar
from foreact.datasets import check_dataset
from foreact.export import export
from foreact.export.bundle import check_replaceable
from foreact.runtime import Model, load
from foreact.training.config import TrainConfig, make_config
from foreact.training.evaluation.verdict import verdict
from foreact.training.train import train as train_network


class Settings(TypedDict, total=False):
    """The options of `foreact train`, and `network` as in its TOML file."""

    model: str
    preset: str
    step: float
    context: float
    max_horizon: float
    continuous: bool
    noise: float
    max_steps: int
    seed: int
    network: dict[str, Any]


def train(
    data: Dataset,
    out: str | Path,
    *,
    config: str | Path | None = None,
    device: Device = "auto",
    resume: bool = False,
    quiet: bool = False,
    **settings: Unpack[Settings],
) -> Model:
    """Train on the training side of `data`, export a bundle to `out`, and load it.

    Until the bundle is written, the work is kept beside it, and `resume` goes on from there.
    """
    check_dataset(data)
    chosen = make_config(Path(config) if config else None, **settings)
    out = Path(out).resolve()
    check_replaceable(out)
    run = out.with_name(f".{out.name}.run")
    if run.exists() and not resume:
        shutil.rmtree(run)
    fit(data, chosen, run, device=device, resume=resume, quiet=quiet)
    with progress_bar(not quiet) as progress:
        progress("exporting", 0, 1)
        export(run, out)
    shutil.rmtree(run)
    return load(out, device=device)


def fit(
    data: Dataset, config: TrainConfig, run: Path, *, device: Device, resume: bool, quiet: bool
) -> None:
    """Train into the folder `run`, and say how good the model is."""
    with progress_bar(not quiet) as progress:
        card = train_network(data, config, run, device=device, resume=resume, progress=progress)
    if not quiet:
        print(verdict(card.signature, card.training))
