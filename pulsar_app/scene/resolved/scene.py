"""`resolve`: from a description to a scene in which nothing is left to choose."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor

from pulsar_app.model import viewports
from pulsar_app.model.blends import AlphaBlend
from pulsar_app.model.camera import Camera
from pulsar_app.points.cloud import PointCloud, point_fields
from pulsar_app.scene.description.materials import COORDINATES, ColorBy, Material
from pulsar_app.scene.description.objects import SceneObject
from pulsar_app.scene.description.scene import SceneDescription, check_lights
from pulsar_app.scene.look import Look
from pulsar_app.scene.memo import Memo, Result
from pulsar_app.scene.palettes import ASPRS, is_palette
from pulsar_app.scene.resolved import colormaps, framing, legends
from pulsar_app.scene.resolved.bounds import Bounds, find_bounds
from pulsar_app.scene.resolved.context import alone
from pulsar_app.scene.resolved.layers import layers_of
from pulsar_app.scene.resolved.objects import ResolvedObject, resolve_objects
from pulsar_app.shading.vectors import Vector

_UNIT_NAMES = {"us-ft": "US ft", "degree": "°"}


def resolve(scene: SceneDescription) -> "ResolvedScene":
    """Changes nothing, and gives the same answers for the same description.

    The result stands for the scene as it is now. After an edit, or a write to one of its tensors, resolve it again.
    """
    return ResolvedScene(scene)


class Arrangement:
    """A scene's objects, where they are and how to look at them. It does not depend on the lights."""

    def __init__(self, scene: SceneDescription) -> None:
        self.look = Look(partial(_tensors_of, scene.objects))
        self.memo = Memo(scene, self.look)
        self.objects = resolve_objects(scene, self.memo)
        self.device, self.up, self.origin = scene.device, scene.up, scene.origin
        self.legend, self.ground = scene.legend, scene.ground
        self._shared_results: dict[Hashable, Any] = {}
        self.drawn = [item for item in self.objects if item.is_drawn] or [self._nothing()]
        """The visible objects that have points. If there are none, an empty one stands in."""

    @cached_property
    def bounds(self) -> Bounds:
        return self.memo.constant(find_bounds, [item.geometry for item in self.drawn])

    @cached_property
    def best_side(self) -> Tensor:
        """The unit direction from the scene to a camera that shows it well."""
        item, *others = self.drawn
        normals = item.cloud.normals if not others and item.placement.rotation is None else None
        return self.memo.constant(framing.best_side, self.bounds, self.up, normals, item.has_shapes)

    def fitted_view(
        self, aspect: float, fov_y: float = framing.DEFAULT_FOV, projection: str = "perspective"
    ) -> tuple[Tensor, Tensor]:
        """The eye and the target from which the objects just fit a picture."""
        return framing.fitted_view(self._framed, self.best_side, self.up, aspect, fov_y, projection)

    def framing(
        self,
        width: int,
        height: int,
        azimuth: float | None = None,
        elevation: float | None = None,
        projection: str = "perspective",
        fov_y: float = framing.DEFAULT_FOV,
    ) -> Camera:
        """A camera that the objects just fit, beside the legend. An angle that is None is that of the best side."""
        side = self.best_side
        up: Vector = self.up
        if azimuth is not None or elevation is not None:
            best_azimuth, best_elevation = framing.angles_of(side, up)
            azimuth = best_azimuth if azimuth is None else azimuth
            elevation = best_elevation if elevation is None else elevation
            # The picture's own up is defined even from straight above.
            side, up = (framing.side_at(azimuth, elevation + turn, self.up) for turn in (0, 90))
        columns, rows = self._room_for_objects(width, height, projection)
        eye, target = framing.fitted_view(self._framed, side, up, columns / rows, fov_y, projection)
        near, far = self.bounds.clipping(eye)
        camera = Camera.look_at(
            eye, target, width=columns, height=rows, near=near, far=far, up=up, fov_y=fov_y, projection=projection
        )
        return viewports.cropped(camera, (0, 0, width, height), width, height)

    def color_range(self, by: ColorBy) -> colormaps.Range:
        """The values at a colour map's ends. Objects that map the same attribute and give no range share one."""
        return by.range or self._of_shared_values(colormaps.usual_range, by)

    def shows_labels(self, by: ColorBy) -> bool:
        """Whether each value has a colour of its own. If not, the map is stretched over a range."""
        if by.range is not None or not is_palette(by.colormap):
            return False
        if by.colormap == ASPRS:
            return True
        return self._of_shared_values(colormaps.are_whole_numbers, by)

    @cached_property
    def legend_keys(self) -> tuple[legends.Key, ...]:
        """A key for each colour map in view, and one for the named objects if their plain colours differ."""
        maps = [item.color_map for item in self.drawn if item.color_map]
        keys = [self._key(by) for index, by in enumerate(maps) if by not in maps[:index]]
        plain = [(item.name, item.color) for item in self.drawn if item.name and isinstance(item.color, tuple | list)]
        entries = list(dict.fromkeys((name, (red, green, blue)) for name, (red, green, blue) in plain))
        if len({color for _, color in entries}) > 1:
            keys.append(legends.swatches("", entries, len(entries)))
        return tuple(dict.fromkeys(keys))

    @property
    def unit(self) -> str:
        """The unit of the scene's lengths, or "" if the clouds do not agree on one or were scaled."""
        units = {item.cloud.units if item.scale == 1 else "" for item in self.drawn if item.cloud.units}
        unit = (units.pop() if len(units) == 1 else None) or ""
        return _UNIT_NAMES.get(unit, unit)

    def quantity(self, item: ResolvedObject, name: str) -> colormaps.Quantity:
        return colormaps.quantity_of(item, name, self.up, self.origin)

    @cached_property
    def _framed(self) -> Bounds:
        return framing.with_floor(self.bounds, self.up) if self.ground else self.bounds

    def _of_shared_values(self, function: Callable[[list[colormaps.Quantity]], Result], by: ColorBy) -> Result:
        """Every object asks, and the answer takes a pass over them all, so it is looked up only once."""
        if (key := (function, by.attribute)) not in self._shared_results:
            self._shared_results[key] = self.memo.constant(function, self._sharing(by), slot=by.attribute)
        return self._shared_results[key]

    def _sharing(self, by: ColorBy) -> list[colormaps.Quantity]:
        """The attribute's values in each object, hidden or not, that maps it without a range."""
        name = by.attribute
        return [
            self.quantity(item, name)
            for item in self.objects
            if item.color_map and (item.color_map.attribute, item.color_map.range) == (name, None)
            if name in COORDINATES or name in item.cloud.attributes
        ]

    def _key(self, by: ColorBy) -> legends.Key:
        name, users = by.attribute, [item for item in self.drawn if item.color_map == by]
        if self.shows_labels(by):
            quantities = [self.quantity(item, name) for item in users]
            return legends.label_swatches(by, self.memo.constant(colormaps.labels_in, quantities, slot=name))
        is_length = self.unit and name not in users[0].cloud.attributes
        return legends.color_bar(f"{name} ({self.unit})" if is_length else name, by.colormap, self.color_range(by))

    def _room_for_objects(self, width: int, height: int, projection: str) -> tuple[int, int]:
        """The part of a picture that the legend at its right and the scale bar at its foot leave."""
        if not self.legend:
            return width, height
        foot = legends.SCALE_BAR_HEIGHT * legends.text_size(width, height) * (projection == "orthographic")
        return width - legends.legend_width(width, height, self.legend_keys), height - int(min(foot, height / 4))

    def _nothing(self) -> ResolvedObject:
        cloud = PointCloud(torch.zeros(0, 3, dtype=torch.float32, device=self.device))
        item = SceneObject(cloud, 1.0, Material())
        return ResolvedObject(item, alone(item, self.origin, self.memo), self.memo)


class ResolvedScene(Arrangement):
    def __init__(self, scene: SceneDescription) -> None:
        super().__init__(scene)
        check_lights(scene)
        if not isinstance(scene.blend, AlphaBlend | None) and {o.primitive for o in self.objects} == {"gaussians"}:
            raise ValueError(f"Gaussians are drawn with AlphaBlend(), so blend must be that or None, got {scene.blend}")
        self.layers = layers_of(self.drawn, scene.blend, scene.antialias)
        self.lights, self.background, self.ground_fade = scene.lights, scene.background, scene.ground_fade
        self.exposure, self.tone_map = scene.exposure, scene.tone_map
        self.ambient_occlusion, self.eye_dome = scene.ambient_occlusion, scene.eye_dome
        self._camera = scene.camera

    @property
    def camera(self) -> Camera:
        """The scene's own, or else one that frames the objects."""
        return self._camera or self.default_camera

    @cached_property
    def default_camera(self) -> Camera:
        return self.framing(*framing.DEFAULT_SIZE)


def _tensors_of(objects: Sequence[SceneObject]) -> Iterator[Tensor]:
    for item in objects:
        yield from (item.cloud.origin, *point_fields(item.cloud).values())
