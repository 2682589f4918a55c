"""One pass of a network over a batch."""

from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from foreact.model.losses import recognition_loss
from foreact.model.network import Excerpts, Network, State
from foreact.training.sampling import Batch
from foreact.training.targets import within

Tensors = TypeVar("Tensors")


def forecast(network: Network, batch: Batch) -> tuple[State, Any]:
    """The rows for the batch's steps, and the network's answer after the last of each."""
    if batch.before is not None:
        rows = network.advance(batch.steps, batch.before)
        return rows, network.answer(rows, ())
    rows = network.advance(batch.steps, network.empty_state(len(batch.steps), batch.steps))
    terms = network.condition(batch.times[..., -1], batch.times)
    return rows, network.answer(network.states_at(rows, batch.lengths), terms)


class Objective(nn.Module):
    """The loss as a module, which is what DistributedDataParallel wraps."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, batch: Batch | Excerpts) -> Tensor:
        if isinstance(batch, Excerpts):
            return self.network.first_stage_loss(batch)
        rows, answer = forecast(self.network, batch)
        targets: Any = within(batch.future, batch.times) if batch.before is None else batch.future
        loss = self.network.loss(answer, targets)
        if "scores" in rows and rows["scores"].requires_grad:
            loss = loss + recognition_loss(rows["scores"], batch.labels, batch.flags)
        return loss


def moved(tensors: Tensors, device: torch.device) -> Tensors:
    """A batch, or any part of one."""
    part: Any = tensors
    if isinstance(part, Tensor):
        part = part.to(device, non_blocking=True)
    elif isinstance(part, tuple):
        part = type(part)(*(moved(field, device) for field in part))
    return part  # type: ignore[no-any-return]
