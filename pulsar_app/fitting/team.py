"""The processes that share a fit. Each holds every sphere and a share of the views."""

from dataclasses import dataclass
from typing import TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

T = TypeVar("T")


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1

    @classmethod
    def current(cls) -> "Team":
        """The default process group if there is one, and otherwise this process alone."""
        return cls(dist.get_rank(), dist.get_world_size()) if dist.is_available() and dist.is_initialized() else cls()

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def share(self, items: list[T]) -> list[T]:
        """This member's items. With fewer items than members, some are used twice."""
        return items[self.rank % len(items) :: self.size]

    def sum(self, tensor: Tensor) -> Tensor:
        """The sum over all members, in place."""
        if self.size > 1:
            dist.all_reduce(tensor)
        return tensor

    def any(self, wish: bool, device: torch.device) -> bool:
        """Whether any member says so."""
        return wish if self.size == 1 else bool(self.sum(torch.tensor(int(wish), device=device)))

    def gather(self, tensor: Tensor, length: int) -> Tensor:
        """Every member's tensor, each padded with zeros to `length`, joined along the first dimension."""
        padded = tensor.new_zeros(length, *tensor.shape[1:])
        padded[: len(tensor)] = tensor
        joined = tensor.new_empty(self.size * length, *tensor.shape[1:])
        dist.all_gather(list(joined.chunk(self.size)), padded)
        return joined

    def leaders(self, tensor: Tensor) -> Tensor:
        """The leader's tensor, which may differ from this one in shape but not in dtype or dimensions."""
        if self.size == 1:
            return tensor
        shape = torch.tensor(tensor.shape, device=tensor.device)
        dist.broadcast(shape, 0)
        tensor = tensor.contiguous() if self.leads else tensor.new_empty(shape.tolist())
        dist.broadcast(tensor, 0)
        return tensor
