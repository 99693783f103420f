"""What nested settings hold, so that an edit at any depth can be noticed quickly."""

import operator
from collections.abc import Collection, Iterable, Mapping
from dataclasses import is_dataclass
from itertools import chain
from typing import Any

import numpy as np
from torch import Tensor

_ATOMS = frozenset({float, int, bool, str, type(None)})  # most values, so they are tested first


class Inventory:
    """The members of every list, dict and dataclass inside some values. It lists tensors, but does not read them."""

    def __init__(self, values: Iterable[Any]) -> None:
        self.tensors: list[Tensor] = []
        self._arrays: list[Any] = []
        self._containers: list[Collection[Any]] = []  # live: they show what is assigned later
        self._search(values)
        self._members, self._sizes = list(chain(*self._containers)), list(map(len, self._containers))
        self._numbers = [array.tolist() for array in self._arrays]

    def is_current(self) -> bool:
        """Whether each still holds the very same objects."""
        return (
            all(map(operator.is_, chain(*self._containers), self._members))
            and list(map(len, self._containers)) == self._sizes
            and [array.tolist() for array in self._arrays] == self._numbers
        )

    def _search(self, values: Iterable[Any]) -> None:
        for value in values:
            if type(value) in _ATOMS:
                continue
            if isinstance(value, Tensor):
                self.tensors.append(value)
            elif isinstance(value, tuple):
                self._search(value)
            elif isinstance(value, np.ndarray):
                self._arrays.append(value)
            else:
                for container in _containers_of(value):
                    self._containers.append(container)
                    self._search(container)


def _containers_of(value: Any) -> list[Collection[Any]]:
    if is_dataclass(value):
        return [vars(value).values()]
    if isinstance(value, Mapping):
        return [value.keys(), value.values()]
    return [value] if isinstance(value, Collection) and not isinstance(value, str) else []
