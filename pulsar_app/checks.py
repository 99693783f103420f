"""Argument checks. Each error names the argument, what was expected and what was given."""

import math
import numbers
from collections.abc import Sequence
from typing import Any

import torch

LARGEST_FLOAT32 = 3.4e38


def check_tensor(name: str, value: Any, *trailing: int | str) -> None:
    """Requires a floating-point tensor whose shape ends in `trailing`, where a string stands for any size."""
    if not isinstance(value, torch.Tensor):
        raise TypeError(f"{name} must be a torch.Tensor, got {type(value).__name__}")
    if not value.is_floating_point():
        raise TypeError(f"{name} must have a floating-point dtype, got {value.dtype}")
    shape = value.shape
    fits = len(shape) >= len(trailing)
    for axis, size in enumerate(trailing, -len(trailing)):
        fits = fits and (isinstance(size, str) or shape[axis] == size)
    if not fits:
        raise ValueError(f"{name} must have shape [..., {', '.join(map(str, trailing))}], got {list(shape)}")


def check_same_device(name: str, value: torch.Tensor, anchor_name: str, anchor: torch.Tensor) -> None:
    if value.device != anchor.device:
        raise ValueError(f"{name} must be on the same device as {anchor_name} ({anchor.device}), got {value.device}")


def check_number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> None:
    """Requires a finite number in [low, high]."""
    if isinstance(value, bool) or not isinstance(value, (float, int, numbers.Real)):
        raise TypeError(f"{name} must be a number, got {type(value).__name__}")
    if not -math.inf < float(value) < math.inf:
        raise ValueError(f"{name} must be finite, got {value}")
    if not low <= float(value) <= high:
        raise ValueError(f"{name} must be between {low:g} and {high:g}, got {value}")


def check_integer(name: str, value: Any, low: int, high: int) -> None:
    if isinstance(value, bool) or not isinstance(value, (int, numbers.Integral)):
        raise TypeError(f"{name} must be an integer, got {type(value).__name__}")
    if not low <= int(value) <= high:
        raise ValueError(f"{name} must be between {low} and {high}, got {value}")


def check_choice(name: str, value: Any, choices: Sequence[str]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}")


def broadcast_shapes(**shapes: Sequence[int]) -> tuple[int, ...]:
    """Like torch.broadcast_shapes, but quicker, and its error says which argument does not fit."""
    result: tuple[int, ...] = ()
    for name, shape in shapes.items():
        if len(shape) == 0:
            continue
        rank = max(len(result), len(shape))
        pairs = list(zip((1,) * (rank - len(result)) + result, (1,) * (rank - len(shape)) + tuple(shape), strict=True))
        if any(a != b and a != 1 and b != 1 for a, b in pairs):
            others = ", ".join(f"{other} {list(size)}" for other, size in shapes.items() if size and other != name)
            raise ValueError(f"the leading dimensions of {name} {list(shape)} do not broadcast with {others}")
        result = tuple(b if a == 1 else a for a, b in pairs)
    return result
