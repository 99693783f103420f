"""Numbers that change when tensors' values do."""

from collections.abc import Sequence

import torch
from torch import Tensor

from pulsar_app import native


def checksums(tensors: Sequence[Tensor]) -> list[int]:
    """For tensors on one device. It reads every byte once, at about the speed of memory, and waits once for a GPU."""
    totals = tensors[0].new_empty(len(tensors), dtype=torch.int64)
    placement = native.placement(totals)
    if not native.core.checksums(placement, list(tensors), totals):
        native.core.checksums(placement, [_aligned(tensor) for tensor in tensors], totals)
    return totals.tolist()


def _aligned(tensor: Tensor) -> Tensor:
    if tensor.is_contiguous() and tensor.data_ptr() % 8 == 0:
        return tensor
    return tensor.detach().clone(memory_format=torch.contiguous_format)
