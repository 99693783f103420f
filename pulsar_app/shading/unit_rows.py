"""Normalises vectors, with a backward pass of one step where torch's takes four."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from pulsar_app import torch_internals
from pulsar_app.native.operation import needs_gradient

_SHORTEST = 1e-12


def unit_rows(rows: Tensor) -> Tensor:
    """`functional.normalize` for `[N, C]`."""
    if needs_gradient(rows) and torch_internals.can_bypass_dispatcher(rows):
        return _record_normalizing(rows)
    return functional.normalize(rows, dim=1, eps=_SHORTEST)


class _Normalizing(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor) -> Tensor:
        lengths: Tensor = torch.linalg.vector_norm(rows, dim=1, keepdim=True).clamp_min_(_SHORTEST)
        units = rows / lengths
        ctx.save_for_backward(units, lengths)
        return units

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_units: Tensor) -> Tensor:
        units, lengths = ctx.saved_tensors
        along = (d_units * units).sum(1, keepdim=True)
        return torch.addcmul(d_units, units, along, value=-1).div_(lengths)


_record_normalizing: Callable[[Tensor], Tensor] = torch_internals.direct_apply(_Normalizing)
