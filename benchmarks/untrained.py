"""Bundles with seeded random weights, which cost what trained ones do."""

import hashlib
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


def workshop():
    """A folder for what is built from the networks as they now stand."""
    sources = [*sorted(ROOT.glob("model/**/*.py")), *sorted(ROOT.glob("export/*.py"))]
    key = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]
    return ROOT / "build" / "bench" / key


def kept_bundle(family, preset="online", *, features, actions, context=600, continuous=False):
    """`features=None` makes a label model."""
    out = workshop() / f"{family}-{preset}-{features}-{actions}-{context}"
    if not out.exists():
        _export(out, family, preset, features, actions, context, continuous)
    return out


def _export(out, family, preset, features, actions, context, continuous):
    import torch

    from foreact.core.info import END, Signature
    from foreact.core.manifest import Calibration, Provenance
    from foreact.export import export
    from foreact.model.card import Card, save_run
    from foreact.model.familiarity import Familiarity
    from foreact.model.families import build
    from foreact.training.config import make_config

    names = [f"action{number}" for number in range(actions)] + [END] * (not continuous)
    signature = Signature(
        family=family, input="features" if features else "labels", actions=tuple(names),
        feature_dim=features or actions, fps=1, step=1, context=context, max_horizon=600,
    )  # fmt: skip
    config = make_config(model=family, preset=preset)
    card = Card(
        signature=signature,
        training=Provenance(config=config.model_dump(mode="json")),
        calibration=Calibration(),
        balance=(1.0,) * len(names),
    )
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as run:
        save_run(Path(run), card, build(signature, config.network), Familiarity(signature))
        export(Path(run), out)
