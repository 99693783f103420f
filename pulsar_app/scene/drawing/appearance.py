"""An object's colours, material and normals, as the values that `features` packs, for the points that it keeps."""

import torch
from torch import Tensor
from torch.nn import functional

from pulsar_app.model import rays
from pulsar_app.model.camera import Camera
from pulsar_app.scene.description.materials import ColorBy
from pulsar_app.scene.drawing.features import Values, is_uniform
from pulsar_app.scene.resolved import neighbours
from pulsar_app.scene.resolved.colormaps import label_colors, mapped_colors
from pulsar_app.scene.resolved.geometry import GaussianGeometry, Geometry
from pulsar_app.scene.resolved.objects import ResolvedObject
from pulsar_app.scene.resolved.outlines import is_solid
from pulsar_app.scene.resolved.placement import on_finite_rows
from pulsar_app.scene.resolved.scene import ResolvedScene
from pulsar_app.shading.harmonics import spherical_harmonics
from pulsar_app.shading.unit_rows import unit_rows
from pulsar_app.shading.vectors import Vector, on_device

OPEN_BACK_FACE = -0.15  # the n·v under which a normal of an open surface is turned round
_WIDE_SPHERES = 1_000_000  # with more, those on an outline are too small for a wrong normal to show


def color_values(item: ResolvedObject, scene: ResolvedScene) -> Values:
    """The "color", or the "harmonics" from which `colors_seen` makes it for each view."""
    color, harmonics = item.color, item.cloud.harmonics
    if isinstance(color, ColorBy):
        quantity = scene.quantity(item, color.attribute)
        if scene.shows_labels(color):
            return {"color": item.memo.constant(label_colors, quantity, color.colormap)}
        return {"color": item.memo.constant(mapped_colors, quantity, color.colormap, scene.color_range(color))}
    if color is not None or harmonics is None:
        return _kept(item, {"color": color})
    if harmonics.shape[1] == 1:
        return _kept(item, {"color": item.cloud_memo.differentiable(_even_colors, harmonics)})
    return {"harmonics": item.kept_rows("harmonics", harmonics)}


def mean_colors(item: ResolvedObject, scene: ResolvedScene) -> Vector:
    """The colour, or one for each primitive, with no dependence on the view."""
    values = color_values(item, scene)
    if "color" in values:
        return values["color"]
    return item.memo.constant(_even_colors, values["harmonics"])


def colors_seen(harmonics: Tensor, positions: Tensor, rotation: Tensor | None, camera: Camera) -> Tensor:
    """Harmonics are in the object's own frame, so that its highlights turn with it."""
    if torch.is_grad_enabled():  # a point that is not drawn must not put NaN in a gradient that all share
        positions = positions.nan_to_num(0, 0, 0)
    directions = rays.towards(camera, positions)
    if rotation is not None:
        directions = directions @ on_device(rotation, directions.device)
    if directions.requires_grad:  # nor must its harmonics
        directions = directions.where(harmonics.detach().sum((1, 2)).isfinite()[:, None], 1)
    return (spherical_harmonics(harmonics, directions) + 0.5).clamp_min(0)


def material_values(item: ResolvedObject) -> Values:
    values: Values = {"unlit": float(item.unlit), "thickness": item.thickness}
    return values | _kept(item, {name: item.material_value(name) for name in ("roughness", "metallic")})


def normal_values(item: ResolvedObject, total: int) -> Values:
    """For an object in a layer of `total` primitives."""
    cloud, rotation = item.cloud, item.placement.rotation
    if item.normals == "stored":
        # A normal is turned round where n·v is under this. On a solid, such normals are those just past an outline.
        back_face = -2.0 if item.cloud_memo.constant(is_solid, cloud.positions, cloud.normals) else OPEN_BACK_FACE
        normals = item.memo.differentiable(_stored_normals, cloud.normals, rotation)
        return {"normal": item.kept_rows("normal", normals), "back_face": back_face}
    if item.normals == "spheres":
        return {"ball": item.memo.differentiable(_ball_normals, item.geometry)}
    if item.has_shapes:
        return {"axis": item.memo.differentiable(_shortest_axes, item.geometry)}
    axes = item.cloud_memo.constant(neighbours.normal_axes, item.neighbourhoods)
    if rotation is not None:
        axes = item.memo.differentiable(neighbours.turned_axes, axes, rotation)
    return _kept(item, {"axis": axes} | ({"centre": item.positions} if total <= _WIDE_SPHERES else {}))


def sized_on_screen(item: ResolvedObject, geometry: Geometry, values: Values, camera: Camera) -> Geometry:
    """For a radius in pixels: the geometry at its size for this camera. Balls' normals in `values` follow it."""
    sizes = camera.pixel_size(geometry.positions.detach()).detach().nan_to_num(0, 0, 0).clamp_min(0)
    geometry = geometry.enlarged(sizes / item.nominal_pixel)
    if "ball" in values:
        values["ball"] = _ball_normals(geometry)
    return geometry


def _kept(item: ResolvedObject, values: Values) -> Values:
    return {name: value if is_uniform(name, value) else item.kept_rows(name, value) for name, value in values.items()}


def _even_colors(harmonics: Tensor) -> Tensor:
    """From the harmonics of degree 0, which are the same in any direction."""
    return (spherical_harmonics(harmonics[:, :1], torch.ones_like(harmonics[:, 0])) + 0.5).clamp_min(0)


def _stored_normals(normals: Tensor, rotation: Tensor | None) -> Tensor:
    normals = unit_rows(normals.float())
    if rotation is None:
        return normals
    return on_finite_rows(lambda rows: rows @ rotation.T.to(rows), normals, rotation)


def _shortest_axes(geometry: GaussianGeometry) -> Tensor:
    return neighbours.axes_of(geometry.shortest_axes())


def _ball_normals(geometry: Geometry) -> Tensor:
    positions, radii = geometry.positions, geometry.as_spheres().radii[:, None]
    drawn = positions.isfinite().all(1, keepdim=True) & (radii > 0)
    return functional.pad(-positions.where(drawn, 0), (0, 1), value=1) / radii.where(drawn, 1)
