"""`anticipatr` with encoders that look only back, or with an `Outlook` that reads its instances."""

import math

import torch
from torch import Tensor, nn

from foreact.core.info import Signature
from foreact.core.manifest import Ring
from foreact.model.anticipatr import Anticipatr, AnticipatrConfig
from foreact.model.attention import HIDDEN, Attention, Encoder, Sizes
from foreact.model.format1.outlook import Outlook
from foreact.model.inputs import Recogniser
from foreact.model.instances import coverage
from foreact.model.losses import at_loss, log
from foreact.model.network import Answer, Network, State, Targets, Terms

MEMORY_ROWS = 24


class FirstAnticipatrConfig(AnticipatrConfig):
    causal: bool


class FirstAnticipatr(Anticipatr):
    config: FirstAnticipatrConfig

    def __init__(self, signature: Signature, config: FirstAnticipatrConfig) -> None:
        super().__init__(signature, config)
        if config.causal:
            self.rings = self.rings[:-1]
            self.footprint = self.footprint.model_copy(update={"stream": 0})
        if config.outlook:
            self.recogniser = Recogniser(signature, self.observable, config.outlook)
            self.outlook = Outlook(signature, self.observable, config.outlook)
            self.from_gist = nn.Linear(config.outlook, config.width)
            self.evidence = nn.Linear(config.width, config.outlook)
            self.rings += self.outlook.rings

    def _encoder(self, name: str) -> Encoder:
        config, context = self.config, self.signature.context_steps
        if not config.causal:
            return super()._encoder(name)
        wanted = max(config.window, math.ceil(context / MEMORY_ROWS))
        wanted = min(wanted if name == "segment" else 2 * wanted, context)
        window = max((wanted - 1) // config.encoder_layers, 1) + 1
        reach = config.encoder_layers * (window - 1) + 1
        stride = reach if name == "segment" else max(reach // 2, 1)
        rows = max(context - reach, 0) // stride + 1
        encoder = CausalEncoder(name, self._sizes(), window=window, rows=rows, stride=stride)
        if not hasattr(self, "places"):
            self.places = nn.ParameterDict()
        self.places[name] = torch.randn(rows, config.width) * 0.3
        self.rings += encoder.rings
        return encoder

    def advance(self, steps: Tensor, state: State) -> State:
        rows, steps = dict(super().advance(steps, state)), self.normaliser(steps)
        for name, encoder in self.encoders.items() if self.config.causal else ():
            with self._frozen(name):
                rows |= encoder(steps, state)
        if self.config.outlook:
            rows |= self.outlook.advance(steps, rows["scores"], state)
        return rows

    def condition(self, horizons: Tensor, times: Tensor) -> Terms:
        terms = super().condition(horizons, times)
        return (*terms, *self.outlook.condition(times)) if self.config.outlook else terms

    def answer(self, state: State, terms: Terms) -> Answer:
        if not self.config.outlook:
            return super().answer(state, terms)
        (queries, fractions, *rest), gist = terms, self.outlook.summarise(state)
        queries = queries + self.from_gist(gist.vector)[:, None, None]
        layers, decoded = self.decode(queries, *self.memories(state))
        presence = log(layers[-1].logits.softmax(-1)[..., :-1].sum(-1))[..., None, :]
        weights = (coverage(layers[-1].spans.detach(), fractions, 20) + presence).softmax(-1)
        answer = self.outlook.answer(gist, tuple(rest), weights @ self.evidence(decoded))
        return answer._replace(inner=layers)

    def memories(self, state: State) -> tuple[list[Tensor], Tensor | None]:
        if not self.config.causal:
            return super().memories(state)
        return [state[name] + self.places[name] for name in self.encoders], None

    def loss(self, answer: Answer, targets: Targets) -> Tensor:
        loss = super().loss(answer, targets)
        if not self.config.outlook:
            return loss
        now = at_loss(answer.current, targets.current, logs=False)
        return 0.2 * loss + Network.loss(self, answer, targets) + now

    def _read_segment(self, steps: Tensor, real: Tensor) -> Tensor:
        if not self.config.causal:
            return super()._read_segment(steps, real)
        rows: State = self.encoders["segment"](steps, self.empty_state(len(steps), steps))
        return rows["segment"]


class CausalEncoder(Encoder):
    """Each layer sees its last `window` steps, so keys, values and outputs are computed once."""

    def __init__(self, name: str, sizes: Sizes, *, window: int, rows: int, stride: int) -> None:
        """Its memory is `rows` of its outputs, `stride` steps apart."""
        super().__init__(name, sizes)
        self.window = window
        slopes = 8 / window * 4.0 ** -torch.arange(sizes.heads)[:, None]
        self.by_age = nn.Parameter(-slopes * torch.arange(window).repeat(len(self.feeds), 1, 1))
        self.rings = (
            Ring(name=self.name, width=self.width, answer_rows=rows, stride=stride),
            *(
                Ring(name=f"{self.name}{layer}", width=2 * self.width, advance_rows=window - 1)
                for layer in range(len(self.feeds))
            ),
        )

    def forward(self, steps: Tensor, state: State) -> State:
        """The rows for `steps` [B, T, D]. Before the stream began, keys and values are zeros."""
        count, past = steps.shape[1], self.window - 1
        places = torch.arange(past + count, device=steps.device)
        ages = places[past:, None] - places
        ages = torch.where((ages < 0) | (ages > past), self.window, ages)
        biases = nn.functional.pad(self.by_age, (0, 1), value=HIDDEN)
        x, rows = self.embed(steps), {}
        for layer, (attention, feed) in enumerate(zip(self.attentions, self.feeds, strict=True)):
            assert isinstance(attention, Attention)
            name = f"{self.name}{layer}"
            rows[name] = attention.pairs(attention.norm(x))
            bias = biases[layer].index_select(1, ages.flatten()).unflatten(1, ages.shape)
            x = feed(attention(x, torch.cat([state[name], rows[name]], 1), bias))
        return {self.name: self.norm(x), **rows}
