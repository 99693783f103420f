"""Subsets of a cloud that stand for the whole, and are the same every time."""

import torch
from torch import Tensor

SAMPLE_SIZE = 100_000
FEW_POINTS = 500  # so few make no surface, and are drawn as separate balls


def sampled(values: Tensor, count: int = SAMPLE_SIZE) -> Tensor:
    """All rows, or `count` of them spread through the tensor."""
    return values if len(values) <= count else values[spread_indices(len(values), count, values.device)]


def spread_indices(total: int, count: int, device: torch.device) -> Tensor:
    """One index from each of `count` equal runs. A plain stride would fall into step with a scanner's rows."""
    jitter = torch.rand(count, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    return ((torch.arange(count) + jitter) * (total / count)).long().clamp_max(total - 1).to(device)


def shares_of(budget: int, counts: list[int]) -> list[int]:
    """How many points each cloud keeps, so that there are about `budget` in all. A small cloud keeps all of its own."""
    return [min(count, max(FEW_POINTS, count * budget // max(sum(counts), 1))) for count in counts]


def weighted_quantile(values: Tensor, weights: Tensor, share: float) -> Tensor:
    """The value that has this share of the weight at or below it."""
    values, order = values.sort()
    below = weights[order].double().cumsum(0)
    return values[torch.searchsorted(below, share * below[-1])]
