"""Hold exported graphs to the network that they came from."""

from collections.abc import Iterator, Sequence

import numpy as np

from foreact.core.errors import BundleError, InputError
from foreact.core.manifest import Manifest
from foreact.core.question import Question
from foreact.core.rows import Floats
from foreact.model.inputs import Normaliser
from foreact.model.network import Network
from foreact.runtime.decode import Forecast
from foreact.runtime.engine import Engine, all_finite
from foreact.runtime.state import State

TOLERANCE = 1e-4
STREAMS = 3


def plausible_steps(network: Network, streams: int, steps: int, seed: int) -> Floats:
    """Runs of random steps [B, T, D], on the scale that the network was trained on."""
    random, width = np.random.default_rng(seed), network.signature.feature_dim
    runs = np.cumsum(random.random(steps) < 0.2)
    if network.signature.input == "labels":
        frames = random.dirichlet(np.full(width, 0.1 / width), (streams, runs[-1] + 1))
    else:
        frames = random.standard_normal((streams, runs[-1] + 1, width))
        for module in network.modules():
            if isinstance(module, Normaliser):
                scale = module.scale.numpy()
                frames = frames / np.where(scale > 0, scale, 1) + module.mean.numpy()
    return frames.astype(np.float32)[:, runs]


def check_parity(reference: Engine, others: dict[str, Engine], network: Network) -> float:
    """The largest difference in any probability, over shapes that export never saw and a stream
    longer than the context. Raises if it is too large, or if older frames change anything."""
    manifest = reference.manifest
    steps = plausible_steps(network, STREAMS, manifest.context_steps + 45, seed=0)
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


def _probe(engine: Engine, steps: Floats, *, only_last: bool = False) -> list[Forecast]:
    """Forecasts early in the streams, and after their last step."""
    states, begin = [engine.empty] * len(steps), 0
    forecasts: list[Forecast] = []
    try:
        while begin < steps.shape[1]:
            size = {0: 1, 1: 4}.get(begin, 97)
            rows = engine.advance(states, list(steps[:, begin : begin + size]))
            states = [
                state.extended(new) for state, new in zip(states, all_finite(rows), strict=True)
            ]
            begin += size
            if begin >= steps.shape[1] or (size < 97 and not only_last):
                forecasts += _ask(engine, states)
    except InputError:
        raise BundleError(
            "the graphs give numbers that are not finite; nothing was exported"
        ) from None
    return forecasts


def _ask(engine: Engine, states: Sequence[State]) -> Iterator[Forecast]:
    longest, step = engine.manifest.max_horizon, engine.manifest.step
    for question, streams in (
        (Question(horizon=longest / 3, output="set"), 1),
        (
            Question(horizon=(longest / 100, longest / 7, longest / 2, longest), output="at"),
            STREAMS,
        ),
        (Question(horizon=min(10.5 * step, longest)), STREAMS),
    ):
        for part in engine.plan(question).parts:
            yield from all_finite(engine.answer(states[:streams], part))


def _gap(manifest: Manifest, expected: list[Forecast], found: list[Forecast]) -> float:
    gaps = []
    for a, b in zip(expected, found, strict=True):
        # A start matters as far as the action is likely to begin.
        late = (a.start - b.start) * a.begins / manifest.max_horizon
        gaps += [
            np.abs(gap).max()
            for gap in (a.current - b.current, a.at - b.at, a.begins - b.begins, late)
        ]
    return float(max(gaps))
