"""A point cloud's place and look in a scene."""

import re
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor

from pulsar_app.points import PointCloud
from pulsar_app.scene.description.fields import Checked, checked, choice, instance, per_point, scalar, vector
from pulsar_app.scene.description.materials import Material, default_material
from pulsar_app.shading.vectors import Scalar, Vector

PRIMITIVES = ("auto", "spheres", "gaussians")
RADIUS_RULES = ("auto", "stored", "spacing")
NORMAL_RULES = ("auto", "stored", "estimated", "spheres")
_MOST_PIXELS = 1000

Box = tuple[tuple[float, ...], tuple[float, ...]]
"""A low and a high corner."""


class Source(NamedTuple):
    """Where a cloud came from, so that a saved scene can refer to it."""

    path: Path | None  # None for spheres written in the scene file
    samples: int | None = None
    columns: tuple[str, ...] | None = None  # these three are as in `load_points`
    max_points: int | None = None
    bounds: Box | None = None
    was_in_degrees: bool = False  # the cloud is in metres, and has the attributes longitude and latitude


INLINE = Source(None)


def pixels_of(radius: Scalar | str) -> float | None:
    """The number in a radius such as "2px", or None for any other kind."""
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+) ?px", radius, re.ASCII) if isinstance(radius, str) else None
    return float(match[1]) if match else None


def check_radius(name: str, value: Any) -> None:
    if isinstance(value, Tensor):
        per_point(scalar())(name, value)
    elif not isinstance(value, str):
        _check_positive(name, value)
    elif value not in RADIUS_RULES and not 0 < (pixels_of(value) or 0) <= _MOST_PIXELS:
        rules = ", ".join(map(repr, RADIUS_RULES))
        raise ValueError(f"{name} must be one of {rules}, a number, or pixels up to '{_MOST_PIXELS}px', got {value!r}")


def _check_positive(name: str, value: Any) -> None:
    scalar()(name, value)
    if not isinstance(value, Tensor) and value <= 0:
        raise ValueError(f"{name} must be positive, got {value}")


@dataclass(eq=False)
class SceneObject(Checked):
    """A cloud, drawn as spheres or Gaussians. It is scaled, then rotated, then translated, in its file's coordinates.

    Attributes:
        radius: a number or `[N]`; "2px" for a size on the screen; "stored" for the cloud's radii; "spacing" to close
            the gaps between neighbours; or "auto" to choose.
        material: by default unlit for captured colour, and lit otherwise.
        radius_scale: multiplies the radii, or the Gaussians' scales.
        normals: "stored", "estimated" from neighbours or from a Gaussian's shortest axis, "spheres" to shade each
            point as a ball, or "auto" to choose.
        rotation: degrees about x, then y, then z.
        primitive: "spheres", "gaussians", or "auto" for Gaussians if the cloud has scales and no radius is given.
            Gaussians that take their size from a radius are round.
        source: where `load_scene` found the cloud, so that `save_scene` can refer to the same file.
    """

    cloud: PointCloud = checked(instance(PointCloud))
    radius: Scalar | str = checked(check_radius, default="auto")
    material: Material = checked(instance(Material), default=None)
    _: KW_ONLY
    radius_scale: Scalar = checked(_check_positive, default=1.0)
    normals: str = checked(choice(*NORMAL_RULES), default="auto")
    translation: Vector = checked(vector(), default=(0.0, 0.0, 0.0))
    rotation: Vector = checked(vector(), default=(0.0, 0.0, 0.0))
    scale: Scalar = checked(_check_positive, default=1.0)
    name: str = checked(instance(str), default="")
    visible: bool = checked(instance(bool), default=True)
    primitive: str = checked(choice(*PRIMITIVES), default="auto")
    source: Source | None = field(default=None, repr=False)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "material" and value is None:
            value = default_material(self.cloud, self.radius)
        super().__setattr__(name, value)
