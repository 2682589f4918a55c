"""Nawhal, Jyothi and Mori, "Rethinking Learning Approaches for Long-Term Action Anticipation"
(ECCV 2022): two encoders, and a decoder whose queries each become one future action instance."""

import math
from typing import Any, ClassVar, Self

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator
from torch import Tensor, nn
from torch.nn import functional as F

from foreact.core.info import Signature
from foreact.core.manifest import Footprint, Ring
from foreact.model.attention import (
    HIDDEN,
    Attention,
    CausalEncoder,
    Encoder,
    FeedForward,
    Sizes,
    WholeEncoder,
    sinusoids,
)
from foreact.model.inputs import Normaliser, Recogniser
from foreact.model.instances import (
    Instances,
    Matcher,
    coverage,
    instance_loss,
    read_off,
    to_spans,
)
from foreact.model.network import (
    PLAIN_TRAINING,
    Answer,
    Excerpts,
    Network,
    NetworkConfig,
    State,
    Targets,
    Terms,
    at_loss,
    log,
)
from foreact.model.outlook import Outlook

MEMORY_ROWS = 24
"""A causal encoder's memory has at most this many rows, however long the context."""


class AnticipatrConfig(NetworkConfig):
    """The defaults are the paper's, for Breakfast."""

    width: PositiveInt = 2048
    heads: PositiveInt = 8
    feed_forward: PositiveInt = 2048
    encoder_layers: PositiveInt = 3
    decoder_layers: PositiveInt = 3
    queries: PositiveInt = 150
    window: int = Field(default=16, ge=2)
    """The steps in a segment window, k."""
    dropout: float = Field(default=0.1, ge=0, lt=1)
    l1_weight: NonNegativeFloat = 3
    iou_weight: NonNegativeFloat = 5
    matcher: Matcher = "greedy"
    segment_encoder: bool = True
    video_encoder: bool = True
    causal: bool = False
    """Encoders that look only back, so that each step is encoded once."""
    outlook: int = Field(default=0, ge=0)
    """The width of the `Outlook` that reads the instances; 0 reads them off directly."""

    @property
    def has_first_stage(self) -> bool:
        return self.segment_encoder

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.width % (2 * self.heads):
            raise ValueError(f"expected a width that is a multiple of {2 * self.heads}")
        if not (self.segment_encoder or self.video_encoder):
            raise ValueError("expected at least one of the two encoders")
        return self


class DecoderLayer(nn.Module):
    def __init__(self, config: AnticipatrConfig, memories: int) -> None:
        super().__init__()
        shape = config.width, config.heads, config.dropout
        self.among = Attention(*shape)
        self.recalls = nn.ModuleList(Attention(*shape) for _ in range(memories))
        self.feed = FeedForward(config.width, config.feed_forward, config.dropout)

    def forward(self, queries: Tensor, memories: list[Tensor], bias: Tensor | None) -> Tensor:
        """`queries` [B, H, Q, W] of one horizon see each other, then each memory [B, T, W]."""
        streams, _, count, width = queries.shape
        x = self.among(queries.reshape(-1, count, width)).reshape(streams, -1, width)
        for recall, memory in zip(self.recalls, memories, strict=True):
            assert isinstance(recall, Attention)
            x = recall(x, recall.pairs(memory), bias)
        decoded: Tensor = self.feed(x).reshape(streams, -1, count, width)
        return decoded


