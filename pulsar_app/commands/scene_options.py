"""The options that `pulsar-render` and `pulsar-view` share. Each sets a field of the scene, over its file's value."""

import argparse
import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pulsar_app.commands import option_values as values
from pulsar_app.model import rays
from pulsar_app.scene import ColorBy, EnvironmentLight, Scene, SceneObject, load_scene
from pulsar_app.scene.description.materials import COORDINATES, with_colormap
from pulsar_app.scene.description.selection import Wanted
from pulsar_app.scene.files import is_scene_file
from pulsar_app.scene.palettes import suitable_colormap
from pulsar_app.scene.resolved.defaults import DEFAULTS
from pulsar_app.scene.resolved.framing import DEFAULT_SIZE, angles_of
from pulsar_app.scene.resolved.scene import resolve
from pulsar_app.shading.panoramas import load_environment

Size = tuple[int, int]

_SURVEY_SUFFIXES = (".las", ".laz", ".e57", ".ptx")


def add_scene_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("colour, size and light").add_argument
    add("--color", type=values.color, action="append", help="such as teal or '#e07020'; or repeated, for each file")
    add("--color-by", metavar="NAME", help="an attribute, such as classification or intensity, or height, x, y or z")
    add("--colormap", type=values.colormap, metavar="NAME", help="such as viridis; for labels, tab10 or asprs")
    add("--range", type=float, nargs=2, metavar=("LOW", "HIGH"), help="the values at the colour map's ends")
    add("--names", type=values.label_names, metavar="A,B", help="of the labels 0, 1, ... in the legend; or 12=A,13=B")
    add("--radius", type=values.radius, help="a length, pixels such as 2px, or 'spacing' to close the gaps")
    add("--unlit", action=argparse.BooleanOptionalAction, help="show the colours as they are, without shading")
    add("--environment", type=Path, metavar="FILE", help="light the scene with this .hdr or .exr panorama alone")

    add = parser.add_argument_group("view").add_argument
    add("--up", type=values.direction, metavar="AXIS", help="x, y, z, -x, -y or -z")
    add("--azimuth", type=float, metavar="DEGREES", help="about the up axis: 0 is from the front, and 90 from +x")
    add("--elevation", type=float, metavar="DEGREES", help="above the horizon: 90 is from straight above")
    add("--orthographic", action="store_true", help="without perspective, as for a plan or a section")
    add("--background", type=values.background, metavar="COLOR", help="a colour, 'environment' or 'none'")
    add("--ground", action=argparse.BooleanOptionalAction, help="show a shadow on the floor")
    add("--legend", action=argparse.BooleanOptionalAction, help="a legend or colour bar; if orthographic, a scale bar")

    add = parser.add_argument_group("which points").add_argument
    add("--clip", type=float, nargs=6, metavar=("X0", "Y0", "Z0", "X1", "Y1", "Z1"), help="keep those in this box")
    add(
        "--only",
        type=values.attribute_filter,
        action="append",
        metavar="NAME=V,V",
        help="values, or LOW..HIGH, to keep",
    )
    add("--max-points", type=values.count, metavar="N", help="read at most this many, from all the files together")
    add("--columns", metavar="NAMES", help="of a text, NumPy or .bin file, such as x,y,z,label")


def scene_from(options: argparse.Namespace, paths: Sequence[Path], size: Size | None = None) -> Scene:
    """The files as one scene. `size` is that of the camera, if the options ask for a new one."""
    scene = load_scene(list(paths), options.device, **reading_options(options, paths))
    apply_options(scene, options, size)
    return scene


def reading_options(options: argparse.Namespace, paths: Sequence[Path]) -> dict[str, Any]:
    """The keywords for `load_scene`.

    Of files that may be large, only the clip box is read, so that the budget of points goes to it. A scene file may
    move its objects, so its box is no box in their files.
    """
    are_large = options.max_points or all(path.is_dir() or path.suffix.lower() in _SURVEY_SUFFIXES for path in paths)
    reads_box = options.clip and are_large and not any(map(is_scene_file, paths))
    bounds = _corners(options.clip) if reads_box else None
    return {"columns": options.columns, "max_points": options.max_points, "bounds": bounds}


def apply_options(scene: Scene, options: argparse.Namespace, size: Size | None = None) -> None:
    moves_camera = changes_view(options)
    may_move = moves_camera or options.clip or options.only
    has_default_lights = may_move and repr(scene.lights) == repr(DEFAULTS["lights"](scene))
    _select(scene, options)
    _set_sizes(scene, options)
    _set_materials(scene, options)
    for name in ("up", "background", "ground", "legend"):
        if (value := getattr(options, name)) is not None:
            setattr(scene, name, value)
    if moves_camera:
        set_camera(scene, options, size)
    if has_default_lights:  # they stand behind the camera, so they move with it
        scene.lights = DEFAULTS["lights"](scene)
    if options.environment:
        _light_by_panorama(scene, options.environment)
    is_to_scale = scene.camera is not None and scene.camera.projection == "orthographic"
    if options.legend and not is_to_scale and not resolve(scene).legend_keys:
        warnings.warn("--legend has nothing to show; add --color-by, or --orthographic for a scale bar", stacklevel=1)


def changes_view(options: argparse.Namespace) -> bool:
    return options.orthographic or any(value is not None for value in (options.up, options.azimuth, options.elevation))


