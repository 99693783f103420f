"""An object in its scene: where its points lie, which of them are kept, and their primitives."""

import warnings
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional

from pulsar_app.scene.description.scene import SceneDescription, check_objects
from pulsar_app.scene.memo import Memo
from pulsar_app.scene.resolved.choices import ObjectChoices
from pulsar_app.scene.resolved.context import context_of
from pulsar_app.scene.resolved.geometry import (
    RADIUS_PER_SCALE,
    GaussianGeometry,
    Geometry,
    SphereGeometry,
    usual_radius,
)
from pulsar_app.scene.resolved.neighbours import Neighbourhoods, covering_radii, find_neighbourhoods
from pulsar_app.scene.resolved.outlines import MOST_SUNK, inward_steps, is_solid, sunk
from pulsar_app.scene.resolved.placement import (
    FAR_AWAY,
    Placement,
    on_finite_rows,
    placed_positions,
    placement_of,
    turned_quaternions,
)
from pulsar_app.scene.resolved.selection import kept_indices
from pulsar_app.scene.spacing import bulk_box
from pulsar_app.shading.vectors import Scalar, on_device

_PIXELS_ACROSS = 800  # of a cloud that fills a picture of the default size


class ResolvedObject(ObjectChoices):
    @property
    def is_drawn(self) -> bool:
        return self._item.visible and self.count > 0

    @cached_property
    def kept(self) -> Tensor | None:
        """The indices of the points that the scene's clip box and filters leave, or None if neither applies."""
        origin, clip, only = self._context.origin, self._context.clip, self._context.only
        filters = [
            (self.attribute(key), wanted) for key, wanted in (only or {}).items() if key in self.cloud.attributes
        ]
        if clip is None and not filters:
            return None
        return self.memo.constant(kept_indices, self.positions if clip else None, origin, clip, filters)

    @property
    def count(self) -> int:
        """Of the points that are kept."""
        return len(self.cloud if self.kept is None else self.kept)

    def kept_rows(self, name: str, values: Tensor) -> Tensor:
        """From a row for each of the cloud's points to a row for each primitive of `geometry`."""
        if self.kept is None:
            return values
        return self.memo.differentiable(Tensor.__getitem__, values, self.kept, slot=name)

    @cached_property
    def placement(self) -> Placement:
        item, origin = self._item, self._context.origin
        return self.memo.differentiable(
            placement_of, self.cloud.origin, origin, item.scale, item.rotation, item.translation
        )

    @cached_property
    def positions(self) -> Tensor:
        """In the scene, `[N, 3]`."""
        if self.placement.linear is None and self.placement.offset is None:
            return self.cloud.positions.float()
        return self.memo.differentiable(placed_positions, self.cloud.positions, self.placement)

    @cached_property
    def geometry(self) -> Geometry:
        """Of the points that are kept."""
        geometry = self._gaussians() if self.primitive == "gaussians" else self._spheres()
        if self.kept is not None:
            geometry = self.memo.differentiable(_rows, geometry, self.kept)
        self._warn_of_rounding(geometry)
        return geometry

    @cached_property
    def thickness(self) -> float:
        """The height of the bumps that the primitives leave on the surface that they stand for."""
        return 0.0 if self.normals == "spheres" else self.memo.constant(usual_radius, self.geometry)

    @cached_property
    def neighbourhoods(self) -> Neighbourhoods:
        return self.cloud_memo.constant(find_neighbourhoods, self.cloud.positions)

    @cached_property
    def nominal_pixel(self) -> float:
        """A pixel's size in the scene when the cloud fills a picture. Bounds and shadows have no camera to ask."""
        return self._pixel_in_cloud * self.scale

    @property
    def _pixel_in_cloud(self) -> float:
        low, high = self.cloud_memo.constant(bulk_box, self.cloud.positions)
        return (float((high - low).norm().nan_to_num(0)) or 1.0) / _PIXELS_ACROSS

    def _spheres(self) -> SphereGeometry:
        radii = self.radius if self.pixels is None else self.pixels * self._pixel_in_cloud
        if isinstance(radii, str):
            stored = self.cloud.radii if radii == "stored" else None
            radii = self.cloud_memo.constant(covering_radii, self.neighbourhoods) if stored is None else stored
        positions, scaled = self.positions, self._scaled(radii)
        if self._context.true_outlines and self._closes_a_solid():
            points = self.cloud.positions, self.cloud.normals, radii
            steps = self.memo.constant(inward_steps, *points, self.placement.rotation)
            positions = self.memo.differentiable(sunk, positions, steps, scaled)
        return SphereGeometry(positions, scaled, self.cloud.opacities)

    def _closes_a_solid(self) -> bool:
        """Whether opaque spheres were sized to close a surface whose inside is known."""
        cloud = self.cloud
        if (
            self.is_translucent
            or len(cloud) > MOST_SUNK
            or not (isinstance(self.radius, str) and self.radius == "spacing")
        ):
            return False
        return self.normals == "stored" and self.cloud_memo.constant(is_solid, cloud.positions, cloud.normals)

    def _gaussians(self) -> GaussianGeometry:
        cloud, scales, rotations = self.cloud, self.cloud.scales, self.cloud.rotations
        if scales is None or not self.has_shapes:
            scales, rotations = self.memo.differentiable(_round_scales, self._spheres()), None
        else:
            scales = self._scaled(scales)
        if rotations is None:
            rotations = self.memo.constant(_unturned, len(cloud), cloud.device)
        rotations = rotations.float()
        if self.placement.rotation is not None:
            rotations = self.memo.differentiable(turned_quaternions, rotations, self._item.rotation)
        return GaussianGeometry(self.positions, scales, rotations, cloud.opacities, cloud.antialiased)

    def _scaled(self, sizes: Scalar) -> Tensor:
        """Radii or scales, times `radius_scale` and `scale`."""
        factors = self._item.radius_scale, self._item.scale
        if isinstance(sizes, Tensor) and sizes.numel() > 1 and all(map(_is_one, factors)):
            return sizes.float()
        return self.memo.differentiable(_multiplied, sizes, *factors, self.cloud.device)

    def _warn_of_rounding(self, geometry: Geometry) -> None:
        offset = self.placement.offset
        if offset is not None and (distance := max(map(abs, offset.tolist()))) > FAR_AWAY:
            step = distance * torch.finfo(torch.float32).eps
            if step > self.memo.constant(usual_radius, geometry) > 0:
                warnings.warn(
                    f"{self.name or 'an object'} lies {distance:,.0f} from the scene's origin, so its points are "
                    f"rounded by up to {step:.2g}; set scene.origin near it, or to None to have it chosen again",
                    stacklevel=1,
                )


