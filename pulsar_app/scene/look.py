"""What a scene's tensors held when it was resolved."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pulsar_app.scene.checksum import checksums

# A device reads so many bytes in less time than Python takes to ask.
_CHEAP_ON_CPU, _CHEAP_ON_GPU = 2**16, 2**24


class _Reading(NamedTuple):
    tensor: Tensor
    values: Any  # or their checksum


class Look:
    """One look at a scene, during which its tensors must not change: each is read at most once.

    The first read takes the small tensors among `likely()` with it, to save a call and a wait for each.
    """

    def __init__(self, likely: Callable[[], Iterable[Tensor]] = tuple) -> None:
        self._likely = likely
        # These are by id, which no other tensor can take while they hold this one.
        self._read: dict[int, _Reading] = {}
        self._watched: dict[int, _Reading] = {}

    def contents(self, tensor: Tensor) -> Any:
        """A stand-in for the tensor's values, to compare."""
        if id(tensor) not in self._watched:
            self.watch([tensor])
        return self._watched[id(tensor)].values, tensor.shape, tensor.dtype, tensor.device

    def watch(self, tensors: Iterable[Tensor]) -> None:
        """Reads the tensors, so that `renew` answers for them too."""
        read, new = self._read, [tensor for tensor in tensors if id(tensor) not in self._watched]
        if unread := [tensor for tensor in new if id(tensor) not in read]:
            unread += [t for t in self._likely() if t.nbytes <= (_CHEAP_ON_CPU if t.is_cpu else _CHEAP_ON_GPU)]
            self._likely = tuple
            read.update(zip(map(id, unread), map(_Reading, unread, _values(unread)), strict=True))
        self._watched.update({id(tensor): read[id(tensor)] for tensor in new})

    @property
    def watches_only_origins(self) -> bool:
        return all(_is_like_an_origin(each.tensor) for each in list(self._watched.values()))

    def renew(self) -> bool:
        """Whether every tensor that was asked about still holds the same bytes. If so, the look may go on."""
        self._read = {}  # the others may have changed
        readings = list(self._watched.values())
        return _values([each.tensor for each in readings]) == [each.values for each in readings]


def _values(tensors: Sequence[Tensor]) -> list[Any]:
    """Those on one device are read together, so that a GPU is waited for once for origins and once for the rest."""
    groups = defaultdict(list)
    for tensor in tensors:
        groups[tensor.get_device(), _is_like_an_origin(tensor)].append(tensor)
    found: dict[int, Any] = {}
    for (_, are_origins), group in groups.items():
        found.update(zip(map(id, group), _numbers(group) if are_origins else checksums(group), strict=True))
    return [found[id(tensor)] for tensor in tensors]


def _is_like_an_origin(tensor: Tensor) -> bool:
    return tensor.dtype == torch.float64 and tensor.shape == (3,)


def _numbers(vectors: list[Tensor]) -> list[list[float]]:
    """Three numbers are quicker to read than to sum."""
    if len(vectors) == 1 or vectors[0].is_cpu:
        return [vector.tolist() for vector in vectors]
    return torch.stack(vectors).tolist()
