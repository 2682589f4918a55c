"""Play many streams to an `online` network side by side, as a server would.

Its state is small and nothing is learned through it, so a moment costs only the steps since the
moment before, however long the context.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from foreact.model.network import State
from foreact.model.online.network import OnlineNetwork
from foreact.training.streams import Streams


def extended(state: State, new: State) -> dict[str, Tensor]:
    """Each ring of `state`, moved on by its `new` rows."""
    return {
        name: torch.cat([rows, new[name]], 1)[:, -rows.shape[1] :] for name, rows in state.items()
    }


@torch.no_grad()
def states_before(
    network: OnlineNetwork,
    streams: Streams,
    cuts: NDArray[np.int64],
    phases: NDArray[np.int64],
    hop: int,
) -> State:
    """What `advance` reads before each step at `cuts`. In each stream, those lie a multiple of
    `hop` after its phase."""
    steps = torch.from_numpy(streams.steps).to(network.knots.device)
    training = network.training
    network.eval()

    def advanced(state: State, places: NDArray[np.int64], count: int) -> dict[str, Tensor]:
        new = steps[places[:, None] + np.arange(count)]
        return extended(state, network.advance(new, state)) if count else dict(state)

    # Longest first, so that the streams that go on are always the first ones.
    left = streams.lengths - phases
    order = np.argsort(-left, kind="stable")[: np.count_nonzero(left > 0)]
    firsts, phases, left = streams.firsts[order], phases[order], left[order]
    state = network.empty_state(len(order), steps)
    for phase in np.unique(phases):
        own = np.flatnonzero(phases == phase)
        for name, rows in advanced(
            network.empty_state(len(own), steps), firsts[own], phase
        ).items():
            state[name][own] = rows

    states, places = [state], [firsts + phases]
    for done in range(hop, left[0], hop):
        going = np.count_nonzero(left > done)
        state = {name: rows[:going] for name, rows in state.items()}
        states.append(state := advanced(state, places[-1][:going], hop))
        places.append(places[-1][:going] + hop)
    network.train(training)
    found = np.concatenate(places)
    order = found.argsort()
    picks = order[np.searchsorted(found[order], cuts)]
    return {name: torch.cat([each[name] for each in states])[picks] for name in state}
