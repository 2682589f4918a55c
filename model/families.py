"""The model families, by name."""

from typing import Any

from foreact.core.errors import InputError, parse, quoted
from foreact.core.info import Signature
from foreact.model.anticipatr import Anticipatr
from foreact.model.network import Network
from foreact.model.tos import Tos, TosConfig
from foreact.model.tos_variants import IterativeTos, SegmentTos

FAMILIES: dict[str, type[Network]] = {"tos": Tos, "anticipatr": Anticipatr}


def family(name: str) -> type[Network]:
    if name not in FAMILIES:
        raise InputError(f"model: expected one of {', '.join(FAMILIES)}, got {quoted(name)}")
    return FAMILIES[name]


def build(signature: Signature, settings: dict[str, Any]) -> Network:
    """A network with fresh weights."""
    kind = family(signature.family)
    config = parse(kind.Config, settings)
    if isinstance(config, TosConfig):
        variants = {"seconds": Tos, "segments": SegmentTos, "iterations": IterativeTos}
        kind = variants[config.counts]
    return kind(signature, config)
