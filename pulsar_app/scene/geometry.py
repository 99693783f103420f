"""The spheres of a scene's objects, in the scene's coordinates."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from pulsar_app.model import poses
from pulsar_app.model.spheres import Spheres
from pulsar_app.scene.neighbours import sampled, spread_indices
from pulsar_app.scene.objects import FEW_POINTS, SceneObject
from pulsar_app.shading.fields import Scalar, Vector, on_device

FAR_AWAY = 1e4  # where float32 is coarser than a thousandth


@dataclass(frozen=True)
class Geometry:
    """The spheres of one object, or of several in a row."""

    positions: Tensor
    radii: Tensor  # [N], or [1] where they agree
    opacities: Tensor | None
    counts: tuple[int, ...]

    def spheres(self, features: Tensor | None = None) -> Spheres:
        """With no features, any that are at hand: only coverage and depth are wanted."""
        return Spheres(self.positions, self.radii, self.positions if features is None else features, self.opacities)


def place(item: SceneObject, origin: Tensor) -> Geometry:
    cloud, call = item.cloud, item._cache.call
    positions = call(_positions, cloud.positions, cloud.origin, origin, item.scale, item.rotation, item.translation)
    radii = call(_radii, item._radii(), item.radius_scale, item.scale, cloud.device)
    return Geometry(positions, radii, cloud.opacities, (len(cloud),))


def join(parts: Sequence[Geometry]) -> Geometry:
    if len(parts) == 1:
        return parts[0]
    opacities = None
    if any(part.opacities is not None for part in parts):
        opacities = torch.cat([p.radii.new_ones(p.counts) if p.opacities is None else p.opacities for p in parts])
    radii = torch.cat([part.radii.expand(part.counts) for part in parts])
    counts = tuple(itertools.chain.from_iterable(part.counts for part in parts))
    return Geometry(torch.cat([part.positions for part in parts]), radii, opacities, counts)


def thin(geometry: Geometry, budget: int) -> tuple[Geometry, Tensor | None]:
    """About `budget` of the spheres, enlarged to cover the same surfaces, and their indices if some were left out."""
    total, device = len(geometry.positions), geometry.positions.device
    if total <= budget:
        return geometry, None
    indices, growths, start = [], [], 0
    kept = tuple(min(count, max(FEW_POINTS, count * budget // total)) for count in geometry.counts)
    for count, few in zip(geometry.counts, kept, strict=True):
        indices.append(start + spread_indices(count, few, device))
        growths.append(torch.full((few,), math.sqrt(count / max(few, 1)), device=device))
        start += count
    index = torch.cat(indices)
    radii = geometry.radii.expand(total)[index] * torch.cat(growths)
    opacities = None if geometry.opacities is None else geometry.opacities[index]
    return replace(geometry, positions=geometry.positions[index], radii=radii, opacities=opacities, counts=kept), index


def usual_radius(radii: Tensor) -> float:
    """One that most spheres are under."""
    sample = sampled(radii)
    sample = sample[sample.isfinite() & (sample > 0)]
    return float(sample.quantile(0.75)) if len(sample) else 0.0


def rotation_matrix(degrees: Vector) -> Tensor | None:
    """Float64 on the CPU, or None for no turn at all."""
    if not isinstance(degrees, Tensor) and not any(degrees):
        return None
    axes = torch.eye(3, dtype=torch.float64)
    x, y, z = (turn_about(axis, angle) for axis, angle in zip(axes, _exact(degrees).deg2rad(), strict=True))
    return z @ y @ x


def turn_about(axis: Tensor, angle: Tensor) -> Tensor:
    """The rotation by `angle` radians, anticlockwise about a unit axis."""
    identity = torch.eye(3).to(axis)
    cross = torch.linalg.cross(identity, axis[None])
    return angle.cos() * identity + angle.sin() * cross + (1 - angle.cos()) * axis[:, None] * axis


def nearby_origin(positions: Tensor) -> Tensor:
    """Zero, or whole numbers amid float64 `positions` `[N, 3]` that are too far from zero for float32."""
    if len(positions) and (middle := positions.nanmedian(0).values.nan_to_num(0, 0, 0)).abs().max() > FAR_AWAY:
        return middle.round()
    return torch.zeros(3, dtype=torch.float64)


def placed_origin(origin: Tensor, scale: Scalar, rotation: Vector, translation: Vector) -> Tensor:
    """Where a cloud's origin goes, in float64 on the CPU."""
    matrix, moved = rotation_matrix(rotation), _exact(origin) * _exact(scale)
    return (moved if matrix is None else matrix @ moved) + _exact(translation)


def _positions(
    positions: Tensor, own_origin: Tensor, origin: Tensor, scale: Scalar, rotation: Vector, translation: Vector
) -> Tensor:
    offset = placed_origin(own_origin, scale, rotation, translation) - _exact(origin)
    matrix, positions = rotation_matrix(rotation), positions.float()
    if matrix is None and not isinstance(scale, Tensor) and scale == 1:
        return positions + offset.to(positions) if offset.requires_grad or offset.any() else positions
    linear = _exact(scale) * (torch.eye(3, dtype=torch.float64) if matrix is None else matrix)
    return poses.transform(poses.rigid(linear, offset).to(positions), positions)


def _radii(radii: Scalar, radius_scale: Scalar, scale: Scalar, device: torch.device) -> Tensor:
    return on_device(radii, device).reshape(-1) * (on_device(radius_scale, device) * on_device(scale, device)).reshape(
        1
    )


def _exact(value: Scalar | Vector) -> Tensor:
    return torch.as_tensor(value, dtype=torch.float64, device="cpu")
