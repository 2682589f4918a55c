"""The average attention of a tos model at a near and a far horizon: Ke et al.'s Figure 7."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from foreact.training.evaluation.online import OnlineScores
from foreact.training.evaluation.trial import Trial

MOMENTS = 24
"""How many to average over, spread over the recordings and over their length."""


class Attention(NamedTuple):
    horizon: float
    rows: dict[str, list[float]]
    """For each width of convolution, the weight of each column, oldest first."""
    peak: float


def average_attention(bundle: Path, trial: Trial, online: OnlineScores) -> list[Attention]:
    """Only the paper's network has such attention, and it is the one that gives no `when`."""
    if trial.info.family != "tos" or "when" in trial.info.outputs:
        return []
    # The exported graphs do not return the attention, so this alone needs torch.
    from foreact.model.tos_attention import attention_map

    horizons = sorted({online.horizons[0].horizon, online.horizons[-1].horizon})
    maps = []
    for share in (np.arange(MOMENTS) + 0.5) / MOMENTS:
        recording = trial.recordings[int(share * len(trial.recordings))]
        steps = trial.footage(recording).steps()
        steps = steps[: int(share * len(steps)) + 1]
        if len(steps) and (scales := attention_map(bundle, steps, horizons)):
            maps.append(scales)
    means = {
        f"width {scale[0][0]}": np.mean([weights for _, weights in scale], axis=0)
        for scale in zip(*maps, strict=True)
    }
    return [
        Attention(
            horizon,
            {title: weights[row].tolist() for title, weights in means.items()},
            max(float(weights.max()) for weights in means.values()),
        )
        for row, horizon in enumerate(horizons if maps else ())
    ]
