"""The checksum by which a scene tells whether a tensor has changed."""

import torch
from torch import Tensor
from torch.nn import functional


def checksum(tensor: Tensor) -> int:
    data = tensor.detach().flatten().clone(memory_format=torch.contiguous_format).view(torch.uint8)
    words = functional.pad(data, (0, 8 - len(data) % 8)).view(torch.int64)
    seeds = torch.arange(1, len(words) + 1, device=data.device) * 0x1E3779B97F4A7C15
    keys = _product_of_halves(seeds) ^ seeds
    return int(_product_of_halves(words + keys).sum())


def _product_of_halves(words: Tensor) -> Tensor:
    return (words & 0xFFFFFFFF) * (words >> 32 & 0xFFFFFFFF)
