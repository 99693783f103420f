"""Results that are kept from one frame to the next, for as long as their inputs do not change."""

import functools
from collections.abc import Callable, Hashable
from dataclasses import is_dataclass
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.optim.optimizer import register_optimizer_step_post_hook

Result = TypeVar("Result")
_PLAIN = frozenset({float, int, bool, str, type(None), torch.device})


class Cache:
    """One result for each function and slot. A tensor has changed if it was replaced or written to in place."""

    def __init__(self) -> None:
        self._entries: dict[Hashable, tuple[Any, list[Tensor], Any]] = {}

    def __reduce__(self) -> tuple[type["Cache"], tuple[()]]:
        return Cache, ()

    def call(self, function: Callable[..., Result], *arguments: Any, slot: Hashable = None) -> Result:
        """`function(*arguments)`. It is not kept if an argument requires a gradient."""
        tensors: list[Tensor] = []
        stamp = _stamp(arguments, tensors)
        if any(tensor.requires_grad for tensor in tensors):
            return function(*arguments)
        return self._kept(function, arguments, slot, stamp, tensors)

    def constant(self, function: Callable[..., Result], *arguments: Any, slot: Hashable = None) -> Result:
        """`function(*arguments)` without gradients, which can always be kept."""
        tensors: list[Tensor] = []
        return self._kept(function, arguments, slot, _stamp(arguments, tensors), tensors)

    def _kept(
        self, function: Callable[..., Result], arguments: Any, slot: Hashable, stamp: Any, tensors: list[Tensor]
    ) -> Result:
        key = (function, slot)
        if key not in self._entries or self._entries[key][0] != stamp:
            self._entries.pop(key, None)  # frees its memory first
            # A tensor made in inference mode could not take part in a later backward pass.
            with torch.inference_mode(False), torch.no_grad():
                self._entries[key] = (stamp, tensors, function(*arguments))  # held tensors keep their ids
        return self._entries[key][2]


class _OptimizerSteps:
    """Counts every optimiser's steps, since a fused one writes to its parameters without raising their versions."""

    def __init__(self) -> None:
        self.count = 0
        register_optimizer_step_post_hook(self._note)

    def _note(self, *_: Any) -> None:
        self.count += 1


_optimizer_steps = functools.cache(_OptimizerSteps)  # made when a scene first meets a tensor that is learned


def _stamp(value: Any, tensors: list[Tensor]) -> Any:
    if type(value) in _PLAIN:
        return value
    if isinstance(value, Tensor):
        tensors.append(value)
        steps = _optimizer_steps().count if value.requires_grad else 0
        return id(value), 0 if value.is_inference() else value._version, steps
    if isinstance(value, list | tuple):
        return [_stamp(item, tensors) for item in value]
    if isinstance(value, np.ndarray):
        return value.tolist()
    if is_dataclass(value):
        return type(value), _stamp(list(vars(value).values()), tensors)
    return value
