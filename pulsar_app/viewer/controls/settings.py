"""The panel's sections that edit the scene."""

import math
from collections.abc import Iterator
from dataclasses import replace

from torch import Tensor

from pulsar_app.model.blends import AlphaBlend, Blend, NearestBlend, SoftmaxBlend
from pulsar_app.scene import ColorBy, SceneObject
from pulsar_app.scene.description.lights import DirectionalLight, EnvironmentLight, Light, PointLight
from pulsar_app.scene.description.materials import COORDINATES, with_colormap
from pulsar_app.scene.description.objects import PRIMITIVES
from pulsar_app.scene.palettes import ASPRS, suitable_colormap
from pulsar_app.scene.resolved.choices import CLAY
from pulsar_app.shading.color import TONE_MAPS
from pulsar_app.shading.vectors import level_axes
from pulsar_app.viewer.controls.fields import PER_POINT, Fields
from pulsar_app.viewer.controls.kinds import Choice, Control, Interval, Section, Slider, Switch
from pulsar_app.viewer.state.orbit import as_array
from pulsar_app.viewer.state.pictures import Picture
from pulsar_app.viewer.state.stage import Stage

_BLENDS: dict[str, Blend | None] = {
    "automatic": None,
    "softmax": SoftmaxBlend(),
    "alpha": AlphaBlend(),
    "nearest": NearestBlend(),
}
_BACKGROUNDS = {"colour": (1.0, 1.0, 1.0), "environment": "environment", "none": None}
_COLORMAPS = (
    "viridis",
    "turbo",
    "plasma",
    "inferno",
    "cividis",
    "coolwarm",
    "terrain",
    "gray",
    "tab10",
    "tab20",
    "asprs",
)
_PIXEL_RADII = ("1px", "2px", "4px")
_OWN_COLORS, _ONE_COLOR, _BY = "its own", "one colour", "by "


def objects(stage: Stage, picture: Picture | None) -> Iterator[Control]:
    for number, item in enumerate(stage.scene.objects):
        fields = Fields(stage, item)
        controls = [
            _primitive(stage, item),
            _radius(stage, item),
            fields.slider("Size ×", "radius_scale", 0.1, 5),
            *_color(stage, item, picture.color_ranges.get(number) if picture else None),
            *_material(stage, item),
        ]
        visible = fields.switch("Visible", "visible")
        yield Section(item.name or f"object {number}", controls, opened=number == 0, switch=visible)


def _primitive(stage: Stage, item: SceneObject) -> Choice:
    def set_primitive(primitive: str) -> None:
        if not isinstance(stage.scene.blend, AlphaBlend):  # Gaussians take no other
            stage.scene.blend = None
        stage.edit(item, "primitive", primitive)

    return Choice("Primitive", item.primitive, set_primitive, PRIMITIVES)


def _radius(stage: Stage, item: SceneObject) -> Choice:
    radius, stored = item.radius, ["stored"] * (item.cloud.radii is not None)
    if not isinstance(radius, str):
        radius = PER_POINT if isinstance(radius, Tensor) and radius.numel() > 1 else f"{float(radius):.4g}"
    return Choice("Radius", radius, Fields(stage, item).setter("radius"), ["auto", *stored, "spacing", *_PIXEL_RADII])


def _color(stage: Stage, item: SceneObject, drawn_range: tuple[float, float] | None) -> Iterator[Control]:
    cloud, color, fields = item.cloud, item.material.color, Fields(stage, item.material)
    set_color, has_own = fields.setter("color"), cloud.colors is not None or cloud.harmonics is not None

    def choose(option: str) -> None:
        if option.startswith(_BY):
            name = option.removeprefix(_BY)
            colormap = suitable_colormap(name, [cloud.attributes[name]]) if name in cloud.attributes else _COLORMAPS[0]
            set_color(ColorBy(name, colormap))
        else:
            set_color(CLAY if option == _ONE_COLOR else None)

    if isinstance(color, ColorBy):
        current = _BY + color.attribute
    elif isinstance(color, Tensor) and color.ndim == 2:
        current = PER_POINT
    else:
        current = _OWN_COLORS if color is None and has_own else _ONE_COLOR
    names = dict.fromkeys([*COORDINATES, *(name for name, values in cloud.attributes.items() if values.ndim == 1)])
    yield Choice("Colour", current, choose, [*[_OWN_COLORS] * has_own, _ONE_COLOR, *(_BY + name for name in names)])

    if current == _ONE_COLOR:
        yield fields.color("", "color", default=CLAY)
    if isinstance(color, ColorBy):
        yield Choice("Colour map", color.colormap, lambda name: set_color(with_colormap(color, name)), _COLORMAPS)
        if (ends := color.range or drawn_range) and color.colormap != ASPRS:
            yield Interval("Range", (ends[0], ends[1]), lambda ends: set_color(replace(color, range=ends, names=None)))


