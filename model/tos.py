"""Ke, Fritz and Schiele, "Time-Conditioned Action Anticipation in One Shot" (CVPR 2019).

The convolutions of equation 1 run over [class scores ; u_t], and u_t is the same at every step. So
each is a horizon-free term, which grows by one column a step, plus a bias that depends on t alone.
"""

from typing import Any, ClassVar, Literal, NamedTuple, Self

import torch
from pydantic import Field, PositiveInt, model_validator
from torch import Tensor, nn
from torch.nn import functional as F

from foreact.core.info import Signature
from foreact.core.manifest import Footprint, Ring
from foreact.model.inputs import Normaliser, Recogniser, RowsLinear
from foreact.model.losses import at_loss
from foreact.model.network import (
    PLAIN_TRAINING,
    Answer,
    Network,
    NetworkConfig,
    State,
    Targets,
    Terms,
)


class TosConfig(NetworkConfig):
    """The defaults are the paper's."""

    window: PositiveInt | None = None
    """Steps under the convolutions; by default the whole context."""
    kernels: tuple[PositiveInt, ...] = Field(default=(1, 3, 7, 15), min_length=1)
    filters: PositiveInt = 512
    hidden: PositiveInt = 512
    pooling: Literal["attention", "mean", "none"] = "attention"
    skip: Literal["timed", "plain", "none"] = "timed"
    counts: Literal["seconds", "segments", "iterations"] = "seconds"
    """What t counts. The last two are in `tos_variants`."""
    segments: PositiveInt = 16
    conditioned: bool = True
    """False gives the `online` network the same representation for every time, as an ablation."""
    log_time: bool = False
    """Whether the time representation is made from log(1 + t), and not from t."""

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.outlook and self.counts != "seconds":
            raise ValueError(f"for counts = {self.counts!r}, begin from the paper preset")
        if (self.counts, self.skip) == ("segments", "none"):
            raise ValueError("counts = 'segments' does not go with skip = 'none'")
        return self


class Inner(NamedTuple):
    initial: Tensor
    """[B, H, K, C]: logits of p1."""
    attention: Tensor | None
    """[B, H, K, columns]"""
    hidden: Tensor | None
    pooled: Tensor


