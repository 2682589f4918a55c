"""What a model family is: three methods that training and export both call, and a loss."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, TypeAlias

import torch
from pydantic import BaseModel, ConfigDict, NonNegativeInt
from torch import Tensor, nn
from torch.nn import functional as F

from foreact.core.info import Signature
from foreact.core.manifest import Footprint, Ring
from foreact.model.losses import at_loss, set_loss

State: TypeAlias = Mapping[str, Tensor]
"""Rows [B, rows, width] of each ring, by name, oldest first."""
Terms: TypeAlias = tuple[Tensor, ...]
"""What depends on the horizons alone. Their first size is B in training, and 1 in serving."""

PLAIN_TRAINING = dict.fromkeys(("invented", "stretch", "shift", "noise", "averaging", "refit"), 0)
"""For a `paper` preset: none of what foreact adds to training."""


class Answer(NamedTuple):
    """The tensors of a family that is asked about one time after another."""

    current: Tensor
    """[B, A]: probabilities of the action now."""
    at: Tensor
    """[B, H, K, C]: log-probabilities of the action at each time."""
    begins: Tensor
    """[B, H, K, C]: log-odds that each action begins by that time."""
    start: Tensor
    """[B, H, K, C]: when it does, as a fraction of that time."""
    inner: Any = None
    """Whatever else the family's loss needs. Never exported."""


class Future(NamedTuple):
    """What really happened after each of B cuts, in seconds from the cut."""

    current: Tensor
    """[B]: the action at the cut. Here and below, an unknown action is `UNLABELLED`."""
    at: Tensor
    """[B, H, K]: the action at each time that is asked about."""
    known: Tensor
    """[B]: for how long all is labelled."""
    onset: Tensor
    """[B, C + P]: until each action next begins."""
    actions: Tensor
    """[B, M]: the action in progress, and those that follow it."""
    ends: Tensor
    """[B, M]: until each of them is over."""


class Targets(NamedTuple):
    """The same for an `Answer`: within each horizon, and in fractions of it."""

    current: Tensor
    """[B]"""
    at: Tensor
    """[B, H, K]: the action at each time."""
    known: Tensor
    """[B, H, K]: whether all is labelled from the cut to that time."""
    start: Tensor
    """[B, H, K, C]: when each action next begins, as a fraction of that time: above 1 if later."""
    actions: Tensor
    """[B, H, M]: the instances within each horizon, longest first, padded with `UNLABELLED`."""
    spans: Tensor
    """[B, H, M, 2]: their starts and ends, clipped to the horizon and as fractions of it."""


class Excerpts(NamedTuple):
    """Pieces of recordings, for a family that has a first training stage."""

    steps: Tensor
    """[B, T, D], padded at the end."""
    real: Tensor
    """[B, T]: False for padding."""
    later: Tensor
    """[B, C]: 1 for each action that begins after the piece."""


class NetworkConfig(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    outlook: NonNegativeInt = 0
    """The width of the network that reads the running summary; 0 for the paper's encoders."""
    remembers: bool = True
    """False hides all of the summary but the last step, as an ablation."""
    flags: bool | None = None
    """Whether the features are flags or class scores, which the summary then keeps like
    actions. None leaves it to the data."""

    @property
    def has_first_stage(self) -> bool:
        return False


class Network(nn.Module, ABC):
    """A family. A parameter with a size for each action keeps that axis to itself, actions first,
    so that a warm start can add actions to it."""

    Config: ClassVar[type[NetworkConfig]] = NetworkConfig
    presets: ClassVar[dict[str, dict[str, Any]]] = {"online": {}}
    """For each preset, its training settings; those under "network" go to `Config`."""

    rings: tuple[Ring, ...]
    footprint: Footprint

    def __init__(self, signature: Signature, config: NetworkConfig) -> None:
        super().__init__()
        self.signature = signature
        self.actions = len(signature.actions)
        self.observable = self.actions - (not signature.continuous)

    @abstractmethod
    def advance(self, steps: Tensor, state: State) -> State:
        """The rows of every ring for `steps` [B, T, D]; nothing here depends on the horizon."""

    @abstractmethod
    def condition(self, horizons: Tensor, times: Tensor) -> Terms:
        """The terms for `horizons` [B, H] and `times` [B, H, K] within them, in seconds."""

    @abstractmethod
    def answer(self, state: State, terms: Terms) -> Answer:
        """The forecast of each stream, from its state alone."""

    def loss(self, answer: Answer, targets: Targets) -> Tensor:
        return at_loss(answer.at, targets.at) + self.set_loss(answer, targets)

    def set_loss(self, answer: Answer, targets: Targets) -> Tensor:
        return set_loss(answer.begins, answer.start, targets.start, targets.known)

    def first_stage_loss(self, excerpts: Excerpts) -> Tensor:
        """For a family that trains a part of itself before the rest."""
        raise NotImplementedError

    @property
    def reach(self) -> int:
        """The most steps that can bear on an answer."""
        spans = max(ring.answer_span for ring in self.rings)
        return min(spans + sum(r.advance_rows for r in self.rings), self.signature.context_steps)

    def empty_state(self, streams: int, like: Tensor) -> dict[str, Tensor]:
        """What `advance` reads at the start of a stream."""
        return {
            ring.name: like.new_zeros(streams, ring.advance_rows, ring.width)
            for ring in self.rings
            if ring.advance_rows
        }

    def states_at(self, rows: State, cuts: Tensor) -> State:
        """What `answer` reads once each stream has had `cuts` [B] steps of its `rows`."""
        state = {}
        for ring in self.rings:
            if ring.answer_rows:
                ages = torch.arange(ring.answer_span - 1, -1, -ring.stride, device=cuts.device)
                index = (cuts[:, None] - ages).clamp(min=0)[..., None].expand(-1, -1, ring.width)
                state[ring.name] = F.pad(rows[ring.name], (0, 0, 1, 0)).gather(1, index)
        return state
