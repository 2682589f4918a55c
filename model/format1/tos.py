"""`tos` with an `Outlook` in place of its skip connection, or with nothing pooled."""

from typing import Literal

from torch import Tensor, nn

from foreact.model.format1.outlook import Outlook
from foreact.model.losses import at_loss
from foreact.model.network import Answer, State, Targets, Terms
from foreact.model.tos import Inner, Tos, TosConfig
from foreact.model.tos_variants import VARIANTS


class FirstTosConfig(TosConfig):
    skip: Literal["timed", "plain", "none", "outlook"]  # type: ignore[assignment]


class FirstTos(Tos):
    """In it, `pooling = "none"` gave zeros."""

    @classmethod
    def like(cls, config: FirstTosConfig) -> type[Tos]:
        if config.skip == "outlook":
            return OutlookTos
        return (
            cls if config.counts == "seconds" else type("Tos", (VARIANTS[config.counts], cls), {})
        )

    def _pooled_width(self) -> int:
        return self.config.filters

    def time_terms(self, time: Tensor) -> Terms:
        return tuple(layer(time)[..., None, :] for layer in self.over_time)

    def pool(self, state: State, biases: Terms) -> tuple[Tensor, Tensor | None]:
        if self.config.pooling == "none":
            return (state["scale0"][:, None, -1:] + biases[0][..., 0, :]) * 0, None
        return super().pool(state, biases)


class OutlookTos(FirstTos):
    def _add_heads(self) -> None:
        self.outlook = Outlook(self.signature, self.observable, self.config.hidden)
        self.evidence = nn.Linear(self.config.filters, self.config.hidden)
        self.rings += self.outlook.rings

    def advance(self, steps: Tensor, state: State) -> State:
        rows = super().advance(steps, state)
        return {**rows, **self.outlook.advance(self.normaliser(steps), rows["scores"], state)}

    def condition(self, horizons: Tensor, times: Tensor) -> Terms:
        time = self.time(times.log1p()[..., None])
        return *self.time_terms(time), *self.outlook.condition(times)

    def answer(self, state: State, terms: Terms) -> Answer:
        biases, rest = terms[: len(self.kernels)], terms[len(self.kernels) :]
        pooled, attention = self.pool(state, biases)
        answer = self.outlook.answer(self.outlook.summarise(state), rest, self.evidence(pooled))
        return answer._replace(inner=Inner(self.initial(pooled), attention, None, pooled))

    def loss(self, answer: Answer, targets: Targets) -> Tensor:
        return super().loss(answer, targets) + at_loss(answer.current, targets.current, logs=False)