class Tos(Network):
    Config = TosConfig
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "online": {"network": {"outlook": 192, "hidden": 64}},
        "paper": {
            "context_steps": 30,
            "optimizer": "sgd",
            "learning_rate": 0.01,
            "schedule": "constant",
            "weight_decay": 0,
            "max_steps": 6000,
            "recordings": 64,
            "cuts": 1,
            "horizons": 1,
            **PLAIN_TRAINING,
        },
    }

    def __init__(self, signature: Signature, config: TosConfig) -> None:
        super().__init__(signature, config)
        self.config = config
        hidden, filters = config.hidden, config.filters
        window = min(config.window or signature.context_steps, signature.context_steps)
        self.kernels = [min(kernel, window) for kernel in config.kernels]
        self.columns = [window - kernel + 1 for kernel in self.kernels]

        self.normaliser = Normaliser(signature)
        self.recogniser = Recogniser(signature, self.observable, hidden)
        self.time = nn.Sequential(
            nn.Linear(1, hidden), nn.Sigmoid(), nn.Linear(hidden, hidden), nn.Sigmoid()
        )
        self.over_scores = nn.ModuleList(
            RowsLinear(kernel, self.observable, filters) for kernel in self.kernels
        )
        self.over_time = nn.ModuleList(nn.Linear(hidden, filters) for _ in self.kernels)
        self.attend = nn.Linear(filters, sum(self.columns))
        self.initial = nn.Linear(self._pooled_width(), self.actions)
        self.rings = (
            Ring(name="scores", width=self.observable, advance_rows=max(self.kernels) - 1,
                 answer_rows=1),
            *(
                Ring(name=f"scale{scale}", width=filters, answer_rows=columns)
                for scale, columns in enumerate(self.columns)
            ),
        )  # fmt: skip
        self._add_heads()
        self.footprint = Footprint(
            step=signature.feature_dim + max(self.kernels) * self.observable + 4 * filters + hidden,
            time=sum(self.columns) * filters + 4 * hidden + 8 * self.actions,
        )

    def _pooled_width(self) -> int:
        last_step = self.observable + self.config.hidden
        return last_step if self.config.pooling == "none" else self.config.filters

    def _add_heads(self) -> None:
        hidden = self.config.hidden
        self.skip_weight = nn.Linear(hidden, 1)
        self.hidden = nn.Linear(self.actions, hidden)
        self.final = nn.Linear(hidden, self.actions)
        self.to_begins = nn.Linear(self._pooled_width(), self.actions)
        self.to_start = nn.Linear(self._pooled_width(), self.actions)

    def advance(self, steps: Tensor, state: State) -> State:
        scores = self.recogniser(self.normaliser(steps))
        return {"scores": scores, **self.convolve(scores, state)}

    def convolve(self, scores: Tensor, state: State) -> State:
        """The horizon-free term of equation 1: each scale's column that ends at each new step."""
        widest = max(self.kernels)
        recent = torch.cat([state["scores"], scores], 1) if widest > 1 else scores
        steps = torch.arange(scores.shape[1], device=scores.device)
        windows = recent[:, steps[:, None] + torch.arange(widest, device=scores.device)].flatten(2)
        return {
            f"scale{scale}": layer(windows[..., (widest - kernel) * self.observable :])
            for scale, (kernel, layer) in enumerate(
                zip(self.kernels, self.over_scores, strict=True)
            )
        }

    def condition(self, horizons: Tensor, times: Tensor) -> Terms:
        time = self.time((times.log1p() * 2 - 5 if self.config.log_time else times)[..., None])
        weight = self.skip_weight(time).sigmoid()  # Equation 5.
        weight = weight if self.config.skip == "timed" else torch.ones_like(weight)
        return *self.time_terms(time), weight

    def time_terms(self, time: Tensor) -> Terms:
        """What `pool` needs of the time representation [B, H, K, hidden]."""
        if self.config.pooling == "none":
            return (time,)
        return tuple(layer(time)[..., None, :] for layer in self.over_time)

    def answer(self, state: State, terms: Terms) -> Answer:
        pooled, attention = self.pool(state, terms[:-1])
        initial = self.initial(pooled)  # Equation 4.
        current, final, hidden = state["scores"][:, -1], initial, None
        if self.config.skip != "none":
            last = F.pad(current, (0, self.actions - self.observable))[:, None, None]
            hidden = F.relu(self.hidden(terms[-1] * last + initial.softmax(-1)))  # Equations 6, 7.
            final = self.final(hidden)
        # The paper has no `set`, so its heads do not train the paper's network.
        feature, pooled = pooled, pooled.detach()
        return Answer(
            current=current,
            at=final.log_softmax(-1),
            begins=self.to_begins(pooled),
            start=self.to_start(pooled).sigmoid(),
            inner=Inner(initial, attention, hidden, feature),
        )

    def pool(self, state: State, biases: Terms) -> tuple[Tensor, Tensor | None]:
        """The temporal feature [B, H, K, filters] of equations 1-3, and the attention behind it."""
        if self.config.pooling == "none":  # Section 4.7: the last step, joined with the time.
            last, time = state["scores"][:, -1:, None], biases[0]
            return torch.cat([last + 0 * time[..., :1], time + 0 * last[..., :1]], -1), None
        scales = [
            F.relu(state[f"scale{scale}"][:, None, None] + bias)
            for scale, bias in enumerate(biases)
        ]
        # Equation 2 takes the sum. The mean only rescales the weights of `attend`, and keeps the
        # first updates from pinning the attention to one column for good.
        mean = _add([scale.sum(-2) for scale in scales]) * (1 / sum(self.columns))
        if self.config.pooling == "mean":
            return mean, None
        attention = self.attend(mean).softmax(-1)
        shares = attention[..., None, :].split(self.columns, -1)
        pooled = _add([share @ scale for share, scale in zip(shares, scales, strict=True)])
        return pooled[..., 0, :], attention

    def loss(self, answer: Answer, targets: Targets) -> Tensor:
        """Equation 8, less the recognition loss, which training adds for any ring of "scores"."""
        loss = at_loss(answer.inner.initial.log_softmax(-1), targets.at)
        loss = loss + self.set_loss(answer, targets)
        return loss if self.config.skip == "none" else loss + at_loss(answer.at, targets.at)


def _add(tensors: list[Tensor]) -> Tensor:
    return sum(tensors[1:], tensors[0])
