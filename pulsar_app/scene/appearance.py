"""The values that shading needs from each sphere, packed as the features of one render."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from pulsar_app.model.camera import Camera
from pulsar_app.scene import neighbours
from pulsar_app.scene.cache import Cache
from pulsar_app.scene.geometry import Geometry, rotation_matrix, usual_radius
from pulsar_app.scene.materials import COORDINATES, ColorBy, Material
from pulsar_app.scene.objects import SceneObject
from pulsar_app.shading.fields import Vector, column, on_device
from pulsar_app.shading.harmonics import spherical_harmonics
from pulsar_app.shading.vectors import level_axes

CLAY = (0.78, 0.74, 0.68)
_WIDE_SPHERES = 1_000_000  # with more, those on an outline are too small for a wrong normal to show

# A normal is the sum of three terms, of which each object has one: "normal" is a vector; "axis" is a normal without a
# sign, which the sphere's "centre" helps to choose; and "ball" is (-centre, 1) / radius, which gives a sphere's own
# normal from a point on its surface.
_NORMAL_CHANNELS = {"normal": 3, "back_face": 1, "axis": 6, "centre": 3, "ball": 4}
CHANNELS = {"color": 3, "roughness": 1, "metallic": 1, "unlit": 1, "thickness": 1} | _NORMAL_CHANNELS
"""The width of each value, in the order of `ValueName` in native/lighting/job.h."""

Values = dict[str, Any]  # by name: one value for an object, or a tensor with a row for each of its points


@dataclass(frozen=True)
class Packed:
    """Values that differ between spheres are features. The rest cost the renderer nothing, and are free to edit."""

    features: Tensor  # [N, C]
    channels: dict[str, slice]
    uniform: dict[str, Tensor]  # each [C, 1]

    def unpack(self, pixels: Tensor) -> dict[str, Tensor]:
        """Rendered features `[C, P]` by name, with the uniform values."""
        return self.uniform | {name: pixels[channels] for name, channels in self.channels.items()}


def pack(objects: Sequence[Values], geometry: Geometry, cache: Cache, slot: str) -> Packed:
    device = geometry.positions.device
    varying, channels, uniform, start = [], {}, {}, 0
    for name, width in CHANNELS.items():
        if not any(name in values for values in objects):
            continue
        first, *others = each = [values.get(name, (0.0,) * width) for values in objects]
        if _is_uniform(first, width) and all(_are_equal(first, other) for other in others):
            uniform[name] = column(first, device)
        else:
            varying.append((width, each))
            channels[name] = slice(start, start := start + width)
    return Packed(cache.call(_features, varying, geometry.counts, device, slot=slot), channels, uniform)


def color_values(item: SceneObject, part: Geometry, camera: Camera, up: Vector, origin: Tensor) -> Values:
    cloud, color = item.cloud, item.material.color
    if isinstance(color, ColorBy):
        color = item._cache.constant(_mapped_colors, color, *_measure(item, color, part, up, origin))
    elif color is None and cloud.harmonics is not None:
        color = _harmonic_colors(item, cloud.harmonics, part, camera)
    elif color is None:
        color = CLAY if cloud.colors is None else cloud.colors
    return {"color": item._for_each_point("color", color, 2)}


def color_range(item: SceneObject, by: ColorBy, part: Geometry, up: Vector, origin: Tensor) -> tuple[float, float]:
    """The values at the two ends of an object's colour map."""
    return item._cache.constant(_mapped_ends, by, *_measure(item, by, part, up, origin))


def material_values(item: SceneObject, part: Geometry) -> Values:
    values: Values = {"unlit": float(item.material.unlit), "thickness": thickness(item, part)}
    for name in ("roughness", "metallic"):
        value = getattr(item.material, name)
        if isinstance(value, str):  # a missing value takes the default
            value = item._cache.call(torch.nan_to_num, item._attribute(value), getattr(Material, name), slot=name)
        values[name] = item._for_each_point(name, value)
    return values


def normal_values(item: SceneObject, part: Geometry, total: int) -> Values:
    """For an object in a scene of `total` spheres."""
    cache = item._cache
    match item._normal_rule():
        case "stored":
            back_face = cache.constant(_back_face, item.cloud.positions, item.cloud.normals)
            return {"normal": cache.call(_stored_normals, item.cloud.normals, item.rotation), "back_face": back_face}
        case "estimated":
            axes = cache.constant(neighbours.normal_axes, item._neighbourhoods())
            centres = {"centre": part.positions} if total <= _WIDE_SPHERES else {}
            return {"axis": cache.call(_estimated_normals, axes, item.rotation)} | centres
        case _:
            return {"ball": cache.call(_ball_normals, part.positions, part.radii)}


