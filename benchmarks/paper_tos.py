"""`tos` at the paper's sizes, in three forms with the same weights."""

import warnings

from benchmarks.untrained import kept_bundle, workshop

FEATURES, ACTIONS, STEPS = 2048, 48, 30


def bundle():
    sizes = {"features": FEATURES, "actions": ACTIONS, "context": STEPS}
    return kept_bundle("tos", "paper", **sizes, continuous=True)


def graph(form):
    """An ONNX file from (steps, horizons) to (at, current): "plain", the network as the paper
    writes it, or "factored", foreact's form over a whole window."""
    if not (workshop() / f"{form}.onnx").exists():
        _build(workshop())
    return workshop() / f"{form}.onnx"


def _build(place):
    import torch

    from foreact.model.card import load_network
    from tests.plain_tos import PlainTos

    class Factored(torch.nn.Module):
        def __init__(self, network):
            super().__init__()
            self.network = network

        def forward(self, steps, horizons):
            network = self.network
            rows = network.advance(steps, network.empty_state(steps.shape[0], steps))
            state = {ring.name: rows[ring.name][:, -ring.answer_rows :] for ring in network.rings}
            terms = network.condition(horizons[None], horizons[None, :, None])
            answer = network.answer(state, terms)
            return answer.at[:, :, 0].exp(), answer.current

    network = load_network(bundle())[1]
    free = {0: torch.export.Dim.DYNAMIC}
    for name, form in (("plain", PlainTos(network)), ("factored", Factored(network))):
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                form.eval(),
                (torch.rand(2, STEPS, FEATURES), torch.rand(3)),
                place / f"{name}.onnx",
                input_names=["steps", "horizons"],
                dynamic_shapes=(free, free),
                external_data=False,
                verbose=False,
            )
