"""Hold exported graphs to the network that they came from."""

from collections.abc import Iterator, Sequence

import numpy as np
from torch import nn

from foreact.core.errors import BundleError, InputError
from foreact.core.info import Signature
from foreact.core.manifest import Manifest
from foreact.core.question import Question
from foreact.core.rows import Floats
from foreact.model.inputs import Normaliser
from foreact.runtime.engine import Engine
from foreact.runtime.forecast import Forecast, Tensors
from foreact.runtime.state import State
from foreact.runtime.sweep import advanced, answers

TOLERANCE = 1e-4
STREAMS = 3


def plausible_steps(model: Signature, network: nn.Module, steps: int) -> Floats:
    """Runs of random steps [B, T, D], on the scale that the network was trained on."""
    random, width = np.random.default_rng(0), model.step_dim
    runs = np.cumsum(random.random(steps) < 0.2)
    shape = (STREAMS, runs[-1] + 1)
    if model.input == "labels":
        main = width - len(model.parallel)
        flags = random.random((*shape, len(model.parallel))) < 0.3
        frames = np.dstack([random.dirichlet(np.full(main, 0.1 / main), shape), flags])
    else:
        frames = random.standard_normal((*shape, width))
        for module in network.modules():
            if isinstance(module, Normaliser):
                scale = module.scale.numpy()
                frames = frames / np.where(scale > 0, scale, 1) + module.mean.numpy()
                break
    return frames.astype(np.float32)[:, runs]


def check_parity(reference: Engine, others: dict[str, Engine], network: nn.Module) -> float:
    """The largest difference in any probability, over shapes that export never saw and a stream
    longer than the context. Raises if it is too large, or if older frames change anything."""
    manifest = reference.manifest
    steps = plausible_steps(manifest, network, manifest.context_steps + 45)
    expected = _probe(reference, steps)
    recent = _probe(reference, steps[:, -manifest.context_steps :], only_last=True)
    if (gap := _gap(manifest, expected[-len(recent) :], recent)) > TOLERANCE:
        raise BundleError(
            f"frames older than the context of {manifest.context:g} s change a probability "
            f"by {gap:.1e}; nothing was exported"
        )
    gaps = {name: _gap(manifest, expected, _probe(other, steps)) for name, other in others.items()}
    for name, gap in gaps.items():
        if gap > TOLERANCE:
            raise BundleError(
                f"the {name} graphs differ from torch by {gap:.1e}, more than {TOLERANCE:g}; "
                "nothing was exported"
            )
    return max(gaps.values())


def _probe(engine: Engine, steps: Floats, *, only_last: bool = False) -> list[Tensors]:
    """Forecasts early in the streams, and after their last step."""
    states, begin = [engine.empty] * len(steps), 0
    forecasts: list[Tensors] = []
    try:
        while begin < steps.shape[1]:
            size = {0: 1, 1: 4}.get(begin, 97)
            states = advanced(engine, states, list(steps[:, begin : begin + size]))
            begin += size
            if begin >= steps.shape[1] or (size < 97 and not only_last):
                forecasts += _ask(engine, states)
    except InputError:
        raise BundleError(
            "the graphs give numbers that are not finite; nothing was exported"
        ) from None
    return forecasts


def _ask(engine: Engine, states: Sequence[State]) -> Iterator[Tensors]:
    """Whole answers, since how a question is cut into parts differs between devices."""
    longest, step = engine.manifest.max_horizon, engine.manifest.step
    spread = (longest / 100, longest / 7, longest / 2, longest)
    for question, streams in (
        (Question(horizon=longest / 3, output="set"), 1),
        (Question(horizon=spread, output="at"), STREAMS),
        (Question(horizon=min(10.5 * step, longest)), STREAMS),
    ):
        plan = engine.plan(question)
        parts = [answers(engine, states[:streams], part) for part in plan.parts]
        if engine.manifest.knots:
            yield parts[0]
        elif "timeline" in plan.outputs:
            yield {"at": np.concatenate([part["at"] for part in parts], 2)}
        else:
            forecast = Forecast.of(plan, parts)
            names = ("current", "at", "begins", "start")
            yield {**parts[0], **{name: getattr(forecast, name) for name in names}}


def _gap(manifest: Manifest, expected: list[Tensors], found: list[Tensors]) -> float:
    gaps = []
    for ours, theirs in zip(expected, found, strict=True):
        for name, tensor in ours.items():
            # A start matters as far as the action is likely to begin.
            scale = ours["begins"] / manifest.max_horizon if name == "start" else 1
            gaps.append(np.abs((tensor - theirs[name]) * scale).max())
    return float(max(gaps))
