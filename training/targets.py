"""What really happened after a cut, in the form that the losses take."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from foreact.core.dataset import UNLABELLED
from foreact.training.corpus import Seconds, Track

NEVER = 1e9


def targets_after(
    track: Track, cuts: Seconds, times: Seconds, *, actions: int, instances: int
) -> tuple[NDArray[Any], ...]:
    """The fields of `Targets` for `cuts` [B] and `times` [B, H, K], of which the last is the
    horizon. At most `instances` are kept within each."""
    now = cuts[:, None, None]
    ends = np.append(track.edges[1:], NEVER)
    unlabelled = track.actions == UNLABELLED
    gaps = np.append(track.edges[unlabelled], NEVER)
    labelled_until = gaps[np.searchsorted(ends[unlabelled], cuts, "right")]
    known = now + times <= labelled_until[:, None, None] + 1e-9
    start = (next_onsets(track, cuts, actions) - cuts[:, None])[:, None, None] / times[..., None]

    # The action in progress, and one that crosses the horizon, are clipped and kept.
    first = int(np.searchsorted(ends, cuts.min()))
    stop = int(np.searchsorted(track.edges, (now + times).max(), "right"))
    bounds = np.stack([track.edges, ends], -1)[first:stop]
    spans = ((bounds - now[..., None]) / times[..., -1:, None]).clip(0, 1)
    lengths = (spans[..., 1] - spans[..., 0]) * known[..., -1:]
    order = np.argsort(-lengths, axis=-1, kind="stable")[..., :instances]
    real = np.take_along_axis(lengths, order, -1) > 1e-6
    kept_actions = np.full((*times.shape[:2], instances), UNLABELLED)
    kept_spans = np.zeros((*times.shape[:2], instances, 2), np.float32)
    kept = np.s_[:, :, : order.shape[-1]]
    kept_actions[kept] = np.where(real, track.actions[first + order], UNLABELLED)
    kept_spans[kept] = np.take_along_axis(spans, order[..., None], -2) * real[..., None]
    return (
        track.action_before(cuts),
        track.action_before(now + times),
        known,
        start.astype(np.float32),
        kept_actions,
        kept_spans,
    )


def next_onsets(track: Track, cuts: Seconds, actions: int) -> Seconds:
    """[B, C]: when each action first begins at or after each cut, or `NEVER`."""
    stride = track.duration + 1
    keys = np.append(np.sort(track.onset_actions * stride + track.onset_times), np.inf)
    bases = np.arange(actions) * stride
    found = keys[np.searchsorted(keys, bases + cuts[:, None] - 1e-6)] - bases
    return np.where(found <= track.duration + 1e-6, np.maximum(found, cuts[:, None]), NEVER)
