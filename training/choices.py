"""What the data decides: the settings that were left open, and so the model's signature."""

import math
import statistics
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from foreact.core.dataset import UNLABELLED, Dataset
from foreact.core.errors import DataError, InputError
from foreact.core.info import END, Signature, Statistic
from foreact.core.rows import Floats
from foreact.model.online.encoder import REACH
from foreact.training.config import TrainConfig

DEFAULT_STEPS = 3600
"""The cap on the default `context` and `max_horizon`, in steps."""
MAX_STEPS = 20_000
"""The most steps that either can be set to."""
MIN_CONTEXT_STEPS = 4
ROUND_SECONDS = (0.05, 0.1, 0.2, 0.25, 0.5, 1.0, 2.0, 5.0, 10.0, 30.0, 60.0)
STEPS_AN_ACTION = (6, 60)
STATISTICS: tuple[Statistic, ...] = ("mean", "spread", "pitch", "trend")
FRAMES_A_STATISTIC = 3
MAX_STEP_DIM = 1024
SMALL_STEP_DIM = 64
"""A step of so few numbers is smaller than its answer, so it can always afford the spread."""
NOISE = (0.05, 0.3)
TRUSTED = 0.6
"""Features that show the action more often than this may owe it to having been fitted to it."""
SAMPLED_RECORDINGS, SAMPLED_FRAMES = 16, 128


def settle(dataset: Dataset, config: TrainConfig) -> TrainConfig:
    """`config` with nothing left open."""
    step, flags = config.step or _step(dataset), _are_flags(dataset)
    measured = dataset.feature_dim is not None and not flags
    online = config.online
    choices: dict[str, Any] = {
        "step": step,
        "statistics": _statistics(dataset, step) if measured and online else ("mean",),
        # From features, an update costs more, and recognition stops improving sooner.
        "max_steps": 2400 if dataset.feature_dim is None else 1500,
        "noise": _noise(dataset) if measured else NOISE[0],
        "shift": 0.7 if measured else 0,
    }
    if config.statistics not in (None, ("mean",)) and not (
        online and measured and config.statistics[:1] == ("mean",)
    ):
        raise InputError("statistics: expected mean first, and more only for online on features")
    choices = {name: value for name, value in choices.items() if getattr(config, name) is None}
    if online and config.network["flags"] is None:
        choices["network"] = config.network | {"flags": flags}
    return config.model_copy(update=choices)


def _step(dataset: Dataset) -> float:
    """One second, unless the median action would then have too few steps or too many."""
    if pooled := [each for each in dataset.train if each.pooled]:
        return round(1 / pooled[0].fps, 9)
    lengths = [
        np.diff(segments[:, :2])[:, 0] / each.fps
        for each in dataset.train
        for segments in (each.segments, each.parallel)
    ]
    median = float(np.median(np.concatenate(lengths))) if any(map(len, lengths)) else 10
    frame = 1 / statistics.mode(each.fps for each in dataset.train)
    fewest, most = STEPS_AN_ACTION
    if median < fewest:
        fitting = [step for step in ROUND_SECONDS if frame - 1e-9 <= step <= 1] or [1.0]
        return max((step for step in fitting if step <= median / fewest), default=fitting[0])
    return min((step for step in ROUND_SECONDS if step >= max(median / most, 1)), default=60)


def _are_flags(dataset: Dataset) -> bool:
    """Whether the features are a detector's flags or a recogniser's class scores."""
    if dataset.feature_dim is None or dataset.feature_dim > MAX_STEP_DIM:
        return False
    if any(each.pooled for each in dataset.train):
        return False
    rows = _sample(dataset)[0]
    if not len(rows) or rows.min() < 0 or rows.max() > 1:
        return False
    return bool(np.mean(rows == rows.round()) > 0.95 or np.abs(rows.sum(1) - 1).max() < 0.02)


