"""What a model family is: three methods that training and export both call, and a loss."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, TypeAlias

import torch
from pydantic import BaseModel, ConfigDict
from torch import Tensor, nn
from torch.nn import functional as F

from foreact.core.dataset import UNLABELLED
from foreact.core.info import Signature
from foreact.core.manifest import Footprint, Ring

State: TypeAlias = Mapping[str, Tensor]
"""Rows [B, rows, width] of each ring, by name, oldest first."""
Terms: TypeAlias = tuple[Tensor, ...]
"""What depends on the horizons alone. Their first size is B in training, and 1 in serving."""

PLAIN_TRAINING = dict.fromkeys(("invented", "stretch", "shift", "noise", "averaging", "refit"), 0)
"""For a `paper` preset: none of what foreact adds to training."""


class Answer(NamedTuple):
    """The same tensors from every family."""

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


class Targets(NamedTuple):
    """What really happened after each of B cuts."""

    current: Tensor
    """[B]: the action at the cut. Here and below, an unknown action is `UNLABELLED`."""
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
        return at_loss(answer.at, targets.at) + set_loss(answer, targets)

    def first_stage_loss(self, excerpts: Excerpts) -> Tensor:
        """For a family that trains a part of itself before the rest."""
        raise NotImplementedError

    def empty_state(self, streams: int, like: Tensor) -> State:
        """What `advance` reads at the start of a stream."""
        return {
            ring.name: like.new_zeros(streams, ring.advance_rows, ring.width)
            for ring in self.rings
            if ring.advance_rows
        }

    def states_at(self, rows: State, streams: Tensor, cuts: Tensor) -> State:
        """What `answer` reads once each of `streams` [B] has had `cuts` [B] steps of its `rows`."""
        state = {}
        for ring in self.rings:
            if ring.answer_rows:
                padded = F.pad(rows[ring.name], (0, 0, 1, 0))
                ages = torch.arange(ring.answer_span - 1, -1, -ring.stride, device=cuts.device)
                index = (cuts[:, None] - ages).clamp(min=0) + streams[:, None] * padded.shape[1]
                picked = padded.flatten(0, 1).index_select(0, index.flatten())
                state[ring.name] = picked.view(len(cuts), ring.answer_rows, ring.width)
        return state


def at_loss(log_probabilities: Tensor, actions: Tensor) -> Tensor:
    """Cross-entropy over the labelled entries; 0 if there are none."""
    picked = log_probabilities.gather(-1, actions.clamp(min=0)[..., None])[..., 0]
    return masked_mean(-picked, actions != UNLABELLED)


def set_loss(answer: Answer, targets: Targets) -> Tensor:
    """Which actions begin, and when. The absolute error makes `start` a median."""
    begins = targets.start <= 1
    which = F.binary_cross_entropy_with_logits(answer.begins, begins.float(), reduction="none")
    when = (answer.start - targets.start.clamp(max=1)).abs()
    # Summed over actions, it would outweigh `at_loss` wherever there are many.
    scale = 2 / begins.shape[-1] ** 0.5
    return masked_mean((which + when * begins).sum(-1) * scale, targets.known)


def decay_groups(module: nn.Module, weight_decay: float) -> list[dict[str, Any]]:
    """Its parameters for an optimiser: matrices decay, and biases do not."""
    weights = list(module.parameters())
    return [
        {"params": [w for w in weights if w.ndim > 1], "weight_decay": weight_decay},
        {"params": [w for w in weights if w.ndim <= 1], "weight_decay": 0.0},
    ]


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum() / mask.sum().clamp(min=1)


def log(probabilities: Tensor) -> Tensor:
    """Finite at 0. A clamp, because graph optimisers drop the addition of so small a number."""
    return probabilities.clamp(min=1e-12).log()