def resolve_objects(scene: SceneDescription, memo: Memo) -> list[ResolvedObject]:
    check_objects(scene)
    context = context_of(scene, memo)
    objects = [ResolvedObject(item, context, memo) for item in scene.objects]
    for name in context.only or ():
        if objects and not any(name in item.cloud.attributes for item in objects):
            objects[0].attribute(name)  # raises, and lists those that there are
    return objects


def _rows(geometry: Geometry, index: Tensor) -> Geometry:
    return geometry.rows(index)


def _is_one(factor: Scalar) -> bool:
    return not isinstance(factor, Tensor) and factor == 1


def _multiplied(sizes: Scalar, radius_scale: Scalar, scale: Scalar, device: torch.device) -> Tensor:
    factor = (on_device(radius_scale, device) * on_device(scale, device)).reshape(1)
    return on_finite_rows(factor.mul, torch.atleast_1d(on_device(sizes, device)), factor)


def _round_scales(spheres: SphereGeometry) -> Tensor:
    return (spheres.radii[:, None] / RADIUS_PER_SCALE).expand(len(spheres.positions), 3).contiguous()


def _unturned(count: int, device: torch.device) -> Tensor:
    return functional.pad(torch.ones(count, 1, dtype=torch.float32, device=device), (0, 3))
