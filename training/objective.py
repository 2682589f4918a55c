"""One pass of a network over a batch."""

from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from foreact.model.network import Answer, Excerpts, Network, State, Targets, at_loss, log
from foreact.training.sampling import Batch

CHUNK = 128

Tensors = TypeVar("Tensors", Batch, Excerpts, Targets)


def forecast(network: Network, batch: Batch) -> tuple[State, Answer]:
    """Each piece is advanced once, however many cuts it has; a cut sees no step after it."""
    rows = _advance(network, batch)
    terms = network.condition(batch.times[..., -1], batch.times)
    return rows, network.answer(network.states_at(rows, batch.streams, batch.cuts), terms)


def _advance(network: Network, batch: Batch) -> State:
    """In chunks, as when serving: time stays linear in the length, and short pieces drop out."""
    pieces = len(batch.steps)
    state, chunks = network.empty_state(pieces, batch.steps), []
    for begin in range(0, batch.steps.shape[1], CHUNK):
        going = sum(length > begin for length in batch.lengths)
        state = {name: rows[:going] for name, rows in state.items()}
        new = network.advance(batch.steps[:going, begin : begin + CHUNK], state)
        state = {
            name: torch.cat([rows, new[name]], 1)[:, -rows.shape[1] :]
            for name, rows in state.items()
        }
        chunks.append(new)
    return {
        ring.name: torch.cat(
            [
                F.pad(new[ring.name], (0, 0, 0, 0, 0, pieces - len(new[ring.name])))
                for new in chunks
            ],
            1,
        )
        for ring in network.rings
        if ring.answer_rows
    }


class Objective(nn.Module):
    """The loss as a module, which is what DistributedDataParallel wraps."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, batch: Batch | Excerpts) -> Tensor:
        if isinstance(batch, Excerpts):
            return self.network.first_stage_loss(batch)
        rows, answer = forecast(self.network, batch)
        loss = self.network.loss(answer, batch.targets)
        if "scores" in rows and rows["scores"].requires_grad:
            loss = loss + at_loss(log(rows["scores"]), batch.labels)
        return loss


def moved(batch: Tensors, device: torch.device) -> Tensors:
    def move(field: Any) -> Any:
        if isinstance(field, Targets):
            return moved(field, device)
        return field.to(device, non_blocking=True) if isinstance(field, Tensor) else field

    return type(batch)(*map(move, batch))