def _noise(dataset: Dataset) -> float:
    """An extractor that was trained on these recordings is far cleaner on them than it will be on
    new ones. Plain measurements are as hard now as they will be, and need little noise."""
    rows, labels = _sample(dataset)
    known, new = np.array_split(rows[labels != UNLABELLED], 2)
    labels, wanted = np.array_split(labels[labels != UNLABELLED], 2)
    if not len(new):
        return NOISE[0]
    actions = np.unique(labels)
    scale = (np.ptp(known, axis=0) > 0) / (known.std(0) + 1e-12)
    means = np.stack([known[labels == action].mean(0) for action in actions])
    guesses = actions[cdist(new * scale, means * scale).argmin(1)]
    return round(float(np.clip(np.mean(guesses == wanted) - TRUSTED, *NOISE)), 2)


def _statistics(dataset: Dataset, step: float) -> tuple[Statistic, ...]:
    """As many as leave a step far smaller than its frames, if every recording can give them."""
    fps = _rate(dataset)
    if any(abs(each.fps / fps - 1) > 0.05 for each in dataset.train if not each.pooled):
        return ("mean",)
    if pooled := [each.pooled for each in dataset.train if each.pooled]:
        return pooled[0].statistics
    frames, width = fps * step + 1e-6, dataset.feature_dim or 1
    count = min(frames / FRAMES_A_STATISTIC, MAX_STEP_DIM / width)
    if frames >= FRAMES_A_STATISTIC and 2 * width <= SMALL_STEP_DIM:
        count = max(count, 2)
    return STATISTICS[: 1 if dataset.backbone else max(int(count), 1)]


def _sample(dataset: Dataset) -> tuple[Floats, NDArray[np.int32]]:
    """Whole frames from all over some training recordings, and their labels. Of a pooled step,
    only the means."""
    rows, labels = [], []
    for each in dataset.train[:: len(dataset.train) // SAMPLED_RECORDINGS + 1]:
        frames = each.frames()
        places = np.arange(0, min(len(frames), len(each.labels)), len(frames) // SAMPLED_FRAMES + 1)
        rows.append(np.asarray(frames[places, : dataset.feature_dim], np.float32))
        labels.append(each.labels[places])
    whole = ~np.isnan(np.concatenate(rows)).any(1)
    return np.concatenate(rows)[whole], np.concatenate(labels)[whole]


def _rate(dataset: Dataset) -> float:
    return statistics.mode((each.pooled or each).fps for each in dataset.train)


def make_signature(dataset: Dataset, config: TrainConfig) -> Signature:
    """The inputs, outputs and time scales of the model that `config` trains on `dataset`."""
    if END in dataset.actions + dataset.parallel:
        raise DataError(f"the action name {END} is reserved; rename it in the labels")
    if dataset.parallel and not config.online:
        raise InputError("parallel tracks need the online preset of tos or anticipatr")
    if config.step is None or config.statistics is None:
        config = settle(dataset, config)
    assert config.step is not None and config.statistics is not None
    step = config.step
    lengths = [recording.duration / step for recording in dataset.train]
    # Work that goes on all day always has a full context, so most training cuts must have one too.
    covered = statistics.median(lengths) / 2 if config.continuous else max(lengths)
    default = min(max(math.ceil(covered), MIN_CONTEXT_STEPS), DEFAULT_STEPS)
    context = config.context_steps or default
    if config.online and dataset.feature_dim and not config.context_steps:
        context += min(context // 2, REACH)  # So that all of `default` is left for the summary.
    if config.context is not None:
        context = math.floor(config.context / step + 1e-9)
    max_horizon = config.max_horizon or default * step
    if not MIN_CONTEXT_STEPS <= context <= MAX_STEPS or max_horizon > MAX_STEPS * step:
        raise InputError(
            f"expected a context of {MIN_CONTEXT_STEPS} to {MAX_STEPS} steps and a max_horizon of "
            f"at most {MAX_STEPS}, got {context} and {max_horizon / step:g} steps of "
            f"{step:g} s; change them, or --step"
        )
    return Signature(
        family=config.model,
        input="labels" if dataset.feature_dim is None else "features",
        actions=dataset.actions if config.continuous else (*dataset.actions, END),
        parallel=dataset.parallel,
        feature_dim=dataset.feature_dim or len(dataset.actions) + len(dataset.parallel),
        statistics=config.statistics,
        fps=_rate(dataset),
        step=step,
        context=round(context * step, 9),
        max_horizon=round(max_horizon, 9),
        backbone=dataset.backbone,
        columns=dataset.columns,
    )
