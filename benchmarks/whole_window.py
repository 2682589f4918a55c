"""The ONNX graphs that the peers serve: from a whole window of input to probabilities."""

import warnings

import numpy as np

from benchmarks import paper_tos
from benchmarks.cases import DEFAULT
from benchmarks.untrained import workshop
from foreact.core.manifest import Manifest
from foreact.core.question import Question
from foreact.runtime import load


def graph(form):
    """`default` is the default model, on action numbers. The others are the paper's network."""
    if form != "default":
        return paper_tos.graph(form)
    file = workshop() / f"default-{Manifest.read(DEFAULT.bundle()).version}.onnx"
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        _export_default(file)
    return file


def default_knots():
    """Like foreact, the peers work out no more of the forecast than the question needs."""
    engine = load(DEFAULT.bundle()).engine
    return engine.manifest.knots[: engine.plan(Question(**DEFAULT.question)).parts[0].knots]


def _export_default(file):
    import torch

    from foreact.model.card import load_deployed

    card, deployed = load_deployed(DEFAULT.bundle())
    knots, middles = default_knots(), np.arange(DEFAULT.question["horizon"]) + 0.5
    shares = np.array([np.interp(middles, knots, one) for one in np.eye(len(knots))], np.float32)
    names = ["at", *(name for name in deployed.tensors if name != "at")]

    class WholeWindow(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.deployed = deployed

        def forward(self, labels):
            steps = torch.eye(card.signature.feature_dim)[labels]
            empty = {
                ring.name: steps.new_zeros(steps.shape[0], ring.length, ring.width)
                for ring in deployed.rings
            }
            state = {r.name: empty[r.name][:, r.length - r.advance_rows :] for r in deployed.rings}
            rows = deployed.advance(steps, state)
            for ring in deployed.rings:
                whole = torch.cat([empty[ring.name], rows[ring.name]], 1)
                state[ring.name] = whole[:, whole.shape[1] - ring.answer_span :: ring.stride]
            tensors = deployed.answer(state, (torch.tensor([[knots[1:]]]),))
            tensors["at"] = torch.from_numpy(shares.T) @ tensors["at"]
            return tuple(tensors[name] for name in names)

    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            WholeWindow().eval(),
            (torch.from_numpy(DEFAULT.window.argmax(1)).repeat(2, 1),),
            file,
            input_names=["steps"],
            output_names=names,
            dynamic_shapes=({0: torch.export.Dim.DYNAMIC},),
            external_data=False,
            verbose=False,
        )
