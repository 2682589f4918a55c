"""A trained network with all that is fitted beside it: what export turns into graphs."""

from torch import Tensor, nn
from torch.nn import functional as F

from foreact.core.manifest import Calibration
from foreact.model.familiarity import Familiarity
from foreact.model.network import Network, State, Terms
from foreact.model.online.forecast import calibrated, make_knots, reconcile
from foreact.model.online.network import OnlineNetwork


class Deployed(nn.Module):
    """Its `answer` gives calibrated probabilities by name, in one of two forms. C counts
    `actions`, and P `parallel`.

    With `knots`, K seconds from 0 to `max_horizon`, it is one forecast for every question, which is
    linear in time between them. Its one term is the first few knots after 0, [1, 1, K - 1], and
    the forecast ends there. With no term, it has them all:

    - `current` [B, C + P]: under way now.
    - `at` [B, K, C]: under way at each knot.
    - `onset` [B, K, C + P]: begun by each knot.
    - `change` [B, K]: the action in progress is over by each knot.
    - `next` [B, C]: what follows it.

    Without, it answers the times that `condition` was given:

    - `current` [B, C], and `at` [B, H, K, C] for each time.
    - `begins` [B, H, C] within each horizon, and its `start` [B, H, C] in seconds.

    Either may also have `familiar` [B].
    """

    def __init__(
        self, network: Network, calibration: Calibration, familiarity: Familiarity | None = None
    ) -> None:
        super().__init__()
        self.network, self.calibration, self.familiarity = network, calibration, familiarity
        self.signature = network.signature
        self.rings = network.rings
        self.footprint = network.footprint
        self.knots: tuple[float, ...] = ()
        self.tensors: tuple[str, ...] = ("current", "at", "begins", "start")
        if isinstance(network, OnlineNetwork):
            self.knots = (0, *make_knots(self.signature).tolist())
            self.tensors = ("current", "at", "onset", "change", "next")
        if familiarity is not None:
            self.rings += familiarity.signs.rings
            self.tensors += ("familiar",)
        self.eval()

    def advance(self, steps: Tensor, state: State) -> State:
        """New rows for `steps` [B, T, step_dim]. Of a ring whose length is 1, it may be only the
        newest."""
        rows = self.network.advance(steps, state)
        if self.familiarity is None:
            return rows
        return {**rows, **self.familiarity.signs.advance(steps, state)}

    def condition(self, horizons: Tensor, times: Tensor) -> Terms:
        if self.knots:
            return (times[:, :1],)
        return *self.network.condition(horizons, times), horizons[..., None]

    def answer(self, state: State, terms: Terms) -> dict[str, Tensor]:
        if isinstance(self.network, OnlineNetwork):
            tensors = reconcile(calibrated(self.network.answer(state, terms), self.calibration))
        else:
            tensors = self._at_times(state, terms)
        if self.familiarity is not None:
            tensors["familiar"] = self.familiarity(state)
        return tensors

    def _at_times(self, state: State, terms: Terms) -> dict[str, Tensor]:
        answer, fix = self.network.answer(state, terms[:-1]), self.calibration
        return {
            "current": F.pad(answer.current, (0, self.network.actions - self.network.observable)),
            "at": (answer.at * fix.at_scale).softmax(-1),
            "begins": (answer.begins[:, :, -1] * fix.begins_scale + fix.begins_shift).sigmoid(),
            "start": answer.start[:, :, -1] * terms[-1],
        }
