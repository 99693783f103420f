"""What an object is made of."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from torch import Tensor

from pulsar_app.checks import check_integer, check_number
from pulsar_app.colors import as_rgb
from pulsar_app.points import PointCloud
from pulsar_app.scene.description.fields import Checked, checked, instance, per_point, scalar, vector
from pulsar_app.scene.palettes import ASPRS, is_palette
from pulsar_app.scene.spacing import bulk_box, diagonal_of, is_visible, may_be_sparse, usual_spacing
from pulsar_app.scene.subsets import FEW_POINTS, sampled
from pulsar_app.shading.vectors import Scalar, Vector

COORDINATES = ("height", "x", "y", "z")


def _check_range(name: str, value: Any) -> None:
    if value is None:
        return
    if not isinstance(value, tuple | list) or len(value) != 2:
        raise TypeError(f"{name} must be None or two numbers, got {value!r}")
    for end in value:
        check_number(name, end)


def check_colormap(name: str, value: Any) -> None:
    from matplotlib import colormaps

    instance(str)(name, value)
    if value != ASPRS and value not in colormaps:
        raise ValueError(
            f"{name} must be one of Matplotlib's, such as 'viridis', 'turbo' or 'tab10', or 'asprs', got {value!r}"
        )


def _checked_names(names: Any) -> dict[int, str]:
    """A list names the labels from 0."""
    if not isinstance(names, Mapping | list | tuple):
        raise TypeError(f"names must be a list, or a dict from labels to names, got {names!r}")
    by_label = dict(names) if isinstance(names, Mapping) else dict(enumerate(names))
    for label, text in by_label.items():
        check_integer("a label in names", label, -(2**63), 2**63)
        instance(str)(f"names[{label}]", text)
    return {int(label): text for label, text in by_label.items()}


@dataclass(frozen=True)
class ColorBy:
    """Colours points by one of their values.

    Attributes:
        attribute: the name of one of the cloud's attributes, or "height", "x", "y" or "z".
        colormap: the name of a Matplotlib colour map, or "asprs" for the classes of LAS. With "asprs", or with a
            qualitative map such as "tab10" and no range, whole numbers are labels and get a colour each.
        range: the values at the map's two ends. None takes the 2nd and 98th percentiles of all the objects that
            map this attribute without a range.
        names: what the legend calls each label.
    """

    attribute: str = "height"
    colormap: str = "viridis"
    range: tuple[float, float] | None = None
    names: Mapping[int, str] | None = field(default=None, kw_only=True, hash=False)

    def __post_init__(self) -> None:
        instance(str)("attribute", self.attribute)
        check_colormap("colormap", self.colormap)
        _check_range("range", self.range)
        if self.colormap == ASPRS and self.range is not None:
            raise ValueError("the colormap 'asprs' has a colour for each class, so it takes no range")
        if self.names is not None:
            if self.range is not None or not is_palette(self.colormap):
                raise ValueError("names are for labels, which need a qualitative colormap such as 'tab10' and no range")
            object.__setattr__(self, "names", _checked_names(self.names))


def with_colormap(by: ColorBy, colormap: str) -> ColorBy:
    """The same attribute with another map. A range suits only a smooth one, and names only a palette."""
    labels = is_palette(colormap)
    return ColorBy(by.attribute, colormap, None if labels else by.range, names=by.names if labels else None)


def _check_color(name: str, value: Any) -> None:
    if not isinstance(value, ColorBy | None):
        per_point(vector(0, 1), 3)(name, value)


def _check_fraction(name: str, value: Any) -> None:
    if not isinstance(value, str):
        per_point(scalar(0, 1))(name, value)


@dataclass(eq=False)
class Material(Checked):
    """A surface for `pbr_bsdf`. Each value is for the whole object, or a tensor with a row for each point.

    Attributes:
        color: sRGB, a string such as "#e07020", or a `ColorBy`. None takes the cloud's own, or else a light clay.
        roughness, metallic: in 0..1, or the name of one of the cloud's attributes.
        unlit: show the colour as it is, with no lights or tone mapping.
    """

    color: Vector | ColorBy | None = checked(_check_color, convert=as_rgb, default=None)
    roughness: Scalar | str = checked(_check_fraction, default=0.5)
    metallic: Scalar | str = checked(_check_fraction, default=0.0)
    _: KW_ONLY
    unlit: bool = checked(instance(bool), default=False)


def default_material(cloud: PointCloud, radius: Scalar | str = "auto") -> Material:
    """Captured colour has its light in it, and is left unlit. A survey without colour is coloured by height."""
    if cloud.harmonics is not None or (cloud.scales is not None and cloud.colors is not None):
        return Material(unlit=True)
    if cloud.colors is not None and len(cloud):
        # Scanners write black for points that no photograph saw.
        if sampled(cloud.colors).any(1).float().mean() < 0.5:
            return Material(ColorBy("height"))
        return Material(unlit=not are_normals_known(cloud.normals) and not _are_balls(cloud, radius))
    return Material(ColorBy("height") if is_surveyed(cloud) else None)


def is_surveyed(cloud: PointCloud) -> bool:
    return cloud.units is not None or bool(cloud.origin.any())


def _are_balls(cloud: PointCloud, radius: Scalar | str) -> bool:
    """Separate balls need light to look round. One tile of a survey says nothing about how dense the whole looks."""
    if isinstance(radius, str) and radius == "auto" and may_be_sparse(cloud) and not is_surveyed(cloud):
        return is_visible(usual_spacing(cloud.positions), diagonal_of(bulk_box(cloud.positions)))
    return len(cloud) <= FEW_POINTS


def are_normals_known(normals: Tensor | None) -> bool:
    """Many files have a column of normals that is all zeros."""
    return normals is not None and bool(sampled(normals).any(1).float().mean() > 0.9)
