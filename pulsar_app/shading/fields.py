"""Editable settings, such as lights and materials, whose fields take numbers or tensors and are checked when set."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import field, fields
from typing import Any

import torch
from torch import Tensor

from pulsar_app.checks import check_number, check_tensor

Scalar = float | Tensor
Vector = Sequence[float] | Tensor
Check = Callable[[str, Any], None]


class Checked:
    """A base for dataclasses that checks each assignment, so that a mistake is reported on the line that makes it."""

    def __setattr__(self, name: str, value: Any) -> None:
        known = self.__dataclass_fields__  # type: ignore[attr-defined]
        if name not in known:
            names = ", ".join(entry.name for entry in fields(self) if entry.name[0] != "_")  # type: ignore[arg-type]
            raise AttributeError(f"{type(self).__name__} has no field {name!r}; its fields are {names}")
        if check := known[name].metadata.get("check"):
            check(name, value)
        object.__setattr__(self, name, value)


def checked(check: Check, **options: Any) -> Any:
    """A field of a `Checked` dataclass."""
    return field(metadata={"check": check}, **options)


def scalar(low: float = -math.inf, high: float = math.inf) -> Check:
    """A number in [low, high], or a tensor of one value. A tensor's value is not read, since that would stall a GPU."""

    def check(name: str, value: Any) -> None:
        if not isinstance(value, Tensor):
            return check_number(name, value, low, high)
        if value.numel() != 1:
            raise ValueError(f"{name} must be one number, got shape {list(value.shape)}")
        return check_tensor(name, value)

    return check


def vector(low: float = -math.inf, high: float = math.inf) -> Check:
    """Three numbers in [low, high], or a tensor `[3]`."""

    def check(name: str, value: Any) -> None:
        if isinstance(value, str) or not hasattr(value, "__len__"):
            raise TypeError(f"{name} must be three numbers, got {value!r}")
        if (shape := list(getattr(value, "shape", [len(value)]))) != [3]:
            raise ValueError(f"{name} must be three numbers, got shape {shape}")
        if isinstance(value, Tensor):
            return check_tensor(name, value)
        for component in value:
            check_number(name, component, low, high)

    return check


def check_direction(name: str, value: Any) -> None:
    vector()(name, value)
    if not isinstance(value, Tensor) and not any(value):
        raise ValueError(f"{name} must be a direction, got (0, 0, 0)")


def instance(*kinds: type | None) -> Check:
    def check(name: str, value: Any) -> None:
        if not any(value is None if kind is None else isinstance(value, kind) for kind in kinds):
            expected = " or ".join("None" if kind is None else kind.__name__ for kind in kinds)
            raise TypeError(f"{name} must be {expected}, got {type(value).__name__}")

    return check


def on_device(value: Any, device: torch.device) -> Tensor:
    """Numbers or a tensor as float32 on the device. Unlike `torch.tensor`, it does not wait for a GPU's queue."""
    return torch.as_tensor(value, dtype=torch.float32).to(device, non_blocking=device.type == "cuda")


def column(value: Any, device: torch.device) -> Tensor:
    """`on_device`, shaped `[C, 1]` to broadcast over pixels."""
    return on_device(value, device).reshape(-1, 1)


def copied(value: Any, change: Callable[[Any], Any]) -> Any:
    """A copy of nested settings and lists of them, with `change` applied to every other value."""
    if isinstance(value, list):
        return [copied(item, change) for item in value]
    if not isinstance(value, Checked):
        return change(value)
    result = copy.copy(value)
    vars(result).update({name: copied(item, change) for name, item in vars(value).items()})
    return result
