"""Begin from an earlier model's weights, with room for actions that it never saw."""

import torch

from foreact.core.errors import DataError
from foreact.core.info import END, Signature
from foreact.model.network import Network


def grown(earlier: Signature, wanted: Signature) -> Signature:
    """`earlier`, with the actions that only `wanted` has appended."""
    if wanted.input != earlier.input or (
        wanted.input == "features" and wanted.feature_dim != earlier.feature_dim
    ):
        raise DataError(
            f"expected the {earlier.feature_dim} {earlier.input} that the earlier model takes, "
            f"got {wanted.feature_dim} {wanted.input}"
        )
    actions = [name for name in dict.fromkeys(earlier.actions + wanted.actions) if name != END]
    width = len(actions) if earlier.input == "labels" else earlier.feature_dim
    actions += [] if earlier.continuous else [END]
    return Signature(**earlier.model_dump() | {"actions": actions, "feature_dim": width})


def inherit(network: Network, earlier: Network) -> None:
    """Copy every weight. Along an axis that grew, new actions keep their fresh values, and what
    followed the old actions (`<end>`, no action) moves up."""
    known = earlier.observable
    weights = network.state_dict()
    for name, old in earlier.state_dict().items():
        places = [
            torch.cat([torch.arange(known), torch.arange(known + now - before, now)])
            if now != before
            else torch.arange(now)
            for before, now in zip(old.shape, weights[name].shape, strict=True)
        ]
        weights[name][torch.meshgrid(*places, indexing="ij")] = old
