"""The weights behind `balanced`."""

from collections.abc import Sequence

import numpy as np

from foreact.core.info import Signature
from foreact.training.takes import Take

POWER = 0.75
"""With perfect probabilities, 1 would give the best mean recall. It is not fitted, since the few
validation recordings would choose it by luck."""


def balance(takes: Sequence[Take], signature: Signature) -> tuple[float, ...]:
    """Each action's share of the time, to a negative power. `<end>` keeps the weight of an average
    moment."""
    seconds = np.zeros(len(signature.actions) + 1)
    for take in takes:
        np.add.at(seconds, take.actions[:-1], np.diff(take.edges))
    observable = len(signature.actions) - (not signature.continuous)
    shares = seconds[:observable] / seconds[:observable].sum()
    # An action that was hardly ever seen has no probability worth magnifying.
    weights = np.maximum(shares, 0.05 / observable) ** -POWER
    weights /= weights @ shares
    return (*weights.round(6).tolist(), *[1.0] * (not signature.continuous))
