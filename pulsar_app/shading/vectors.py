"""Vector maths on `[3, ...]` tensors. Channels come first in the shading stage, where torch vectorises them best."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

Scalar = float | Tensor
Vector = Sequence[float] | Tensor

GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))


def on_device(value: Any, device: torch.device) -> Tensor:
    """Numbers or a tensor as float32 on the device. Unlike `torch.tensor`, it does not wait for a GPU's queue."""
    if isinstance(value, Tensor) and value.dtype == torch.float32 and value.device == device:
        return value
    return torch.as_tensor(value, dtype=torch.float32).to(device, non_blocking=device.type == "cuda")


def column(value: Any, device: torch.device) -> Tensor:
    """`on_device`, shaped `[C, 1]` to broadcast over pixels."""
    return on_device(value, device).reshape(-1, 1)


def dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(0, keepdim=True)


def unit(vectors: Tensor) -> Tensor:
    """Zero stays zero, with a finite gradient."""
    return vectors * dot(vectors, vectors).clamp_min(1e-24).rsqrt()


def turn(matrix: Tensor, vectors: Tensor) -> Tensor:
    """`matrix @ vectors` for `[..., 3]` and `[3, P]`, written out because TF32 would lower matmul's precision."""
    x, y, z = matrix[..., None].unbind(-2)
    return torch.addcmul(torch.addcmul(x * vectors[0], y, vectors[1]), z, vectors[2])


def level_axes(up: Vector) -> Tensor:
    """The rows right, up and back, on the CPU: x, y and z where y is up; x, z and -y where z is."""
    up = unit(torch.as_tensor(up).detach().to("cpu", torch.float32))
    right = torch.eye(3, dtype=up.dtype)[0 if abs(up[0]) < 0.9 else 1]
    right = unit(right - dot(right, up) * up)
    return torch.stack([right, up, torch.linalg.cross(right, up)])


def disc(count: int) -> Tensor:
    """Points `[2, count]` spread evenly over the unit disc, from the centre outwards."""
    steps = torch.arange(count, dtype=torch.float32) + 0.5
    return (steps / count).sqrt() * torch.stack([(steps * GOLDEN_ANGLE).cos(), (steps * GOLDEN_ANGLE).sin()])