def _material(stage: Stage, item: SceneObject) -> Iterator[Control]:
    fields = Fields(stage, item.material)
    yield fields.switch("Unlit", "unlit")
    if not item.material.unlit:
        yield from _material_value(fields, item, "roughness")
        yield from _material_value(fields, item, "metallic")
        stored = ["stored"] * (item.cloud.normals is not None)
        yield Fields(stage, item).choice("Normals", "normals", ["auto", *stored, "estimated", "spheres"])


def _material_value(fields: Fields, item: SceneObject, name: str) -> Iterator[Control]:
    """A fit of materials keeps one for each point, in an attribute of this name. A slider can take its place."""
    own, value, set_value = item.cloud.attributes.get(name), getattr(item.material, name), fields.setter(name)
    if own is not None and own.ndim == 1 and not isinstance(value, Tensor):

        def use_own(on: bool) -> None:
            set_value(name if on else float(own.float().nanmedian().nan_to_num().clamp(0, 1)))

        yield Switch(f"Its own {name}", value == name, use_own)
        if value == name:
            return
    yield fields.slider(name.capitalize(), name, 0, 1)


def blend(stage: Stage, picture: Picture | None) -> Iterator[Control]:
    """Only spheres have a choice of blends."""
    if picture is None or picture.sphere_blend is None:
        return
    scene, set_blend = stage.scene, Fields(stage, stage.scene).setter("blend")
    in_use = scene.blend or picture.sphere_blend

    def choose(name: str) -> None:
        set_blend(in_use if type(in_use) is type(_BLENDS[name]) else _BLENDS[name])

    current = next(name for name, each in _BLENDS.items() if type(each) is type(scene.blend))
    yield Choice("Kind", current, choose, list(_BLENDS))
    if isinstance(softmax := in_use, SoftmaxBlend):

        def set_gamma(gamma: float) -> None:
            set_blend(replace(softmax, gamma=gamma))

        yield Slider("Gamma", softmax.gamma, set_gamma, 1e-5, 1, 1e-5, logarithmic=True)


def lights(stage: Stage) -> Iterator[Control]:
    for light in stage.scene.lights:
        yield Section(type(light).__name__.removesuffix("Light"), list(_light(stage, light)))


def _light(stage: Stage, light: Light) -> Iterator[Control]:
    fields = Fields(stage, light)
    if isinstance(light, PointLight):
        # The intensity that it needs grows with the square of the scene's size, so the slider is relative to that.
        unit, set_intensity = stage.bounds.radius**2, fields.setter("intensity")
        relative = float(light.intensity) / unit
        yield Slider("Intensity", relative, lambda value: set_intensity(value * unit), 0, 1e3, logarithmic=True)
    else:
        yield fields.slider("Intensity", "intensity", 0, 10)
    yield fields.color("Colour", "color")
    if isinstance(light, EnvironmentLight):
        yield fields.slider("Rotation", "rotation", -180, 180, 1)
    if isinstance(light, DirectionalLight):
        yield from _direction(stage, light)
    if isinstance(light, DirectionalLight | PointLight | EnvironmentLight):
        yield fields.switch("Shadows", "shadows")


def _direction(stage: Stage, light: DirectionalLight) -> Iterator[Control]:
    """Where the light comes from, in degrees about the scene's up axis and above its horizon."""
    axes = as_array(level_axes(stage.scene.up))
    right, up, back = -axes @ as_array(light.direction)
    azimuth, elevation = math.degrees(math.atan2(right, back)), math.degrees(math.atan2(up, math.hypot(right, back)))

    def aim(azimuth: float, elevation: float) -> None:
        around, above = math.radians(azimuth), math.radians(elevation)
        toward = [math.cos(above) * math.sin(around), math.sin(above), math.cos(above) * math.cos(around)]
        stage.edit(light, "direction", tuple((-axes.T @ toward).tolist()))

    yield Slider("Azimuth", azimuth, lambda degrees: aim(degrees, elevation), -180, 180, 1)
    yield Slider("Elevation", elevation, lambda degrees: aim(azimuth, degrees), -89, 89, 1)


def effects(stage: Stage) -> Iterator[Control]:
    fields, background = Fields(stage, stage.scene), stage.scene.background
    yield fields.slider("Exposure", "exposure", -5, 5)
    yield fields.choice("Tone map", "tone_map", list(TONE_MAPS))
    yield fields.slider("Occlusion", "ambient_occlusion", 0, 4)
    yield fields.slider("Eye dome", "eye_dome", 0, 4)
    kind = "none" if background is None else "environment" if isinstance(background, str) else "colour"
    yield Choice("Background", kind, lambda name: fields.setter("background")(_BACKGROUNDS[name]), list(_BACKGROUNDS))
    if kind == "colour":
        yield fields.color("", "background")
    yield fields.switch("Ground shadows", "ground")
    yield fields.switch("Legend", "legend")
