"""The weights behind `balanced`."""

from collections.abc import Sequence

import numpy as np

from foreact.core.info import Signature
from foreact.training.takes import Take

MAX_RATIO = 10
"""Between two weights. The probability of a very rare action is too rough to magnify any more."""


def balance(takes: Sequence[Take], signature: Signature) -> tuple[float, ...]:
    """The inverse of each action's share of the time, which gives the best mean recall. Nothing is
    fitted, since a few validation recordings would do that by luck. `<end>` keeps the weight of an
    average moment."""
    seconds = np.zeros(len(signature.actions) + 1)
    for take in takes:
        np.add.at(seconds, take.actions[:-1], np.diff(take.edges))
    observable = len(signature.actions) - (not signature.continuous)
    shares = seconds[:observable] / seconds[:observable].sum()
    weights = 1 / np.maximum(shares, shares.max() / MAX_RATIO)
    weights /= weights @ shares
    return (*weights.round(6).tolist(), *[1.0] * (not signature.continuous))