def thickness(item: SceneObject, part: Geometry) -> float:
    """The height of the bumps that spheres leave on the surface they stand for."""
    return 0.0 if item._normal_rule() == "spheres" else item._cache.constant(usual_radius, part.radii)


def _is_uniform(value: Any, width: int) -> bool:
    return not isinstance(value, Tensor) or value.numel() == width


def _are_equal(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and isinstance(a, float | int | tuple | list) and a == b)


def _features(varying: list[tuple[int, list[Any]]], counts: tuple[int, ...], device: torch.device) -> Tensor:
    blocks = []
    for width, each in varying:
        rows = [on_device(v, device).reshape(-1, width).expand(n, -1) for v, n in zip(each, counts, strict=True)]
        blocks.append(rows[0] if len(rows) == 1 else torch.cat(rows))
    if not blocks:
        return torch.zeros(sum(counts), 1, device=device)
    return blocks[0].contiguous() if len(blocks) == 1 else torch.cat(blocks, 1)


def _measure(item: SceneObject, by: ColorBy, part: Geometry, up: Vector, origin: Tensor) -> tuple[Any, ...]:
    """The arguments of `_measured`."""
    if by.attribute in item.cloud.attributes or by.attribute not in COORDINATES:
        return (item._attribute(by.attribute),)
    return part.positions, up if by.attribute == "height" else [float(by.attribute == axis) for axis in "xyz"], origin


def _measured(values: Tensor, direction: Vector | None = None, origin: Tensor | None = None) -> Tensor:
    if direction is None or origin is None:
        return values
    axis = level_axes(direction)[1]
    return (values.detach() * axis.to(values)).sum(1).double() + float(origin.cpu().double() @ axis.double())


def _mapped_ends(by: ColorBy, *measure: Any) -> tuple[float, float]:
    return by._ends(_measured(*measure))


def _mapped_colors(by: ColorBy, *measure: Any) -> Tensor:
    return by._colors(_measured(*measure))


def _harmonic_colors(item: SceneObject, harmonics: Tensor, part: Geometry, camera: Camera) -> Tensor:
    if harmonics.shape[1] == 1:
        return item._cache.call(_colors_along, harmonics, part.positions)  # the same in any direction
    if camera.projection == "perspective":
        directions = part.positions - camera.eye
    else:
        directions = camera.world_to_camera[2, :3].expand_as(part.positions)
    if (matrix := rotation_matrix(item.rotation)) is not None:
        directions = directions @ on_device(matrix, directions.device)
    return _colors_along(harmonics, directions)


def _colors_along(harmonics: Tensor, directions: Tensor) -> Tensor:
    return (spherical_harmonics(harmonics, directions) + 0.5).clamp_min(0)


def _stored_normals(normals: Tensor, rotation: Vector) -> Tensor:
    normals, matrix = functional.normalize(normals.float(), dim=1), rotation_matrix(rotation)
    return normals if matrix is None else normals @ matrix.T.to(normals)


def _back_face(positions: Tensor, normals: Tensor) -> float:
    """The n·v under which a normal is turned round.

    An open surface may be seen from behind. A solid never is: there, such normals are those just past an outline.
    """
    points, normals = neighbours.sampled(positions).float(), functional.normalize(neighbours.sampled(normals).float())
    outward = (functional.normalize(points - points.nanmean(0)) * normals).sum(1).nanmean()
    return -2.0 if outward > 0.3 and normals.nanmean(0).norm() < 0.2 else -0.15


def _estimated_normals(axes: Tensor, rotation: Vector) -> Tensor:
    matrix = rotation_matrix(rotation)
    return axes if matrix is None else neighbours.turned_axes(axes, matrix.to(axes))


def _ball_normals(positions: Tensor, radii: Tensor) -> Tensor:
    drawn = positions.isfinite().all(1, keepdim=True) & (radii[:, None] > 0)
    return functional.pad(-positions.where(drawn, 0), (0, 1), value=1) / radii[:, None].where(drawn, 1)
