"""Where training runs: one process, or one of several under `torchrun`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import distributed, nn

from foreact.core.device import torch_device
from foreact.core.errors import SetupError


@dataclass(frozen=True)
class Rank:
    device: torch.device
    number: int = 0
    count: int = 1

    def share(self, module: nn.Module) -> nn.Module:
        """`module`, with its gradients averaged over all ranks."""
        if self.count == 1:
            return module
        # Each stage leaves the other's weights unused.
        return nn.parallel.DistributedDataParallel(module, find_unused_parameters=True)

    def leads(self, number: float) -> float:
        """The first rank's `number`."""
        numbers = [number]
        if self.count > 1:
            distributed.broadcast_object_list(numbers)
        return numbers[0]

    def agree(self, value: object, need: str) -> None:
        """Refuse to go on unless every rank has the same `value`."""
        if self.count > 1:
            values = [None] * self.count
            distributed.all_gather_object(values, value)
            if any(other != value for other in values):
                raise SetupError(f"every rank must {need}")


@contextmanager
def join(device: str) -> Iterator[Rank]:
    place = torch.device(torch_device(device, has_gpu=torch.cuda.is_available()))
    if not (distributed.is_available() and distributed.is_torchelastic_launched()):
        yield Rank(place)
        return
    if cuda := place.type == "cuda":
        place = torch.device("cuda", distributed.get_node_local_rank())
        torch.cuda.set_device(place)
    distributed.init_process_group("nccl" if cuda else "gloo")
    try:
        yield Rank(place, distributed.get_rank(), distributed.get_world_size())
        distributed.barrier()
    finally:
        distributed.destroy_process_group()
