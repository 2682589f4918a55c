"""Tiny bundles with random weights whose actions or input differ from the usual ones."""

from foreact.core.info import END
from tests import synthetic, tiny
from tests.conftest import SOURCES, _kept

CHANGES = {
    "wider": {"actions": (*synthetic.ACTIONS, "wash", END), "feature_dim": 6},
    "tracks": {"parallel": ("knife",), "feature_dim": 6},
    "spread": {"input": "features", "fps": 4, "statistics": ("mean", "spread")},
}


def reshaped(pytestconfig, name):
    def make_run(run):
        from foreact.core.manifest import Calibration, Provenance
        from foreact.model.card import Card, save_run
        from foreact.model.familiarity import Familiarity
        from foreact.model.families import build

        config, signature = tiny.config(), tiny.signature(**CHANGES[name])
        card = Card(
            signature=signature,
            training=Provenance(config=config.model_dump(mode="json")),
            calibration=Calibration(),
            balance=(1,) * len(signature.actions),
        )
        save_run(run, card, build(signature, config.network), Familiarity(signature))

    return _kept(pytestconfig, name, (*SOURCES, "tests/reshaped.py"), make_run)
