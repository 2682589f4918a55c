"""The model families, by name."""

from typing import Any

from foreact.core.errors import InputError, parse, quoted
from foreact.core.info import Signature
from foreact.model.anticipatr import Anticipatr, AnticipatrConfig
from foreact.model.format1 import build_first
from foreact.model.network import Network
from foreact.model.online.anticipatr import OnlineAnticipatr
from foreact.model.online.tos import OnlineTos
from foreact.model.tos import Tos, TosConfig
from foreact.model.tos_variants import VARIANTS

FAMILIES: dict[str, type[Network]] = {"tos": Tos, "anticipatr": Anticipatr}


def family(name: str) -> type[Network]:
    if name not in FAMILIES:
        raise InputError(f"model: expected one of {', '.join(FAMILIES)}, got {quoted(name)}")
    return FAMILIES[name]


def build(signature: Signature, settings: dict[str, Any]) -> Network:
    """A network with fresh weights."""
    if (first := build_first(signature, settings)) is not None:
        return first
    kind = family(signature.family)
    config = parse(kind.Config, settings)
    if isinstance(config, TosConfig):
        kind = OnlineTos if config.outlook else VARIANTS[config.counts]
    elif isinstance(config, AnticipatrConfig) and config.outlook:
        kind = OnlineAnticipatr
    return kind(signature, config)
