"""Train, export and score every split of a dataset, in a folder that remembers what is done."""

import hashlib
from collections.abc import Callable, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import filelock
import orjson
from pydantic import Field

from foreact.core.dataset import Dataset, Recording
from foreact.core.device import Device
from foreact.core.errors import BundleError, DataError, InputError, parse
from foreact.core.files import atomic
from foreact.core.identity import seen
from foreact.core.manifest import MANIFEST, read_versioned
from foreact.core.progress import Progress, silent
from foreact.export import export
from foreact.runtime import Model, load
from foreact.training.config import TrainConfig, resumed_config
from foreact.training.evaluation import Trial
from foreact.training.evaluation.protocols import AnyScores, Task
from foreact.training.evaluation.scores import Frozen
from foreact.training.evaluation.summary import Result
from foreact.training.train import train

FORMAT = 2
SETTINGS = "benchmark.json"


class Settings(Frozen):
    """All that decides what the models of a benchmark are."""

    format: int = FORMAT
    data: dict[str, Any]
    """How the dataset is read."""
    config: dict[str, Any]
    learned: dict[str, str] = Field(default_factory=dict)
    """For each split that has a model, a digest of its training side. Format 1 has none."""


class Saved(Frozen):
    format: int = FORMAT
    scores: AnyScores


def default_folder(data: dict[str, Any], config: TrainConfig) -> Path:
    return Path("runs", f"benchmark-{_digest([data, config.model_dump(mode='json')])}")


def benchmark(
    read: Callable[[str], Dataset],
    splits: Sequence[str],
    tasks: Sequence[Task],
    config: TrainConfig,
    out: Path,
    *,
    data: dict[str, Any],
    device: Device = "auto",
    progress: Progress = silent,
) -> list[Result]:
    """One result for each task. `read` gives a split, and `data` says how."""
    if out.is_dir() and not (out / SETTINGS).exists() and any(out.glob("[!.]*")):
        raise InputError(
            f"expected {out} to be new, empty or a benchmark's, but it has other files"
        )
    out.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(out / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise BundleError(f"another benchmark is running in {out}") from None
    scores: list[dict[str, AnyScores]] = [{} for _ in tasks]
    with lock:
        settings = _settings(out, data, config)
        for split in splits:
            dataset, folder = read(split), out / f"split{split}"
            own = [task.for_split(split) for task in tasks]
            _check_inputs(dataset, own)
            _save(out / SETTINGS, settings)
            report = _prefixed(progress, f"split {split}")
            model = _model(dataset, parse(TrainConfig, settings.config), folder, device, report)
            digest = _contents(dataset, dataset.train)
            same = settings.learned.setdefault(split, digest) == digest
            if not (same and _has_learned(model, dataset)):
                raise DataError(
                    f"the data has changed since {folder} was trained; choose another --out"
                )
            _save(out / SETTINGS, settings)
            trial, contents = Trial.of(model, dataset), _contents(dataset, dataset.test)
            for by_split, task in zip(scores, own, strict=True):
                by_split[split] = _score(trial, task, contents, folder / "scores", report)
    return [Result.of(by_split) for by_split in scores]


def _check_inputs(dataset: Dataset, tasks: Sequence[Task]) -> None:
    """What would otherwise fail only after the training."""
    if not dataset.test:
        raise DataError("expected a dataset with test recordings, got none")
    if not set(dataset.test).isdisjoint(dataset.train):
        raise InputError("--split all would score what it trains on; leave it out for every split")
    for task in tasks:
        if task.recognised and dataset.feature_dim is not None:
            raise InputError("--recognised is for a label model: add --labels-only")
        if task.recognised and not task.recognised.is_dir():
            raise DataError(f"expected a folder of recognised labels at {task.recognised}")


def _settings(out: Path, data: dict[str, Any], config: TrainConfig) -> Settings:
    """They bind once something has been trained with them."""
    wanted = Settings(data=data, config=config.model_dump(mode="json"))
    if not any(out.glob("split*")):
        return wanted
    stored = read_versioned(Settings, out / SETTINGS, FORMAT)
    if stored.format == 1:  # Its defaults were others, so only what was chosen has to agree.
        resumed_config(stored.config, config, out)
        wanted = Settings(data=data, config=stored.config)
    old, new = stored.data | stored.config, wanted.data | wanted.config
    if changed := sorted(key for key in old | new if old.get(key) != new.get(key)):
        raise InputError(
            f"{out} holds a benchmark with another {', '.join(changed)}; their results must not "
            "mix, so choose another --out"
        )
    return stored


def _model(
    dataset: Dataset, config: TrainConfig, folder: Path, device: Device, progress: Progress
) -> Model:
    run, bundle = folder / "run", folder / "bundle"
    if not (bundle / MANIFEST).exists():
        train(dataset, config, run, device=device, resume=True, progress=progress)
        progress("exporting", 0, 1)
        export(run, bundle, name=config.model)
    return load(bundle, device=device)


def _has_learned(model: Model, dataset: Dataset) -> bool:
    """Whether it was trained on the whole training side, and on no more."""
    training = model.manifest.training
    labelled = [each for each in dataset.train if (each.labels >= 0).any()]
    learned = {*training.trained_on, *training.validated_on}
    return len(seen(labelled, training)) == len(labelled) >= len(learned)


def _contents(dataset: Dataset, recordings: Sequence[Recording]) -> str:
    """Changes with any label or feature."""
    labels = [[each.segments[:, 2].tolist(), each.parallel[:, 2].tolist()] for each in recordings]
    each = [[recording.name, recording.digest] for recording in recordings]
    return _digest([dataset.actions, dataset.parallel, labels, each])


def _score(trial: Trial, task: Task, contents: str, folder: Path, progress: Progress) -> AnyScores:
    files = sorted(task.recognised.glob("obs*/**/*.txt")) if task.recognised else []
    recognised = [hashlib.sha256(file.read_bytes()).hexdigest() for file in files]
    versions = metadata.version("foreact"), trial.info.version
    key = _digest([task.model_dump(mode="json"), versions, contents, recognised])
    file = folder / f"{task.protocol}-{key}.json"
    if not file.exists():
        _save(file, Saved(scores=task.score(trial, progress)))
    return read_versioned(Saved, file, FORMAT).scores


def _prefixed(progress: Progress, prefix: str) -> Progress:
    return lambda what, done, total: progress(f"{prefix}: {what}", done, total)


def _save(path: Path, value: Frozen) -> None:
    with atomic(path) as draft:
        draft.write_text(value.model_dump_json(indent=1) + "\n", "utf-8")


def _digest(value: object) -> str:
    return hashlib.sha256(orjson.dumps(value, option=orjson.OPT_SORT_KEYS)).hexdigest()[:8]
