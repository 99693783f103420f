"""What the rest of a scene decides about each of its objects."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pulsar_app.model.blends import AlphaBlend
from pulsar_app.scene.description.lights import EnvironmentLight
from pulsar_app.scene.description.objects import Box, SceneObject
from pulsar_app.scene.description.scene import SceneDescription
from pulsar_app.scene.description.selection import Filters, as_filters
from pulsar_app.scene.memo import Memo
from pulsar_app.scene.resolved.placement import placed_positions, placement_of
from pulsar_app.scene.spacing import bulk_box, diagonal_of


class SceneContext(NamedTuple):
    origin: Tensor
    diagonal: Callable[[], float]  # finds that of the box around all the objects
    clip: Box | None = None
    only: Filters | None = None
    prefer_spheres: bool = False
    true_outlines: bool = False


def context_of(scene: SceneDescription, memo: Memo) -> SceneContext:
    # Only spheres take the other blends, so such a blend in a scene of nothing but splats asks for spheres.
    prefer_spheres = not isinstance(scene.blend, AlphaBlend | None) and all(map(has_own_shapes, scene.objects))
    only = as_filters("only", scene.only)  # the dict may have been edited since it was assigned
    diagonal = cache(partial(_diagonal_around, scene.objects, scene.origin, memo))
    # Other scenes keep their spheres centred on their points, and so draw as they did in release 0.1.
    true_outlines = any(isinstance(light, EnvironmentLight) and light.shadows for light in scene.lights or ())
    return SceneContext(scene.origin, diagonal, scene.clip, only, prefer_spheres, true_outlines)


def alone(item: SceneObject, origin: Tensor, memo: Memo) -> SceneContext:
    """For an object that is in no scene."""
    return SceneContext(origin, partial(_diagonal_around, [item], origin, memo))


def has_own_shapes(item: SceneObject) -> bool:
    return item.cloud.scales is not None and isinstance(item.radius, str) and item.radius == "auto"


def _diagonal_around(objects: Sequence[SceneObject], origin: Tensor, memo: Memo) -> float:
    """Of the objects' bulk in the scene, found without their radii, which depend on it."""
    boxes = [memo.about(item.cloud).constant(bulk_box, item.cloud.positions) for item in objects]
    places = [(item.cloud.origin, origin, item.scale, item.rotation, item.translation) for item in objects]
    return memo.constant(_joined_diagonal, boxes, places)


def _joined_diagonal(boxes: list[Tensor], places: list[tuple[Any, ...]]) -> float:
    corners = torch.cat([placed_positions(box, placement_of(*place)) for box, place in zip(boxes, places, strict=True)])
    corners = corners[corners.isfinite().all(1)]
    return diagonal_of(torch.stack(corners.aminmax(dim=0))) if len(corners) else 0.0
