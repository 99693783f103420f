"""From a scene file to a Scene."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from pulsar_app.errors import FileFormatError
from pulsar_app.model.blends import AlphaBlend, NearestBlend, SoftmaxBlend
from pulsar_app.model.camera import Camera
from pulsar_app.points import PointCloud
from pulsar_app.points.files import is_sog_folder
from pulsar_app.points.sampling import MOST_SAMPLES
from pulsar_app.points.unnamed import checked_names
from pulsar_app.scene.description.lights import AmbientLight, DirectionalLight, EnvironmentLight, Light, PointLight
from pulsar_app.scene.description.materials import COORDINATES, ColorBy, Material
from pulsar_app.scene.description.objects import INLINE, SceneObject, Source
from pulsar_app.scene.files import schema
from pulsar_app.scene.files.cameras import camera_from_entry
from pulsar_app.scene.files.parsing import parse
from pulsar_app.scene.files.sources import Overrides, as_box, load_source, load_sources, warn_of_differing_systems
from pulsar_app.scene.memo import Memo
from pulsar_app.scene.resolved.choices import ObjectChoices
from pulsar_app.scene.resolved.context import alone
from pulsar_app.scene.resolved.defaults import default_lights
from pulsar_app.scene.resolved.placement import nearby_origin
from pulsar_app.scene.resolved.scene import Arrangement
from pulsar_app.scene.scene import Scene
from pulsar_app.shading.panoramas import load_environment

BLENDS = {"softmax": SoftmaxBlend, "alpha": AlphaBlend, "nearest": NearestBlend}
LIGHTS = {
    "directional": DirectionalLight,
    "point": PointLight,
    "ambient": AmbientLight,
    "environment": EnvironmentLight,
}
OBJECT_SETTINGS = ("name", "radius_scale", "scale", "rotation", "translation", "visible")
SCENE_SETTINGS = ("background", "exposure", "tone_map", "ambient_occlusion", "eye_dome", "ground", "antialias")


def read_scene(file: Path, device: torch.device, overrides: Overrides) -> Scene:
    try:
        return _scene(parse(file), file.resolve().parent, device, overrides)
    except ValueError as error:
        raise FileFormatError(f"cannot read {file}: {error}") from error


def _scene(entry: schema.Scene, folder: Path, device: torch.device, overrides: Overrides) -> Scene:
    if sum(item.samples or 0 for item in entry.objects) > MOST_SAMPLES:
        raise ValueError(f"objects: they ask for more than {MOST_SAMPLES:,} samples in all")
    loaded = _load_files(entry.objects, folder, device, overrides)
    objects = []
    for index, item in enumerate(entry.objects):
        with _at(f"objects[{index}]"):
            source, cloud = loaded[index] if item.spheres is None else (INLINE, _inline_cloud(item.spheres).to(device))
            objects.append(_object(item, source, cloud))
    warn_of_differing_systems([item for item in objects if item.scale == 1 and not any(item.translation)])
    blend = None if entry.blend is None else BLENDS[entry.blend.type](**entry.blend.model_dump(exclude={"type"}))
    scene = Scene(objects, [], blend=blend, **_settings(entry, SCENE_SETTINGS))
    scene.legend, scene.ground_fade = entry.legend, _fades_ground(entry)
    with _at("clip"):
        scene.clip = entry.clip  # type: ignore[assignment]
    if up := entry.up or getattr(entry.camera, "up", None):
        with _at("up" if entry.up else "camera.up"):
            scene.up = tuple(up)

    with _at("only"):
        scene.only = entry.only  # type: ignore[assignment]
        arrangement = Arrangement(scene)

    def camera(key: str, view: schema.Camera) -> Camera:
        with _at(key):
            return camera_from_entry(view, arrangement)

    scene.camera = None if entry.camera is None else camera("camera", entry.camera)
    scene.cameras = [camera(f"cameras[{index}]", view) for index, view in enumerate(entry.cameras)]
    if entry.lights is None:
        scene.lights = default_lights(scene)
    for index, light in enumerate(entry.lights or []):
        with _at(f"lights[{index}]"):
            scene.lights.append(_light(light, folder, scene.origin, device))
    return scene


def _fades_ground(entry: schema.Scene) -> bool:
    """Release 0.1 had no fade, and a saved scene keeps its look. Such a file has every key of that time."""
    was_saved = {*SCENE_SETTINGS, "version", "up", "camera", "cameras", "lights", "blend"} <= entry.model_fields_set
    return not (was_saved and entry.ground) if entry.ground_fade is None else entry.ground_fade


def _load_files(
    entries: list[schema.Object], folder: Path, device: torch.device, overrides: Overrides
) -> dict[int, tuple[Source, PointCloud]]:
    """By the index of each object that names a file. Those that read a file in the same way share a cloud."""
    sources = {}
    for index, entry in enumerate(entries):
        if entry.points is not None:
            with _at(f"objects[{index}]"):
                sources[index] = _source(entry, entry.points, folder)
    distinct = list(dict.fromkeys(sources.values()))

    def load(at: int, source: Source) -> PointCloud:
        with _at(f"objects[{next(index for index in sources if sources[index] == distinct[at])}].points"):
            return load_source(source).to(device)

    loaded = dict(zip(distinct, load_sources(distinct, overrides, load), strict=True))
    return {index: loaded[source] for index, source in sources.items()}


def _source(entry: schema.Object, name: str, folder: Path) -> Source:
    with _at("points"):
        path = _located(folder, name)
    with _at("columns"):
        columns = None if entry.columns is None else tuple(checked_names(entry.columns))
    with _at("bounds"):
        return Source(path, entry.samples, columns, entry.max_points, as_box(entry.bounds) if entry.bounds else None)


def _object(entry: schema.Object, source: Source, cloud: PointCloud) -> SceneObject:
    settings = _settings(entry, ("normals", "primitive", *OBJECT_SETTINGS))
    with _at("radius"):  # the one key that the schema leaves to the object to check
        item = SceneObject(cloud, entry.radius, source=source, **settings)
    memo = Memo(item)
    resolved = ObjectChoices(item, alone(item, cloud.origin.cpu(), memo), memo)
    _ = resolved.normals, resolved.radius  # so that a mistake is reported with its key, and not when drawing
    if entry.material is not None:
        with _at("material"):
            item.material = _material(entry.material, resolved)
    return item


def _material(entry: schema.Material, item: ObjectChoices) -> Material:
    settings = _settings(entry, ("color", "roughness", "metallic", "unlit"))
    for key, value in settings.items():
        with _at(key):
            if isinstance(value, schema.ColorBy):
                names: Any = value.names
                names = {int(label): text for label, text in names.items()} if isinstance(names, dict) else names
                settings[key] = ColorBy(**_settings(value, ("attribute", "colormap", "range")), names=names)
                value = None if value.attribute in COORDINATES else value.attribute
            if isinstance(value, str):
                item.attribute(value)
    return Material(**settings)


def _inline_cloud(entry: schema.Spheres) -> PointCloud:
    positions = torch.tensor(entry.positions, dtype=torch.float64).reshape(-1, 3)
    origin = nearby_origin(positions)
    lists = entry.model_dump(exclude={"positions", "attributes"})
    values: dict[str, Any] = {name: torch.tensor(rows, dtype=torch.float32) for name, rows in lists.items() if rows}
    attributes = {name: torch.tensor(rows, dtype=torch.float64) for name, rows in entry.attributes.items()}
    return PointCloud((positions - origin).float(), attributes=attributes, origin=origin, **values)


def _light(entry: schema.Light, folder: Path, origin: Tensor, device: torch.device) -> Light:
    settings = _settings(entry, tuple(key for key in type(entry).model_fields if key != "type"))
    if isinstance(entry, schema.PointLight):
        settings["position"] = tuple(a - b for a, b in zip(entry.position, origin.tolist(), strict=True))
    if isinstance(entry, schema.EnvironmentLight) and entry.image is not None:
        with _at("image"):
            source = _located(folder, entry.image)
            settings |= {"image": load_environment(source).to(device), "source": source}
    return LIGHTS[entry.type](**settings)


def _settings(entry: schema.Entry, keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value := getattr(entry, key), list) else value for key in keys}


def _located(folder: Path, name: str) -> Path:
    for spelling in (name, name.replace("\\", "/")):  # as written on Windows
        if (path := folder / spelling).is_file() or is_sog_folder(path):
            return path.resolve()
    raise ValueError(f"there is no file {folder / name}")


class _KeyedError(ValueError):
    """Its message starts with a key's path."""


@contextmanager
def _at(key: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, OSError) as error:
        raise _KeyedError(f"{key}{'.' if isinstance(error, _KeyedError) else ': '}{error}") from error
