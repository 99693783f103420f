"""How a render's inputs broadcast, in the terms that the core reads, and the limits on their sizes."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from pulsar_app.model.request import INPUT_RANKS, Inputs, batch_shape
from pulsar_app.native import core, dense_strides

MAX_PRIMITIVES = 2_000_000_000  # over all views
MAX_PIXELS = 2_000_000_000  # over all views
MAX_CHANNELS = 4096

Shape = tuple[int, ...]
Array = tuple[Shape, Shape, torch.dtype]
"""The arguments that allocate a tensor."""

_PER_PRIMITIVE = ("positions", "radii", "scales", "rotations", "opacities")


@dataclass(frozen=True, eq=False)
class Layout:
    """All that follows from the shapes of a render's inputs."""

    shapes: tuple[Any, ...]  # of the inputs
    batch: Shape
    primitives: int
    pixels: Shape  # [*batch, H, W]
    image: Array
    plane: Array  # alpha or depth
    saved: Array
    list_bytes: int
    is_one_cloud: bool  # every view has the same primitives, whatever their features
    expansions: dict[int, Shape]  # the full shapes of the inputs whose broadcast the core cannot follow
    sizes: Any  # the core's Sizes
    broadcasts: Any  # the core's Broadcasts


@functools.lru_cache(maxsize=256)
def layout_of(shapes: tuple[Shape | None, ...], height: int, width: int, harmonics: bool) -> Layout:
    """`shapes` are those of `Inputs`."""
    named: dict[str, Any] = dict(zip(Inputs._fields, shapes, strict=True))
    batch = batch_shape(shapes)
    _check_still_fit(named, height, width)
    views, primitives, channels = math.prod(batch), named["positions"][-2], 3 if harmonics else named["features"][-1]
    _check_limit("spheres or Gaussians over all views", views * primitives, MAX_PRIMITIVES)
    _check_limit("pixels over all views", views * height * width, MAX_PIXELS)
    _check_limit("channels in features", channels, MAX_CHANNELS)

    broadcasts, expansions, is_one_cloud = {}, {}, views > 1
    for number, ((name, shape), rank) in enumerate(zip(named.items(), INPUT_RANKS, strict=True)):
        leading, own = ((), (0,)) if shape is None else (shape[:-rank], shape[-rank:])
        repeat = _period_and_rows(leading, batch)
        if repeat is None:
            expansions[number] = (*batch, *own)
        period, rows = repeat or (1, views)
        broadcasts[name] = core.rendering.Broadcast(period=period, rows=rows, row_size=math.prod(own))
        is_one_cloud &= rows == 1 or name not in _PER_PRIMITIVE
    background_height, background_width = (1, 1) if named["background"] is None else named["background"][-3:-1]
    sizes = core.rendering.Sizes(
        views=views,
        primitives=primitives,
        channels=channels,
        height=height,
        width=width,
        background_height=background_height,
        background_width=background_width,
    )
    pixels = (*batch, height, width)
    return Layout(
        shapes=shapes,
        batch=batch,
        primitives=primitives,
        pixels=pixels,
        image=_array((*pixels, channels)),
        plane=_array(pixels),
        saved=_array((*pixels, core.rendering.saved_pixel_words), torch.int32),
        list_bytes=list_bytes(views, primitives, height, width),
        is_one_cloud=is_one_cloud,
        expansions=expansions,
        sizes=sizes,
        broadcasts=core.rendering.Broadcasts(**broadcasts),
    )


class GradientLayout(NamedTuple):
    """The core writes a whole row for each view, or one for their sum. It sums the features' gradient itself."""

    summed: bool
    arrays: dict[str, Array]
    to_sum: dict[str, Shape]  # the inputs' shapes, where they are not those that the core writes


@functools.lru_cache(maxsize=256)
def gradient_layout(layout: Layout, wanted: tuple[bool, ...]) -> GradientLayout:
    """`wanted` goes with the first fields of `Inputs`."""
    numbers = {Inputs._fields[number]: number for number, want in enumerate(wanted) if want}
    summed = layout.is_one_cloud and "pose" not in numbers and "intrinsics" not in numbers
    arrays, to_sum = {}, {}
    for name, number in numbers.items():
        shape = tuple(layout.expansions.get(number, layout.shapes[number]))
        if name != "features":
            row = (layout.primitives,) if name in ("radii", "opacities") else shape[-INPUT_RANKS[number] :]
            shape = (*(1,) * (len(shape) - len(row)), *row) if summed else (*layout.batch, *row)
        arrays[name] = _array(shape)
        if shape != layout.shapes[number]:
            to_sum[name] = layout.shapes[number]
    return GradientLayout(summed, arrays, to_sum)


def list_bytes(views: int, primitives: int, height: int, width: int) -> int:
    """The room that the core needs for its footprints and their sorted lists, whatever they turn out to be."""
    rates = core.rendering
    per_view = rates.list_bytes_per_primitive * primitives + rates.list_bytes_per_pixel * height * width
    return views * per_view + rates.list_spare_bytes


def _array(shape: Shape, dtype: torch.dtype = torch.float32) -> Array:
    return shape, dense_strides(shape), dtype


def _check_still_fit(shapes: dict[str, Any], height: int, width: int) -> None:
    """The core trusts these shapes, and assigning to `.data` can change them after Spheres or Camera has checked."""
    count, channels = shapes["positions"][-2], shapes["features"][-1]
    allowed: dict[str, list[Shape]] = {
        "positions": [(count, 3)],
        "radii": [(count,), (1,)],
        "scales": [(count, 3)],
        "rotations": [(count, 4)],
        "features": [(count, channels)],
        "opacities": [(count,), (1,)],
        "pose": [(4, 4)],
        "intrinsics": [(4,)],
        "depth_limit": [(height, width)],
    }
    for name, endings in allowed.items():
        if (shape := shapes[name]) is not None and tuple(shape[-len(endings[0]) :]) not in endings:
            raise ValueError(f"{name} must have a shape that ends in {list(endings[0])}, got {list(shape)}")


def _period_and_rows(leading: Sequence[int], batch: Sequence[int]) -> tuple[int, int] | None:
    """An input's row changes every `period` views, and wraps around after `rows`.

    None if the input is shared along a dimension that lies between two of its own.
    """
    own = [axis for axis, size in enumerate(leading, len(batch) - len(leading)) if size != 1]
    if not own:
        return 1, 1
    rows = math.prod(batch[own[0] : own[-1] + 1])
    return (math.prod(batch[own[-1] + 1 :]), rows) if rows == math.prod(leading) else None


def _check_limit(what: str, count: int, limit: int) -> None:
    if count > limit:
        raise ValueError(f"one render takes at most {limit:,} {what}, got {count:,}")
