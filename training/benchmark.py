"""Train, export and score every split of a dataset, in a folder that remembers what is done."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import filelock
import orjson

from foreact.core.dataset import Dataset
from foreact.core.device import Device
from foreact.core.errors import BundleError, DataError, InputError
from foreact.core.files import atomic
from foreact.core.manifest import MANIFEST, read_versioned
from foreact.core.progress import Progress, silent
from foreact.export import export
from foreact.runtime import load
from foreact.training.config import UNSTORED, TrainConfig, as_begun
from foreact.training.evaluation import Trial
from foreact.training.evaluation.protocols import AnyScores, Task
from foreact.training.evaluation.scores import Frozen
from foreact.training.train import train

FORMAT = 1
SETTINGS = "benchmark.json"


class Settings(Frozen):
    """All that decides what the models of a benchmark are."""

    format: int = FORMAT
    data: dict[str, Any]
    """How the dataset is read."""
    config: dict[str, Any]


class Saved(Frozen):
    format: int = FORMAT
    scores: AnyScores


class Spread(Frozen):
    mean: float
    deviation: float | None
    """The standard deviation over splits; None for a single one."""


class Summary(Frozen):
    """A protocol's table, over all splits."""

    title: str
    columns: list[str]
    rows: dict[str, list[Spread | None]]


class Result(Frozen):
    protocol: str
    observation: str
    tables: list[Summary]
    splits: dict[str, AnyScores]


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
    """One result for each task. `read` gives a split, and `data` says how, to tell runs apart."""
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
        if any(out.glob("split*")):
            config = as_begun(read_versioned(Settings, out / SETTINGS, FORMAT).config, config)
        for split in splits:
            dataset, folder = read(split), out / f"split{split}"
            own = [task.for_split(split) for task in tasks]
            _check_inputs(dataset, own)
            _claim(out, Settings(data=data, config=config.model_dump(mode="json")))
            report = _prefixed(progress, f"split {split}")
            trial = _trial(dataset, config, folder, device, report)
            for by_split, task in zip(scores, own, strict=True):
                by_split[split] = _score(trial, task, folder / "scores", report)
    return [_summarise(by_split) for by_split in scores]


def _check_inputs(dataset: Dataset, tasks: Sequence[Task]) -> None:
    """What would otherwise fail only after the training."""
    if not dataset.test:
        raise DataError("expected a dataset with test recordings, got none")
    if not set(dataset.test).isdisjoint(dataset.train):
        raise InputError("--split all would score what it trains on; leave it out for every split")
    for task in tasks:
        if task.recognised and dataset.feature_dim is not None:
            raise InputError("--recognised is for a label model: add --labels-only")
        if task.recognised and not Path(task.recognised).is_dir():
            raise DataError(f"expected a folder of recognised labels at {task.recognised}")


def _claim(out: Path, settings: Settings) -> None:
    """Settings bind once something has been trained with them."""
    if not any(out.glob("split*")):
        _save(out / SETTINGS, settings)
    before = read_versioned(Settings, out / SETTINGS, FORMAT)
    old, new = {**before.data, **UNSTORED, **before.config}, {**settings.data, **settings.config}
    if changed := sorted(key for key in old | new if old.get(key) != new.get(key)):
        raise InputError(
            f"{out} holds a benchmark with another {', '.join(changed)}; their results must not "
            "mix, so choose another --out"
        )


def _trial(
    dataset: Dataset, config: TrainConfig, folder: Path, device: Device, progress: Progress
) -> Trial:
    bundle = folder / "bundle"
    if not (bundle / MANIFEST).exists():
        train(dataset, config, folder / "run", device=device, resume=True, progress=progress)
        progress("exporting", 0, 1)
        export(folder / "run", bundle, name=config.model)
    model = load(bundle, device=device)
    learned = {*model.manifest.training.trained_on, *model.manifest.training.validated_on}
    if learned != {each.fingerprint for each in dataset.train if (each.labels >= 0).any()}:
        raise DataError(f"the data has changed since {bundle} was trained; choose another --out")
    return Trial(model, dataset.test, dataset.actions, train=dataset.train)


def _score(trial: Trial, task: Task, folder: Path, progress: Progress) -> AnyScores:
    recordings = [recording.fingerprint for recording in trial.recordings]
    key = _digest([task.model_dump(mode="json"), trial.model.info.version, recordings])
    file = folder / f"{task.protocol}-{key}.json"
    if not file.exists():
        _save(file, Saved(scores=task.score(trial, progress)))
    return read_versioned(Saved, file, FORMAT).scores


def _summarise(by_split: dict[str, AnyScores]) -> Result:
    summaries = []
    for tables in zip(*(scores.tables() for scores in by_split.values()), strict=True):
        if any(table.columns != tables[0].columns for table in tables):
            raise DataError(
                f"the splits were scored on different columns ({tables[0].title}), so they have "
                "no mean; choose horizons that all of them reach with --horizon"
            )
        rows = {
            name: list(map(_spread, *(table.rows[name] for table in tables)))
            for name in tables[0].rows
        }
        summaries.append(Summary(title=tables[0].title, columns=tables[0].columns, rows=rows))
    first = next(iter(by_split.values()))
    return Result(
        protocol=first.protocol, observation=first.observation, tables=summaries, splits=by_split
    )


def _spread(*values: float | None) -> Spread | None:
    """None unless every split has a value: a mean of the others would flatter."""
    present = [value for value in values if value is not None]
    if len(present) < len(values):
        return None
    return Spread(mean=fmean(present), deviation=stdev(present) if len(present) > 1 else None)


def _prefixed(progress: Progress, prefix: str) -> Progress:
    return lambda what, done, total: progress(f"{prefix}: {what}", done, total)


def _save(path: Path, value: Frozen) -> None:
    with atomic(path) as draft:
        draft.write_text(value.model_dump_json(indent=1) + "\n", "utf-8")


def _digest(value: object) -> str:
    return hashlib.sha256(orjson.dumps(value, option=orjson.OPT_SORT_KEYS)).hexdigest()[:8]