def _select(scene: Scene, options: argparse.Namespace) -> None:
    if options.clip and any(item.source and item.source.was_in_degrees for item in scene.objects):
        for item in scene.objects:  # the scene is in metres, so it cannot take the box
            _cut(item, _corners(options.clip))
    elif options.clip:
        scene.clip = _corners(options.clip)
    given: dict[str, list[Wanted]] = {}
    for name, wanted in options.only or []:
        given.setdefault(name, []).extend(wanted)
    for name in given:
        _having(scene, name, "--only", "shown whole")
    scene.only = {**scene.only, **given}
    if (options.clip or given) and not any(item.is_drawn for item in resolve(scene).objects):
        used = [f"--{name}" for name in ("clip", "only") if getattr(options, name)]
        raise ValueError(f"no point is left by {' and '.join(used)}")


def _cut(item: SceneObject, box: tuple[tuple[float, ...], ...]) -> None:
    """Leaves the points that its file has within the box."""
    cloud, source = item.cloud, item.source
    if source and source.bounds is None:  # or only those were read
        places = cloud.positions + cloud.origin.to(cloud.device)
        if source.was_in_degrees:
            places[:, 0], places[:, 1] = cloud.attributes["longitude"], cloud.attributes["latitude"]
        low, high = places.new_tensor(box)
        item.cloud = cloud[((low <= places) & (places <= high)).all(1)]


def _set_sizes(scene: Scene, options: argparse.Namespace) -> None:
    for item in scene.objects if options.radius is not None else []:
        item.radius, item.radius_scale = options.radius, 1.0


def _set_materials(scene: Scene, options: argparse.Namespace) -> None:
    colors = _plain_colors(scene, options) if options.color else _color_maps(scene, options)
    if colors or options.unlit is not None:
        for item in scene.objects:
            # New colours hold no light of their own, as captured ones do.
            was_captured = item in colors and item.material.color is None
            unlit = item.material.unlit and not was_captured if options.unlit is None else options.unlit
            item.material = replace(item.material, color=colors.get(item, item.material.color), unlit=unlit)
        if not any(item.material.unlit for item in scene.objects):
            scene.eye_dome = DEFAULTS["eye_dome"](scene)


def _light_by_panorama(scene: Scene, file: Path) -> None:
    scene.lights = [EnvironmentLight(load_environment(file).to(scene.device), shadows=True)]
    if not isinstance(scene.background, str) and all(item.material.unlit for item in scene.objects if item.visible):
        warnings.warn(
            f"{file} lights nothing, since every object is unlit; add --no-unlit, or --background environment. "
            "Open a fit of materials by its folder, and not by its PLY",
            stacklevel=1,
        )


def _plain_colors(scene: Scene, options: argparse.Namespace) -> dict[SceneObject, Any]:
    if options.color_by or options.colormap or options.range or options.names:
        raise ValueError("--color cannot go with --color-by, --colormap, --range or --names")
    if len(options.color) not in (1, count := len(scene.objects)):
        raise ValueError(f"give --color once, or once for each of the {count} objects, not {len(options.color)} times")
    return dict(zip(scene.objects, options.color * count, strict=False))


def _color_maps(scene: Scene, options: argparse.Namespace) -> dict[SceneObject, Any]:
    """Without --color-by, the other options change the maps that there are, or else colour by height."""
    changes = {"colormap": options.colormap, "range": options.range and tuple(options.range), "names": options.names}
    if not options.color_by and not any(changes.values()):
        return {}
    mapped = {item: color for item in scene.objects if isinstance(color := item.material.color, ColorBy)}
    if mapped and not options.color_by:
        if options.colormap:  # what was set for the old map may not suit the new one
            mapped = {item: with_colormap(by, options.colormap) for item, by in mapped.items()}
        return {item: replace(by, **{k: v for k, v in changes.items() if v}) for item, by in mapped.items()}
    if options.names and not (options.color_by or options.colormap):
        raise ValueError("--names is for labels; add --color-by, with the attribute that holds them")
    name = options.color_by or "height"
    objects = scene.objects if name in COORDINATES else _having(scene, name, "--color-by", "left as it is")
    if not options.colormap:
        columns = [item.cloud.attributes[name] for item in objects if name in item.cloud.attributes]
        changes["colormap"] = "viridis" if options.range else suitable_colormap(name, columns, bool(options.names))
    return dict.fromkeys(objects, ColorBy(name, **changes))


def _having(scene: Scene, attribute: str, option: str, otherwise: str) -> list[SceneObject]:
    """The objects that have an attribute. It is an error if none has."""
    objects = [item for item in scene.objects if attribute in item.cloud.attributes]
    if not objects:
        known = ", ".join(dict.fromkeys(name for item in scene.objects for name in item.cloud.attributes))
        raise ValueError(f"{option}: the points have no attribute {attribute!r}; they have {known or 'none'}")
    for item in scene.objects:
        if item not in objects:
            warnings.warn(f"{item.name or 'an object'} has no {attribute!r}, so it is {otherwise}", stacklevel=1)
    return objects


def set_camera(scene: Scene, options: argparse.Namespace, size: Size | None) -> None:
    """Frames the objects again. What the options do not say stays as the scene's camera has it."""
    azimuth, elevation, projection = options.azimuth, options.elevation, "perspective"
    if (camera := scene.camera) is not None:
        size, projection = size or (camera.width, camera.height), camera.projection
        if options.up is None:
            old_azimuth, old_elevation = angles_of(-rays.forward(camera).cpu(), scene.up)
            azimuth = old_azimuth if azimuth is None else azimuth
            elevation = old_elevation if elevation is None else elevation
    projection = "orthographic" if options.orthographic else projection
    scene.camera = scene.framing(*size or DEFAULT_SIZE, azimuth=azimuth, elevation=elevation, projection=projection)


def _corners(numbers: Sequence[float]) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Any two opposite corners, as the low and the high one."""
    if any(map(math.isnan, numbers)):
        raise ValueError("--clip needs six numbers, got nan")
    return tuple(map(min, numbers[:3], numbers[3:])), tuple(map(max, numbers[:3], numbers[3:]))