class Anticipatr(Network):
    Config = AnticipatrConfig
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "online": {
            "first_stage": 0.1,
            "horizons": 2,
            "times": 5,
            "cuts": 6,
            "network": {
                "width": 32,
                "heads": 2,
                "feed_forward": 64,
                "encoder_layers": 1,
                "decoder_layers": 2,
                "queries": 10,
                "window": 8,
                "dropout": 0,
                "causal": True,
                "outlook": 192,
            },
        },
        "paper": {
            "first_stage": 0.1,
            "learning_rate": 1e-4,
            "schedule": "constant",
            "weight_decay": 0,
            "max_steps": 4_000_000,
            "recordings": 16,
            "cuts": 1,
            "horizons": 1,
            "times": 5,
            **PLAIN_TRAINING,
        },
    }

    def __init__(self, signature: Signature, config: AnticipatrConfig) -> None:
        super().__init__(signature, config)
        self.config = config
        width, context = config.width, signature.context_steps
        self.normaliser = Normaliser(signature)
        self.recogniser = Recogniser(signature, self.observable, config.outlook or min(width, 512))
        self.rings = (Ring(name="scores", width=self.observable, answer_rows=1),)
        wanted = {"segment": config.segment_encoder, "video": config.video_encoder}
        self.places = nn.ParameterDict()
        self.encoders = nn.ModuleDict(
            {name: self._encoder(name) for name in wanted if wanted[name]}
        )
        if not config.causal:
            self.rings += (Ring(name="seen", width=1, answer_rows=context),)
        self.later = nn.Linear(width, self.actions)

        self.queries = nn.Parameter(torch.randn(config.queries, width))
        self.join = nn.Linear(width + 1, width)
        self.decoder = nn.ModuleList(
            DecoderLayer(config, len(self.encoders)) for _ in range(config.decoder_layers)
        )
        self.norm = nn.LayerNorm(width)
        self.to_class = nn.Linear(width, self.actions + 1)
        self.to_span = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 2))
        for parameter in self.parameters():
            if parameter.ndim == 2 and parameter is not self.queries:
                nn.init.xavier_uniform_(parameter)
        # Each query starts out with a stretch of the horizon of its own.
        starts = torch.linspace(-3, 2, config.queries)
        self.anchors = nn.Parameter(torch.stack([starts, torch.arange(len(starts)) % 2 * 3 - 1], 1))
        if config.outlook:
            self.outlook = Outlook(signature, self.observable, config.outlook)
            self.from_gist = nn.Linear(config.outlook, width)
            self.evidence = nn.Linear(width, config.outlook)
            self.rings += self.outlook.rings

        memory = MEMORY_ROWS if config.causal else context
        whole = 0 if config.causal else context * (config.heads * context + 8 * width)
        self.footprint = Footprint(
            step=signature.feature_dim + 16 * width + 3 * self.observable,
            stream=whole,
            horizon=config.queries * (config.heads * memory + 16 * width + self.actions),
            time=4 * config.queries + 4 * config.outlook + 8 * self.actions,
        )

    def _encoder(self, name: str) -> Encoder:
        config, context = self.config, self.signature.context_steps
        layers = config.encoder_layers
        sizes = Sizes(
            self.signature.feature_dim, config.width, config.heads, layers, config.feed_forward,
            config.dropout,
        )  # fmt: skip
        encoder: Encoder
        if config.causal:
            # Stacked layers add up their windows. The segment memory is windows of `reach` steps
            # that do not overlap, counted back from now; the video memory's reach twice as far.
            wanted = max(config.window, math.ceil(context / MEMORY_ROWS))
            wanted = min(wanted if name == "segment" else 2 * wanted, context)
            window = max((wanted - 1) // layers, 1) + 1
            reach = layers * (window - 1) + 1
            stride = reach if name == "segment" else max(reach // 2, 1)
            rows = max(context - reach, 0) // stride + 1
            encoder = CausalEncoder(name, sizes, window=window, rows=rows, stride=stride)
            self.places[name] = torch.randn(rows, config.width) * 0.3
        else:
            encoder = WholeEncoder(name, sizes, rows=context)
        self.rings += encoder.rings
        return encoder

    def advance(self, steps: Tensor, state: State) -> State:
        steps = self.normaliser(steps)
        rows = {"scores": self.recogniser(steps)}
        for name, encoder in self.encoders.items():
            assert isinstance(encoder, Encoder)
            with self._frozen(name):
                rows |= (
                    encoder(steps, state) if self.config.causal else {name: encoder.embed(steps)}
                )
        if not self.config.causal:
            rows["seen"] = torch.ones_like(steps[..., :1])
        if self.config.outlook:
            rows |= self.outlook.advance(steps, rows["scores"], state)
        return rows

    def condition(self, horizons: Tensor, times: Tensor) -> Terms:
        scaled = horizons.log1p() / math.log1p(self.signature.max_horizon) * 8 - 4
        # One linear map of [query ; horizon], split so that the two need not be copied together.
        weight = self.join.weight
        queries = F.linear(self.queries, weight[:, :-1], self.join.bias)
        queries = queries + scaled[..., None, None] * weight[:, -1]
        fractions = times / horizons[..., None]
        return queries, fractions, *(self.outlook.condition(times) if self.config.outlook else ())

    def answer(self, state: State, terms: Terms) -> Answer:
        queries, fractions, *rest = terms
        memories, bias = self.memories(state)
        current = state["scores"][:, -1]
        if self.config.outlook:
            gist = self.outlook.summarise(state)
            x = queries + self.from_gist(gist.vector)[:, None, None]
        else:
            x = queries.expand(current.shape[0], -1, -1, -1)
        layers = []
        for layer in self.decoder:
            x = layer(x, memories, bias)
            decoded = self.norm(x)
            spans = to_spans(self.to_span(decoded).float() + self.anchors)
            layers.append(Instances(self.to_class(decoded), spans))

        chances = layers[-1].logits.softmax(-1)[..., :-1]
        if self.config.outlook:
            presence = log(chances.sum(-1))[..., None, :]
            weights = (coverage(spans.detach(), fractions, 20) + presence).softmax(-1)
            answer = self.outlook.answer(gist, tuple(rest), weights @ self.evidence(decoded))
        else:
            answer = read_off(current, chances, spans, fractions)
        return answer._replace(inner=layers)

    def memories(self, state: State) -> tuple[list[Tensor], Tensor | None]:
        """What the decoder attends to, and the bias that hides steps from before the stream."""
        if self.config.causal:
            return [state[name] + self.places[name] for name in self.encoders], None
        # Time runs from the oldest step in the context, so no position outgrows it. The steps move
        # to the front, and the padding at the back fills up the last window.
        context, window, width = self.signature.context_steps, self.config.window, self.config.width
        seen = state["seen"].sum(1)
        positions = torch.arange(math.ceil(context / window) * window, device=seen.device).float()
        real = (positions < seen).float()
        sources = (positions + (context - seen)).clamp(max=context - 1).long()
        memories = []
        for name, encoder in self.encoders.items():
            steps = state[name].gather(1, sources[..., None].expand(-1, -1, width))
            length = window if name == "segment" else len(positions)
            with self._frozen(name):
                encoded = encoder(steps.reshape(-1, length, width), real.reshape(-1, length))
            memories.append(encoded.reshape(steps.shape) + sinusoids(positions, width))
        return memories, ((1 - real) * HIDDEN)[:, None, None]

    def loss(self, answer: Answer, targets: Targets) -> Tensor:
        """The instance loss, on every decoder layer."""
        config, layers = self.config, len(answer.inner)
        logits, spans = (torch.cat(each).flatten(0, 1) for each in zip(*answer.inner, strict=True))
        loss = instance_loss(
            Instances(logits, spans),
            targets.actions.flatten(0, 1).repeat(layers, 1),
            targets.spans.flatten(0, 1).repeat(layers, 1, 1),
            l1=config.l1_weight,
            iou=config.iou_weight,
            matcher=config.matcher,
        )
        if not config.outlook:
            return loss
        return (
            0.2 * loss
            + super().loss(answer, targets)
            + at_loss(log(answer.current), targets.current)
        )

    def first_stage_loss(self, excerpts: Excerpts) -> Tensor:
        """The segment encoder reads one segment, and predicts the set of all later actions."""
        steps, real = self.normaliser(excerpts.steps), excerpts.real.float()
        encoder = self.encoders["segment"].train(self.training)
        assert isinstance(encoder, Encoder)
        if self.config.causal:
            encoded = encoder(steps, self.empty_state(len(steps), steps))["segment"]
        else:
            encoded = encoder(encoder.embed(steps), real)
        mean = (encoded * real[..., None]).sum(1) / real.sum(1, keepdim=True)
        return F.binary_cross_entropy_with_logits(self.later(mean), excerpts.later)

    def _frozen(self, name: str) -> torch.set_grad_enabled:
        """After the first stage, the segment encoder learns nothing and drops nothing out."""
        if name == "segment":
            self.encoders[name].eval()
        return torch.set_grad_enabled(torch.is_grad_enabled() and name != "segment")
