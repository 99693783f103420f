"""The values that shading needs from each primitive, packed as the features of one render."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from pulsar_app.scene.memo import Memo
from pulsar_app.shading import baked_light
from pulsar_app.shading.vectors import column, on_device

# A normal is the sum of three terms, of which each object has one: "normal" is a vector; "axis" is a normal without a
# sign, which the sphere's "centre" helps to choose; and "ball" is (-centre, 1) / radius, which gives a sphere's own
# normal from a point on its surface.
_NORMAL_CHANNELS = {"normal": 3, "back_face": 1, "axis": 6, "centre": 3, "ball": 4}
_SURFACE_CHANNELS = {"color": 3, "roughness": 1, "metallic": 1, "unlit": 1, "thickness": 1, "baked": baked_light.WIDTH}
CHANNELS = _SURFACE_CHANNELS | _NORMAL_CHANNELS
"""The width of each value."""

Values = dict[str, Any]  # by name: one value for an object, or a tensor with a row for each of its points


@dataclass(frozen=True)
class Packed:
    """Values that differ between primitives are features. The rest cost the renderer nothing, and are free to edit."""

    features: Tensor  # [N, C]
    channels: dict[str, slice]
    uniform: dict[str, Tensor]  # each [C, 1]
    holds_harmonics: bool = False  # the features are harmonics, from which the renderer makes the colour

    def unpack(self, pixels: Tensor) -> dict[str, Tensor]:
        """Rendered features `[C, P]` by name, with the uniform values."""
        return self.uniform | {name: pixels[channels] for name, channels in self.channels.items()}


def pack(
    objects: Sequence[Values], counts: Sequence[int], device: torch.device, memo: Memo | None, slot: object
) -> Packed:
    """`counts` are the objects' numbers of points. Without a memo, the features are not kept."""
    varying, channels, uniform, start = [], {}, {}, 0
    for name, width in CHANNELS.items():
        if not any(name in values for values in objects):
            continue
        first, *others = each = [values.get(name, (0.0,) * width) for values in objects]
        if is_uniform(name, first) and all(_are_equal(first, other) for other in others):
            if memo is not None and isinstance(first, float | int | tuple):  # saves a copy to the device
                uniform[name] = memo.constant(column, first, device, slot=(slot, name))
            else:
                uniform[name] = column(first, device)
        else:
            varying.append((width, each))
            channels[name] = slice(start, start := start + width)
    if memo is None or len(varying) == len(objects) == 1:  # one tensor needs no packing
        return Packed(_features(varying, counts, device), channels, uniform)
    return Packed(memo.differentiable(_features, varying, counts, device, slot=slot), channels, uniform)


def pack_harmonics(harmonics: Tensor) -> Packed:
    """For a render that evaluates them only for what is in view, and gives no gradients."""
    return Packed(harmonics.flatten(1), {"color": slice(0, CHANNELS["color"])}, {}, holds_harmonics=True)


def is_uniform(name: str, value: Any) -> bool:
    """Whether it is one value for a whole object."""
    return not isinstance(value, Tensor) or value.numel() == CHANNELS[name]


def _are_equal(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and isinstance(a, float | int | tuple | list) and a == b)


def _features(varying: list[tuple[int, list[Any]]], counts: Sequence[int], device: torch.device) -> Tensor:
    blocks = []
    for width, each in varying:
        rows = [_rows(on_device(value, device), count, width) for value, count in zip(each, counts, strict=True)]
        blocks.append(rows[0] if len(rows) == 1 else torch.cat(rows))
    if not blocks:
        return torch.zeros(sum(counts), 1, dtype=torch.float32, device=device)
    return blocks[0].contiguous() if len(blocks) == 1 else torch.cat(blocks, 1)


def _rows(values: Tensor, count: int, width: int) -> Tensor:
    """`[count, width]`. Even a view that changes nothing is a step of the backward pass."""
    if values.shape[1:] != (width,):
        values = values.reshape(-1, width)
    return values if len(values) == count else values.expand(count, -1)
