"""A model whose forecast is whatever its last frame says, so answers can be worked out by hand."""

import numpy as np

from foreact.core.info import END
from foreact.core.manifest import Calibration, Footprint, Manifest, Provenance, Ring
from foreact.runtime import Model
from foreact.runtime.engine import Engine

ACTIONS, PARALLEL = ("wait", "take", "cut", "mix", END), ("left/hold",)
NAMES = ACTIONS + PARALLEL
KNOTS = np.arange(61.0)


def frame(now="wait", *, holding=False, **coming):
    """Each of `coming` is (chance, earliest, latest): it begins evenly between those seconds. The
    main actions exclude each other, and come next. `end` and `hold` are the last two names."""
    rows = np.tile(np.float32([0, 0, 0, 1]), (len(NAMES), 1))
    rows[NAMES.index(now), 0], rows[-1, 0] = 1, holding
    for name, spread in coming.items():
        rows[NAMES.index({"end": END, "hold": PARALLEL[0]}.get(name, name)), 1:] = spread
    return rows.reshape(1, -1)


class Told:
    device = "cpu"

    def run(self, graph, inputs):
        if graph == "advance":
            return [inputs[0][:, -1:]]
        current, chance, first, last = inputs[0].reshape(-1, 1, len(NAMES), 4).transpose(3, 0, 1, 2)
        onset = chance * np.clip((KNOTS[:, None] - first) / (last - first), 0, 1)
        main = onset[..., : len(ACTIONS)]
        change = main.sum(2)
        at = main + current[..., : len(ACTIONS)] * (1 - change[..., None])
        follows = main[:, -1] / np.maximum(change[:, -1:], 1e-9)
        tensors = current[:, 0], at, onset, change, follows, np.full(len(at), 0.25)
        return [tensor.astype(np.float32) for tensor in tensors]


def told(**calibration):
    manifest = Manifest(
        name="told",
        version="1",
        family="told",
        input="features",
        actions=ACTIONS,
        parallel=PARALLEL,
        feature_dim=4 * len(NAMES),
        fps=1,
        step=1,
        context=10,
        max_horizon=60,
        knots=tuple(KNOTS),
        tensors=("current", "at", "onset", "change", "next", "familiar"),
        rings=(Ring(name="last", width=4 * len(NAMES), answer_rows=1),),
        footprint=Footprint(step=1, time=1),
        balance=(1, 1, 9, 1, 1),
        calibration=Calibration(**calibration),
        files={},
        training=Provenance(),
    )
    return Model(Engine(manifest, Told()))
