"""Both families and presets, at sizes that tests can afford."""

from foreact.core.info import END, Signature
from tests import synthetic

CONTEXT, MAX_HORIZON = 40, 60
SIZES = {
    ("tos", "online"): {"hidden": 48, "filters": 8},
    ("tos", "paper"): {"hidden": 24, "filters": 16},
    ("anticipatr", "online"): {"width": 16, "feed_forward": 24, "outlook": 48, "encoder_layers": 2},
    ("anticipatr", "paper"): {
        "width": 16,
        "heads": 2,
        "feed_forward": 24,
        "encoder_layers": 1,
        "decoder_layers": 1,
        "queries": 9,
        "window": 6,
    },
}


def config(family="tos", preset="online", network=None, **settings):
    from foreact.training.config import make_config

    network = SIZES[family, preset] | (network or {})
    return make_config(model=family, preset=preset, network=network, **settings)


def signature(family="tos", input="labels", **changes):
    fields = {
        "family": family,
        "input": input,
        "actions": (*synthetic.ACTIONS, END),
        "feature_dim": len(synthetic.ACTIONS) if input == "labels" else synthetic.FEATURE_DIM,
        "fps": synthetic.FPS,
        "step": 1,
        "context": CONTEXT,
        "max_horizon": MAX_HORIZON,
    }
    return Signature(**fields | changes)


def network(family="tos", preset="online", input="labels", **settings):
    """With seeded random weights, in evaluation mode."""
    import torch

    from foreact.model.families import build

    torch.manual_seed(0)
    return build(signature(family, input), config(family, preset, settings).network).eval()


def untrained_run(folder, family="tos", preset="online", input="labels", **settings):
    from foreact.core.manifest import Calibration, Provenance
    from foreact.model.card import Card, save_run

    card = Card(
        signature=signature(family, input),
        training=Provenance(config=config(family, preset, settings).model_dump(mode="json")),
        calibration=Calibration(at_scale=1.2, begins_scale=0.9, begins_shift=2),
        balance=(0.5, 1, 0.7, 2, 3, 1),
    )
    save_run(folder, card, network(family, preset, input, **settings))
    return folder


def eager(run):
    """A run as a `Model` that computes in plain torch, which spares a test the export."""
    from foreact.core.manifest import Manifest
    from foreact.export.graphs import EagerBackend, Graphs
    from foreact.model.card import load_network
    from foreact.runtime import Model
    from foreact.runtime.engine import Engine

    card, network = load_network(run)
    described = {"rings": network.rings, "footprint": network.footprint, "files": {}}
    fields = card.signature.model_dump() | card.model_dump(exclude={"format"}) | described
    manifest = Manifest(**fields, name="eager", version="0")
    return Model(Engine(manifest, EagerBackend(Graphs(network, card.calibration))))
