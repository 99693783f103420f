"""A point cloud's place and look in a scene."""

from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from pulsar_app.checks import check_choice, check_same_device
from pulsar_app.points import PointCloud
from pulsar_app.scene import neighbours
from pulsar_app.scene.cache import Cache
from pulsar_app.scene.materials import ColorBy, Material, per_point
from pulsar_app.shading.fields import Checked, Scalar, Vector, checked, instance, scalar, vector

FEW_POINTS = 500  # so few make no surface, and are drawn as separate balls
RADIUS_RULES = ("auto", "stored", "spacing")
NORMAL_RULES = ("auto", "stored", "estimated", "spheres")

Value = TypeVar("Value")


class Source(NamedTuple):
    """Where a cloud came from, so that a saved scene can refer to it."""

    path: Path | None  # None for spheres written in the scene file
    samples: int | None = None


def _check_radius(name: str, value: Any) -> None:
    if isinstance(value, str):
        return check_choice(name, value, RADIUS_RULES)
    return _check_positive(name, value) if not isinstance(value, Tensor) else per_point(scalar())(name, value)


def _check_positive(name: str, value: Any) -> None:
    scalar()(name, value)
    if not isinstance(value, Tensor) and value <= 0:
        raise ValueError(f"{name} must be positive, got {value}")


@dataclass(eq=False)
class SceneObject(Checked):
    """A cloud, drawn as spheres. It is scaled, then rotated, then translated, in its file's own coordinates.

    Attributes:
        radius: a number or `[N]`; "stored" for the cloud's radii; "spacing" to close the gaps between neighbours;
            or "auto" to choose.
        material: by default unlit for captured colour, and lit otherwise.
        radius_scale: multiplies the radii.
        normals: "stored", "estimated" from neighbours, "spheres" to shade each as a ball, or "auto" to choose.
        rotation: degrees about x, then y, then z.
    """

    cloud: PointCloud = checked(instance(PointCloud))
    radius: Scalar | str = checked(_check_radius, default="auto")
    material: Material = checked(instance(Material), default=None)
    _: KW_ONLY
    radius_scale: Scalar = checked(_check_positive, default=1.0)
    normals: str = checked(lambda name, value: check_choice(name, value, NORMAL_RULES), default="auto")
    translation: Vector = checked(vector(), default=(0.0, 0.0, 0.0))
    rotation: Vector = checked(vector(), default=(0.0, 0.0, 0.0))
    scale: Scalar = checked(_check_positive, default=1.0)
    name: str = checked(instance(str), default="")
    visible: bool = checked(instance(bool), default=True)
    _source: Source | None = field(default=None, repr=False)
    _cache: Cache = field(default_factory=Cache, init=False, repr=False)

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, _fitting_material(self.cloud) if name == "material" and value is None else value)

    def _is_inline(self) -> bool:
        return self._source is not None and self._source.path is None

    def _is_scan(self) -> bool:
        """Whether it is a surface that has colours and no normals, whose shape is hard to read without help."""
        return self.cloud.colors is not None and self._normal_rule() == "estimated"

    def _radius_rule(self) -> Scalar | str:
        """`radius`, with "auto" decided."""
        if not isinstance(self.radius, str):
            return self._for_each_point("radius", self.radius)
        if self.radius == "stored" and self.cloud.radii is None:
            raise ValueError("radius is 'stored', but the cloud has no radii")
        if self.radius != "auto":
            return self.radius
        if self.cloud.radii is not None:
            return "stored"
        if len(self.cloud) > FEW_POINTS:
            return "spacing"
        return self._cache.constant(ball_radius, self.cloud.positions)

    def _radii(self) -> Scalar:
        """Before `radius_scale` and `scale`."""
        rule = self._radius_rule()
        if not isinstance(rule, str):
            return rule
        if rule == "spacing":
            return self._cache.constant(neighbours.covering_radii, self._neighbourhoods())
        assert self.cloud.radii is not None
        return self.cloud.radii

    def _normal_rule(self) -> str:
        """`normals`, with "auto" decided."""
        cloud = self.cloud
        if self.normals == "stored" and cloud.normals is None:
            raise ValueError("normals is 'stored', but the cloud has no normals")
        if self.normals != "auto":
            return self.normals
        if self._cache.constant(_are_known, cloud.normals):
            return "stored"
        balls = len(cloud) <= FEW_POINTS or self._is_inline() or (cloud.radii is not None and cloud.opacities is None)
        return "spheres" if balls else "estimated"

    def _neighbourhoods(self) -> neighbours.Neighbourhoods:
        return self._cache.constant(neighbours.find_neighbourhoods, self.cloud.positions)

    def _attribute(self, name: str) -> Tensor:
        values = self.cloud.attributes.get(name)
        if values is None or values.ndim != 1:
            known = ", ".join(repr(key) for key, values in self.cloud.attributes.items() if values.ndim == 1)
            raise ValueError(f"the cloud has no attribute {name!r} with one value a point; it has {known or 'none'}")
        return values

    def _for_each_point(self, name: str, value: Value, rank: int = 1) -> Value:
        """Checks a value against the cloud, if it has a row for each point."""
        if isinstance(value, Tensor) and value.ndim == rank and len(value) != 1:
            if len(value) != len(self.cloud):
                raise ValueError(
                    f"{name} must have a row for each of {len(self.cloud)} points, got {list(value.shape)}"
                )
            check_same_device(name, value, "the cloud", self.cloud.positions)
        return value


def _fitting_material(cloud: PointCloud) -> Material:
    if cloud.harmonics is not None:
        return Material(unlit=True)
    if cloud.colors is not None and len(cloud):
        # Scanners write black for points that no photograph saw.
        if neighbours.sampled(cloud.colors).any(1).float().mean() < 0.5:
            return Material(ColorBy("height"))
        return Material(unlit=len(cloud) > FEW_POINTS and not _are_known(cloud.normals))
    surveyed = cloud.units is not None or bool(cloud.origin.any())
    return Material(ColorBy("height") if surveyed else None)


def _are_known(normals: Tensor | None) -> bool:
    return normals is not None and bool(neighbours.sampled(normals).any(1).float().mean() > 0.9)


def ball_radius(positions: Tensor) -> float:
    """Large enough to see, and small enough that most balls stand apart."""
    points = positions[positions.isfinite().all(1)].double()
    distances = (points[:, None] - points).norm(dim=-1)
    if not distances.any():
        return 1.0
    span = float(distances.max())
    gap = float(distances.masked_fill(distances == 0, torch.inf).amin(1).median())
    return min(max(0.55 * gap, 0.012 * span), 0.03 * span)
