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
from foreact.model.network import (
    PLAIN_TRAINING,
    Answer,
    Network,
    NetworkConfig,
    State,
    Targets,
    Terms,
    at_loss,
    log,
    set_loss,
)
from foreact.model.outlook import Outlook


class TosConfig(NetworkConfig):
    """The defaults are the paper's."""

    window: PositiveInt | None = None
    """Steps under the convolutions; by default the whole context."""
    kernels: tuple[PositiveInt, ...] = Field(default=(1, 3, 7, 15), min_length=1)
    filters: PositiveInt = 512
    hidden: PositiveInt = 512
    pooling: Literal["attention", "mean", "none"] = "attention"
    skip: Literal["timed", "plain", "none", "outlook"] = "timed"
    counts: Literal["seconds", "segments", "iterations"] = "seconds"
    """What t counts. The last two are in `tos_variants`."""
    segments: PositiveInt = 16

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        unfit = {"seconds": (), "segments": ("outlook", "none"), "iterations": ("outlook",)}
        if self.skip in unfit[self.counts]:
            raise ValueError(
                f"counts = {self.counts!r} does not go with skip = {self.skip!r}; "
                "begin from the paper preset"
            )
        return self


class Inner(NamedTuple):
    initial: Tensor
    """[B, H, K, C]: logits of p1."""
    attention: Tensor | None
    """[B, H, K, columns]"""
    hidden: Tensor | None


class Tos(Network):
    Config = TosConfig
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "online": {
            "network": {
                "window": 12,
                "kernels": (1, 3, 7),
                "filters": 16,
                "hidden": 192,
                "skip": "outlook",
            },
        },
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
        self.initial = nn.Linear(filters, self.actions)
        self.rings = (
            Ring(name="scores", width=self.observable, advance_rows=max(self.kernels) - 1,
                 answer_rows=1),
            *(
                Ring(name=f"scale{scale}", width=filters, answer_rows=columns)
                for scale, columns in enumerate(self.columns)
            ),
        )  # fmt: skip
        if config.skip == "outlook":
            self.outlook = Outlook(signature, self.observable, hidden)
            self.evidence = nn.Linear(filters, hidden)
            self.rings += self.outlook.rings
        else:
            self.skip_weight = nn.Linear(hidden, 1)
            self.hidden = nn.Linear(self.actions, hidden)
            self.final = nn.Linear(hidden, self.actions)
            self.to_begins = nn.Linear(filters, self.actions)
            self.to_start = nn.Linear(filters, self.actions)
        self.footprint = Footprint(
            step=signature.feature_dim + max(self.kernels) * self.observable + 4 * filters + hidden,
            time=sum(self.columns) * filters + 4 * hidden + 8 * self.actions,
        )

    def advance(self, steps: Tensor, state: State) -> State:
        steps = self.normaliser(steps)
        scores = self.recogniser(steps)
        rows = {"scores": scores, **self.convolve(scores, state)}
        if self.config.skip == "outlook":
            rows |= self.outlook.advance(steps, scores, state)
        return rows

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
        outlook = self.config.skip == "outlook"
        time = self.time((times.log1p() if outlook else times)[..., None])
        biases = [layer(time)[..., None, :] for layer in self.over_time]
        if outlook:
            return *biases, *self.outlook.condition(times)
        weight = self.skip_weight(time).sigmoid()  # Equation 5.
        return *biases, weight if self.config.skip == "timed" else torch.ones_like(weight)

    def answer(self, state: State, terms: Terms) -> Answer:
        biases, rest = terms[: len(self.kernels)], terms[len(self.kernels) :]
        pooled, attention = self.pool(state, biases)
        initial = self.initial(pooled)  # Equation 4.
        if self.config.skip == "outlook":
            answer = self.outlook.answer(self.outlook.summarise(state), rest, self.evidence(pooled))
            return answer._replace(inner=Inner(initial, attention, None))

        current, final, hidden = state["scores"][:, -1], initial, None
        if self.config.skip != "none":
            last = F.pad(current, (0, self.actions - self.observable))[:, None, None]
            hidden = F.relu(self.hidden(rest[0] * last + initial.softmax(-1)))  # Equations 6, 7.
            final = self.final(hidden)
        # The paper has no `set`, so its heads do not train the paper's network.
        pooled = pooled.detach()
        return Answer(
            current=current,
            at=final.log_softmax(-1),
            begins=self.to_begins(pooled),
            start=self.to_start(pooled).sigmoid(),
            inner=Inner(initial, attention, hidden),
        )

    def pool(self, state: State, biases: Terms) -> tuple[Tensor, Tensor | None]:
        """The temporal feature [B, H, K, filters] of equations 1-3, and the attention behind it."""
        scales = [
            F.relu(state[f"scale{scale}"][:, None, None] + bias)
            for scale, bias in enumerate(biases)
        ]
        # Equation 2 takes the sum. The mean only rescales the weights of `attend`, and keeps the
        # first updates from pinning the attention to one column for good.
        mean = _add([scale.sum(-2) for scale in scales]) * (1 / sum(self.columns))
        if self.config.pooling != "attention":
            return mean if self.config.pooling == "mean" else mean * 0, None
        attention = self.attend(mean).softmax(-1)
        shares = attention[..., None, :].split(self.columns, -1)
        pooled = _add([share @ scale for share, scale in zip(shares, scales, strict=True)])
        return pooled[..., 0, :], attention

    def loss(self, answer: Answer, targets: Targets) -> Tensor:
        """Equation 8, less the recognition loss, which training adds for any ring of "scores"."""
        loss = at_loss(answer.inner.initial.log_softmax(-1), targets.at) + set_loss(answer, targets)
        if self.config.skip == "outlook":
            loss = loss + at_loss(log(answer.current), targets.current)
        return loss if self.config.skip == "none" else loss + at_loss(answer.at, targets.at)


def _add(tensors: list[Tensor]) -> Tensor:
    return sum(tensors[1:], tensors[0])
