"""What a scene's tensors held when it was resolved."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from torch import Tensor

from pulsar_app.scene.checksum import checksums

_CHEAP_BYTES = 2**24  # a GPU reads so many in less time than the host takes to ask


class Look:
    """One look at a scene, during which its tensors must not change: each is read at most once.

    The first tensor that is read on a GPU brings the small ones among `likely` with it, so that the host waits once.
    """

    def __init__(self, likely: Iterable[Tensor] = ()) -> None:
        self._likely = iter(likely)
        self._asked: dict[int, Tensor] = {}  # by id, which no other tensor can take while this holds them
        self._found: dict[int, tuple[Tensor, Any]] = {}

    def contents(self, tensor: Tensor) -> Any:
        """A stand-in for the tensor's values, to compare."""
        if id(tensor) not in self._asked:
            self.watch([tensor])
        return self._found[id(tensor)][1]

    def watch(self, tensors: Sequence[Tensor]) -> None:
        """Reads the tensors, so that `is_current` answers for them too."""
        unread = [tensor for tensor in tensors if id(tensor) not in self._found]
        if any(tensor.is_cuda for tensor in unread):
            unread += [tensor for tensor in self._likely if tensor.is_cuda and tensor.nbytes <= _CHEAP_BYTES]
        for tensor, values in zip(unread, _values(unread), strict=True):
            self._found.setdefault(id(tensor), (tensor, (values, tensor.shape, tensor.dtype, tensor.device)))
        self._asked |= {id(tensor): tensor for tensor in tensors}

    def is_current(self) -> bool:
        """Whether every tensor that was asked about still holds the same bytes."""
        asked = self._asked.copy()
        return _values(list(asked.values())) == [self._found[key][1][0] for key in asked]


def _values(tensors: Sequence[Tensor]) -> list[Any]:
    values: list[Any] = [None] * len(tensors)
    places_on = defaultdict(list)
    for place, tensor in enumerate(tensors):
        if tensor.is_cpu and tensor.shape == (3,):  # a vector, such as an origin, is quicker to read than to sum
            values[place] = tensor.tolist()
        else:
            places_on[tensor.get_device()].append(place)
    for places in places_on.values():
        for place, total in zip(places, checksums([tensors[place] for place in places]), strict=True):
            values[place] = total
    return values
