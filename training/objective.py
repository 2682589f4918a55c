"""One pass of a network over a batch."""

from typing import TypeVar

import torch
from torch import Tensor, nn

from foreact.model.network import Answer, Excerpts, Network, State, Targets, at_loss, log
from foreact.training.sampling import Batch

Tensors = TypeVar("Tensors", Batch, Excerpts, Targets)


def forecast(network: Network, batch: Batch) -> tuple[State, Answer]:
    """Each piece is advanced once, however many cuts it has; a cut sees no step after it."""
    rows = network.advance(batch.steps, network.empty_state(len(batch.steps), batch.steps))
    terms = network.condition(batch.times[..., -1], batch.times)
    return rows, network.answer(network.states_at(rows, batch.streams, batch.cuts), terms)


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
    return type(batch)(
        *(
            field.to(device, non_blocking=True)
            if isinstance(field, Tensor)
            else moved(field, device)
            for field in batch
        )  # type: ignore[arg-type]
    )
