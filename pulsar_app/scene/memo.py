"""Keeps costly results between frames. The one rule: a result is reused while its inputs hold the same values.

Tensors are compared by a checksum of their bytes, so it does not matter what wrote to them, or through which alias.
"""

import weakref
from collections.abc import Callable, Hashable
from dataclasses import is_dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from pulsar_app.native.operation import needs_gradient
from pulsar_app.scene.look import Look

Result = TypeVar("Result")

_PLAIN = frozenset({float, int, bool, str, type(None), torch.device})  # most arguments, so they are tested first


class _Entry(NamedTuple):
    fingerprint: Any  # of the arguments
    result: Any


class _ByTensor:
    """A value for each of some tensors, forgotten with the tensor. Torch's own weak dictionary is slower."""

    def __init__(self) -> None:
        self._values: dict[int, tuple[weakref.ref[Tensor], Any]] = {}

    def get(self, tensor: Tensor) -> Any:
        found = self._values.get(id(tensor))
        return found[1] if found and found[0]() is tensor else None

    def add(self, tensor: Tensor, value: Any) -> Any:
        values, key = self._values, id(tensor)
        values[key] = weakref.ref(tensor, lambda _: values.pop(key, None)), value
        return value


# Results live as long as the cloud, object or scene that they are about, but outside it, so that it stays plain data.
_entries: weakref.WeakKeyDictionary[object, dict[Hashable, _Entry]] = weakref.WeakKeyDictionary()
# Nothing writes to a kept tensor, so a token stands for its values and it need not be read.
_tokens = _ByTensor()


class Memo:
    """An owner's results, during one look at a scene. It keeps one for each function and slot."""

    def __init__(self, owner: object, look: Look | None = None) -> None:
        self._entries = _entries.setdefault(owner, {})
        self._look = look or Look()

    def about(self, owner: object) -> "Memo":
        """The same look, for results that belong to another owner."""
        return Memo(owner, self._look)

    def differentiable(self, function: Callable[..., Result], *arguments: Any, slot: Hashable = None) -> Result:
        """`function(*arguments)`, which is not kept if a gradient is to flow through it."""
        if (tensors := _tensors_in(arguments)) and needs_gradient(*tensors):
            return function(*arguments)
        return self.constant(function, *arguments, slot=slot)

    def constant(self, function: Callable[..., Result], *arguments: Any, slot: Hashable = None) -> Result:
        """`function(*arguments)` without gradients."""
        key, fingerprint = (function, slot), self._fingerprint(arguments)
        if (entry := self._entries.get(key)) and entry.fingerprint == fingerprint:
            return entry.result
        del entry
        self._entries.pop(key, None)  # frees its memory first
        # A tensor made in inference mode could not take part in a later backward pass.
        with torch.inference_mode(False), torch.no_grad():
            result = function(*arguments)
        if not _shares_memory(result, arguments):  # or a write to an argument would change it
            for tensor in _tensors_in(result):
                _tokens.add(tensor, _tokens.get(tensor) or object())
            self._entries[key] = _Entry(fingerprint, result)
        return result

    def _fingerprint(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            return _tokens.get(value) or self._look.contents(value)
        if isinstance(value, np.ndarray):
            return value.tolist()
        parts = _parts(value)
        if parts is None:
            return value
        return type(value), [part if type(part) in _PLAIN else self._fingerprint(part) for part in parts]


def share_results(original: object, copy: object) -> None:
    """Lets a copy use and add to the results that are kept for its original."""
    _entries[copy] = _entries.setdefault(original, {})


def copy_results(original: object, copy: object) -> None:
    """Starts a copy off with the results that are kept for its original. Neither then replaces the other's."""
    _entries[copy] = dict(_entries.get(original, {}))


def _parts(value: Any) -> Any:
    """The values inside a container, or None for anything else."""
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, dict):
        return value.items()
    return vars(value).values() if is_dataclass(value) else None


def _tensors_in(value: Any) -> list[Tensor]:
    if isinstance(value, Tensor):
        return [value]
    return [tensor for part in _parts(value) or () if type(part) not in _PLAIN for tensor in _tensors_in(part)]


def _shares_memory(result: Any, arguments: Any) -> bool:
    given = {tensor.untyped_storage().data_ptr() for tensor in _tensors_in(arguments) if not _tokens.get(tensor)}
    return any(tensor.numel() and tensor.untyped_storage().data_ptr() in given for tensor in _tensors_in(result))
