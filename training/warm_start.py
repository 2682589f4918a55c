"""Begin from an earlier model's weights, with room for actions that it never saw."""

from pathlib import Path

import torch

from foreact.core.errors import DataError
from foreact.core.info import END, Signature
from foreact.model.card import load_network
from foreact.model.format1 import is_first
from foreact.model.network import Network
from foreact.training.config import TrainConfig, make_config


def start_from(bundle: Path, config: TrainConfig) -> tuple[TrainConfig, Signature, Network | None]:
    """The settings that `bundle` fixes, its signature and its network. A network that only format 1
    has is not trained any further: today's takes its place, with fresh weights."""
    card, network = load_network(bundle)
    signature, stored = card.signature, card.training.config
    fixed = {"step": signature.step, "statistics": signature.statistics}
    if is_first(network):
        today = make_config(model=signature.family, preset=stored["preset"])
        fixed |= today.model_dump(include={"network", "first_stage"})
        return config.model_copy(update=fixed), signature, None
    fixed |= {"network": stored["network"], "first_stage": 0}
    return config.model_copy(update=fixed), signature, network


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
    parallel = list(dict.fromkeys(earlier.parallel + wanted.parallel))
    width = len(actions) + len(parallel) if earlier.input == "labels" else earlier.feature_dim
    actions += [] if earlier.continuous else [END]
    changes = {"actions": actions, "parallel": parallel, "feature_dim": width}
    return Signature(**earlier.model_dump() | changes)


def inherit(network: Network, earlier: Network) -> None:
    """Copy every weight. Along an axis that grew, new actions keep their fresh values."""
    places = {
        (len(before), len(now)): torch.tensor(
            [now.index(name) for name in before], dtype=torch.long
        )
        for before, now in zip(_layouts(earlier), _layouts(network), strict=True)
    }
    weights = network.state_dict()
    for name, old in earlier.state_dict().items():
        if name in weights:
            axes = zip(old.shape, weights[name].shape, strict=True)
            own = [torch.arange(a) if a == b else places[a, b] for a, b in axes]
            weights[name][torch.meshgrid(*own, indexing="ij")] = old


def _layouts(network: Network) -> list[tuple[str, ...]]:
    """The orders in which an axis of a weight can hold actions. "" stands for no action."""
    actions, parallel = network.signature.actions, network.signature.parallel
    observable = actions[: network.observable]
    return [
        (*actions, ""),
        observable,
        actions,
        parallel,
        observable + parallel,
        actions + parallel,
    ]
