"""The networks that only runs and bundles of format 1 hold. Nothing new is trained with them."""

from typing import Any

from foreact.core.errors import parse
from foreact.core.info import Signature
from foreact.model.format1.anticipatr import FirstAnticipatr, FirstAnticipatrConfig
from foreact.model.format1.tos import FirstTos, FirstTosConfig
from foreact.model.network import Network


def build_first(signature: Signature, settings: dict[str, Any]) -> Network | None:
    """None if today's network gives the same for these stored `settings`."""
    if signature.family == "anticipatr" and "causal" in settings:
        return FirstAnticipatr(signature, parse(FirstAnticipatrConfig, settings))
    if signature.family == "tos" and "outlook" not in settings:
        config = parse(FirstTosConfig, settings)
        if config.skip == "outlook" or config.pooling == "none":
            return FirstTos.like(config)(signature, config)
    return None


def is_first(network: Network) -> bool:
    """Whether it has parts that today's networks lack."""
    if isinstance(network, FirstAnticipatr):
        return network.config.causal or bool(network.config.outlook)
    return isinstance(network, FirstTos)
