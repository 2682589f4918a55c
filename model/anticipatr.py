"""Nawhal, Jyothi and Mori, "Rethinking Learning Approaches for Long-Term Action Anticipation"
(ECCV 2022): two encoders, and a decoder whose queries each become one future action instance."""

import math
from typing import Any, ClassVar, Literal, Self

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator
from torch import Tensor, nn
from torch.nn import functional as F

from foreact.core.info import Signature
from foreact.core.manifest import Footprint, Ring
from foreact.model.attention import (
    HIDDEN,
    Attention,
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
    instance_loss,
    read_off,
    to_spans,
)
from foreact.model.losses import at_loss
from foreact.model.network import (
    PLAIN_TRAINING,
    Answer,
    Excerpts,
    Network,
    NetworkConfig,
    State,
    Targets,
    Terms,
)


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
    positions_from: Literal["start", "now"] = "start"
    """Which end of the observation is position 0."""
    at_weight: NonNegativeFloat = 0
    """The weight of a loss on what is read off the instances, which the paper does not have."""

    @property
    def has_first_stage(self) -> bool:
        return self.segment_encoder and not self.outlook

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
            "network": {
                "outlook": 192,
                "width": 48,
                "heads": 1,
                "feed_forward": 64,
                "decoder_layers": 1,
                "queries": 8,
                "dropout": 0,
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
        self.recogniser = Recogniser(signature, self.observable, min(width, 512))
        self.rings = (Ring(name="scores", width=self.observable, answer_rows=1),)
        wanted = {"segment": config.segment_encoder, "video": config.video_encoder}
        self.encoders = nn.ModuleDict(
            {name: self._encoder(name) for name in wanted if wanted[name]}
        )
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
        self.footprint = Footprint(
            step=signature.feature_dim + 16 * width + 3 * self.observable,
            stream=context * (config.heads * context + 8 * width),
            horizon=config.queries * (config.heads * context + 16 * width + self.actions),
            time=4 * config.queries + 8 * self.actions,
        )

    def _encoder(self, name: str) -> Encoder:
        encoder = WholeEncoder(name, self._sizes(), rows=self.signature.context_steps)
        self.rings += encoder.rings
        return encoder

    def _sizes(self) -> Sizes:
        config = self.config
        return Sizes(
            self.signature.feature_dim, config.width, config.heads, config.encoder_layers,
            config.feed_forward, config.dropout,
        )  # fmt: skip

    def advance(self, steps: Tensor, state: State) -> State:
        steps = self.normaliser(steps)
        rows = {"scores": self.recogniser(steps), "seen": torch.ones_like(steps[..., :1])}
        for name, encoder in self.encoders.items():
            assert isinstance(encoder, Encoder)
            with self._frozen(name):
                rows[name] = encoder.embed(steps)
        return rows

    def condition(self, horizons: Tensor, times: Tensor) -> Terms:
        scaled = horizons.log1p() / math.log1p(self.signature.max_horizon) * 8 - 4
        # One linear map of [query ; horizon], split so that the two need not be copied together.
        weight = self.join.weight
        queries = F.linear(self.queries, weight[:, :-1], self.join.bias)
        queries = queries + scaled[..., None, None] * weight[:, -1]
        return queries, times / horizons[..., None]

    def answer(self, state: State, terms: Terms) -> Answer:
        (queries, fractions), current = terms, state["scores"][:, -1]
        layers, _ = self.decode(queries.expand(current.shape[0], -1, -1, -1), *self.memories(state))
        logits, spans = layers[-1]
        answer = read_off(current, logits.softmax(-1)[..., :-1], spans, fractions)
        return answer._replace(inner=layers)

    def decode(
        self, x: Tensor, memories: list[Tensor], bias: Tensor | None
    ) -> tuple[list[Instances], Tensor]:
        """The instances that the queries `x` are after each layer, and the last layer's output."""
        layers = []
        for layer in self.decoder:
            x = layer(x, memories, bias)
            decoded = self.norm(x)
            spans = to_spans(self.to_span(decoded).float() + self.anchors)
            layers.append(Instances(self.to_class(decoded), spans))
        return layers, decoded

    def memories(self, state: State) -> tuple[list[Tensor], Tensor | None]:
        """What the decoder attends to, and the bias that hides steps from before the stream."""
        # Position 0 moves to the front, and the padding at the back fills up the last window.
        context, window, width = self.signature.context_steps, self.config.window, self.config.width
        seen = state["seen"].sum(1)
        positions = torch.arange(math.ceil(context / window) * window, device=seen.device).float()
        real = (positions < seen).float()
        sources = (positions + (context - seen)).clamp(max=context - 1).long()
        if self.config.positions_from == "now":
            sources = (context - 1 - positions * real).long()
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
        return loss + config.at_weight * at_loss(answer.at, targets.at)

    def first_stage_loss(self, excerpts: Excerpts) -> Tensor:
        """The segment encoder reads one segment, and predicts the set of all later actions."""
        steps, real = self.normaliser(excerpts.steps), excerpts.real.float()
        self.encoders["segment"].train(self.training)
        encoded = self._read_segment(steps, real)
        mean = (encoded * real[..., None]).sum(1) / real.sum(1, keepdim=True)
        return F.binary_cross_entropy_with_logits(self.later(mean), excerpts.later)

    def _read_segment(self, steps: Tensor, real: Tensor) -> Tensor:
        encoder = self.encoders["segment"]
        assert isinstance(encoder, Encoder)
        encoded: Tensor = encoder(encoder.embed(steps), real)
        return encoded

    def _frozen(self, name: str) -> torch.set_grad_enabled:
        """After the first stage, the segment encoder learns nothing and drops nothing out."""
        if name == "segment":
            self.encoders[name].eval()
        return torch.set_grad_enabled(torch.is_grad_enabled() and name != "segment")
