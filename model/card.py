"""The run format: a card that describes a trained network, beside its weights."""

from pathlib import Path

import torch
from pydantic import BaseModel, ConfigDict
from safetensors import SafetensorError
from safetensors.torch import load_file, save

from foreact.core.errors import BundleError
from foreact.core.files import atomic
from foreact.core.info import Signature
from foreact.core.manifest import (
    MANIFEST,
    WEIGHTS,
    Calibration,
    Manifest,
    Provenance,
    read_versioned,
)
from foreact.model.deployed import Deployed
from foreact.model.familiarity import Familiarity
from foreact.model.families import build
from foreact.model.network import Network

FORMAT = 2
FAMILIARITY = "familiarity."
"""Before the names of its weights, which lie beside the network's."""
CARD = "card.json"


class Card(BaseModel):
    """All that export needs besides the weights."""

    model_config = ConfigDict(frozen=True)

    format: int = FORMAT
    signature: Signature
    training: Provenance
    calibration: Calibration
    balance: tuple[float, ...]


def save_run(run: Path, card: Card, network: Network, familiarity: Familiarity) -> None:
    """The card goes last: a run that has one is finished."""
    weights = network.state_dict() | familiarity.state_dict(prefix=FAMILIARITY)
    weights = {name: tensor.cpu().contiguous() for name, tensor in weights.items()}
    with atomic(run / WEIGHTS) as draft:
        draft.write_bytes(save(weights))
    with atomic(run / CARD) as draft:
        draft.write_text(card.model_dump_json(indent=1) + "\n", "utf-8")


def read_card(folder: Path) -> Card:
    """The card of a finished run, or of the run that a bundle was exported from."""
    if (folder / MANIFEST).is_file():
        manifest = Manifest.read(folder)
        manifest.verify(folder)
        signature = Signature.model_validate(manifest.model_dump())
        return Card.model_validate({**dict(manifest), "format": FORMAT, "signature": signature})
    if not (folder / CARD).is_file():
        raise BundleError(
            f"expected a finished run at {folder}, found no {CARD}; "
            "`foreact train` makes one, and with --resume finishes one that was stopped"
        )
    return read_versioned(Card, folder / CARD, FORMAT)


def load_deployed(folder: Path) -> tuple[Card, Deployed]:
    card = read_card(folder)
    with torch.random.fork_rng(devices=[]):
        network = build(card.signature, card.training.config["network"])
    try:
        weights, familiarity = load_file(folder / WEIGHTS), None
        if own := [name for name in weights if name.startswith(FAMILIARITY)]:
            familiarity = Familiarity(card.signature)
            familiarity.load_state_dict({n.removeprefix(FAMILIARITY): weights.pop(n) for n in own})
        network.load_state_dict(weights)
    except (SafetensorError, RuntimeError) as error:
        raise BundleError(f"cannot read {folder / WEIGHTS}: {error}") from None
    return card, Deployed(network, card.calibration, familiarity).requires_grad_(False)


def load_network(folder: Path) -> tuple[Card, Network]:
    card, deployed = load_deployed(folder)
    return card, deployed.network
