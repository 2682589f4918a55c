"""Both families and presets, at sizes that tests can afford."""

from foreact.core.info import END, Signature
from tests import synthetic

CONTEXT, MAX_HORIZON = 40, 60
SIZES = {
    ("tos", "online"): {"outlook": 48, "hidden": 24},
    ("tos", "paper"): {"hidden": 24, "filters": 16},
    ("anticipatr", "online"): {"outlook": 48, "width": 16, "feed_forward": 24, "queries": 5},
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
    return make_config(model=family, preset=preset, network=network, **{"step": 1} | settings)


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


def sampler(config, dataset=None, **changes):
    """Of `dataset.train`, with nothing invented."""
    import tempfile

    from foreact.core.progress import silent
    from foreact.training.choices import make_signature, settle
    from foreact.training.corpus import Corpus
    from foreact.training.sampling import Sampler

    dataset = dataset or synthetic.scripted(4)
    config = settle(dataset, config.model_copy(update={"context": CONTEXT} | changes))
    corpus = Corpus(make_signature(dataset, config), dataset, tempfile.TemporaryFile())  # noqa: SIM115
    return Sampler(corpus, corpus.add(dataset.train, silent), config)


def untrained_run(folder, family="tos", preset="online", input="labels", **settings):
    import torch

    from foreact.core.manifest import Calibration, Provenance
    from foreact.model.card import Card, save_run
    from foreact.model.familiarity import Familiarity

    card = Card(
        signature=signature(family, input),
        training=Provenance(config=config(family, preset, settings).model_dump(mode="json")),
        calibration=Calibration(at_scale=1.2, begins_scale=0.9, begins_shift=2),
        balance=(0.5, 1, 0.7, 2, 3, 1),
    )
    familiarity, random = Familiarity(card.signature), torch.Generator().manual_seed(0)
    familiarity.signs.fit([torch.randn(60, card.signature.step_dim, generator=random)])
    save_run(folder, card, network(family, preset, input, **settings), familiarity)
    return folder


def eager(run):
    """A run as a `Model` that computes in plain torch, which spares a test the export."""
    from foreact.core.manifest import Manifest
    from foreact.export.graphs import EagerBackend, Graphs, describe
    from foreact.model.card import load_deployed
    from foreact.runtime import Model
    from foreact.runtime.engine import Engine

    card, deployed = load_deployed(run)
    manifest = Manifest(**describe(card, deployed), name="eager", version="0", files={})
    return Model(Engine(manifest, EagerBackend(Graphs(deployed))))
