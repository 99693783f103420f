"""The automatic choices about an object: its primitive, radius, normals and colour."""

from functools import cached_property
from typing import TypeVar

import torch
from torch import Tensor

from pulsar_app.checks import check_same_device
from pulsar_app.points.splats.layout import log_of, log_radii_of
from pulsar_app.points.table import to_array
from pulsar_app.scene.description.materials import COORDINATES, ColorBy, are_normals_known
from pulsar_app.scene.description.objects import INLINE, SceneObject, pixels_of
from pulsar_app.scene.memo import Memo
from pulsar_app.scene.resolved.context import SceneContext, has_own_shapes
from pulsar_app.scene.spacing import BALL_PER_SPACING, ball_radius, is_visible, may_be_sparse, usual_spacing
from pulsar_app.scene.subsets import FEW_POINTS
from pulsar_app.shading.vectors import Scalar, Vector

CLAY = (0.78, 0.74, 0.68)

_TOUCHING = 0.6  # in spacings: balls of a larger radius merge into a surface

Value = TypeVar("Value")


class ObjectChoices:
    """Each choice is made when it is first read, so that a frame pays only for those that it needs."""

    def __init__(self, item: SceneObject, context: SceneContext, memo: Memo) -> None:
        self.cloud, self.name, self.unlit = item.cloud, item.name, item.material.unlit
        self.memo, self.cloud_memo = memo.about(item), memo.about(item.cloud)
        self._item, self._context = item, context
        self.pixels = pixels_of(item.radius)
        """The radius on the screen, if it is given that way."""
        self.primitive = item.primitive
        if item.primitive == "auto":
            self.primitive = "gaussians" if has_own_shapes(item) and not context.prefer_spheres else "spheres"

    @property
    def is_translucent(self) -> bool:
        return self.primitive == "gaussians" or self.cloud.opacities is not None

    @cached_property
    def radius(self) -> Scalar | str:
        """A number, a tensor, pixels, "stored" or "spacing"; or "auto" for Gaussians with the cloud's own scales."""
        radius, cloud = self._item.radius, self.cloud
        if not isinstance(radius, str):
            return self._for_each_point("radius", radius)
        if radius == "stored" and cloud.radii is None:
            raise ValueError("radius is 'stored', but the cloud has no radii")
        if radius != "auto" or (self.primitive == "gaussians" and cloud.scales is not None):
            return radius
        if cloud.radii is not None:
            return "stored"
        if cloud.scales is not None:
            return self.cloud_memo.constant(_radii_for_scales, cloud.scales)
        if len(cloud) <= FEW_POINTS:
            return self.cloud_memo.constant(ball_radius, cloud.positions)
        if self._item.normals in ("auto", "spheres") and self.visible_spacing:
            return BALL_PER_SPACING * self.visible_spacing
        return "spacing"

    @cached_property
    def visible_spacing(self) -> float | None:
        """The distance between the points, if they can be told apart in a picture of the whole scene."""
        if not may_be_sparse(self.cloud):
            return None
        spacing = self.cloud_memo.constant(usual_spacing, self.cloud.positions)
        return spacing if is_visible(spacing * self.scale, self._context.diagonal()) else None

    @cached_property
    def normals(self) -> str:
        """One of "stored", "estimated" and "spheres"."""
        rule, cloud = self._item.normals, self.cloud
        if rule == "stored" and cloud.normals is None:
            raise ValueError("normals is 'stored', but the cloud has no normals")
        if rule != "auto":
            return rule
        if self._are_separate_balls():
            return "spheres"
        if self.cloud_memo.constant(are_normals_known, cloud.normals):
            return "stored"
        if self.has_shapes:
            return "estimated"
        sized_balls = cloud.radii is not None and cloud.opacities is None
        return "spheres" if len(cloud) <= FEW_POINTS or self._item.source == INLINE or sized_balls else "estimated"

    @property
    def has_shapes(self) -> bool:
        """Whether it is drawn as the cloud's own stretched Gaussians."""
        return self.primitive == "gaussians" and has_own_shapes(self._item)

    @cached_property
    def color(self) -> Vector | ColorBy | None:
        """One sRGB colour, a tensor `[N, 3]`, a colour map, or None for the cloud's harmonics."""
        color, cloud = self._item.material.color, self.cloud
        if isinstance(color, ColorBy):
            if color.attribute not in COORDINATES:
                self.attribute(color.attribute)
        elif color is None and cloud.harmonics is None:
            color = CLAY if cloud.colors is None else cloud.colors
        return self._for_each_point("color", color, 2)

    @property
    def color_map(self) -> ColorBy | None:
        color = self._item.material.color
        return color if isinstance(color, ColorBy) else None

    def material_value(self, name: str) -> Scalar:
        """The roughness or the metalness: one number, or a tensor `[N]`."""
        material = self._item.material
        if isinstance(value := getattr(material, name), str):  # a missing value takes the default
            value = self.memo.differentiable(
                torch.nan_to_num, self.attribute(value), getattr(type(material), name), slot=name
            )
        return self._for_each_point(name, value)

    def attribute(self, name: str) -> Tensor:
        """One of the cloud's attributes, `[N]`."""
        values = self.cloud.attributes.get(name)
        if values is None or values.ndim != 1:
            known = ", ".join(repr(key) for key, values in self.cloud.attributes.items() if values.ndim == 1)
            raise ValueError(f"the cloud has no attribute {name!r} with one value a point; it has {known or 'none'}")
        return values

    @cached_property
    def scale(self) -> float:
        scale = self._item.scale
        return float(scale.detach() if isinstance(scale, Tensor) else scale)

    def _are_separate_balls(self) -> bool:
        radius = self._item.radius
        if isinstance(radius, Tensor) or radius in ("stored", "spacing") or not self.visible_spacing:
            return False
        return isinstance(radius, str) or radius < _TOUCHING * self.visible_spacing

    def _for_each_point(self, name: str, value: Value, rank: int = 1) -> Value:
        """Checks a value against the cloud, if it has a row for each point."""
        if isinstance(value, Tensor) and value.ndim == rank and len(value) != 1:
            if len(value) != len(self.cloud):
                raise ValueError(
                    f"{name} must have a row for each of {len(self.cloud)} points, got {list(value.shape)}"
                )
            check_same_device(name, value, "the cloud", self.cloud.positions)
        return value


def _radii_for_scales(scales: Tensor) -> Tensor:
    """Those that a splat file's cloud comes with."""
    return torch.from_numpy(log_radii_of(log_of(to_array(scales)))).exp().float().to(scales.device)
