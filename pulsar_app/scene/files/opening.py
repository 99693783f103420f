"""A scene from point files alone."""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import torch

from pulsar_app.errors import FileFormatError
from pulsar_app.model.blends import NearestBlend
from pulsar_app.points import PointCloud
from pulsar_app.points.files import format_of, is_point_file
from pulsar_app.points.sampling import MOST_SAMPLES, sample_if_surface
from pulsar_app.points.table import RESIDUAL
from pulsar_app.scene.description.materials import Material, is_surveyed
from pulsar_app.scene.description.objects import SceneObject, Source
from pulsar_app.scene.files.sources import Overrides, load_source, load_sources, warn_of_differing_systems
from pulsar_app.scene.resolved.objects import ResolvedObject
from pulsar_app.scene.resolved.scene import Arrangement
from pulsar_app.scene.scene import Scene
from pulsar_app.scene.spacing import ball_radius
from pulsar_app.scene.subsets import FEW_POINTS

_TEXTURED_SUFFIXES = (".obj", ".glb", ".gltf")
_MESH_ONLY_SUFFIXES = (*_TEXTURED_SUFFIXES, ".off", ".stl")
_MESH_SUFFIXES = (".ply", *_MESH_ONLY_SUFFIXES)
_COMMON_SUFFIXES = (".txt", ".csv", ".tsv", ".asc", ".bin", ".npy", ".npz")  # which files of other things have too
_MESH_SAMPLES = 200_000
_METRES_PER_DEGREE = 111_320.0


@contextmanager
def _each_warning_once() -> Iterator[None]:
    """A mesh is read twice, for its vertices and for its surface, and both readings say much the same."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        yield
    for warning in {str(warning.message): warning for warning in caught}.values():
        warnings.warn_explicit(warning.message, warning.category, warning.filename, warning.lineno)


@_each_warning_once()
def open_points(paths: Sequence[Path], device: torch.device, overrides: Overrides) -> Scene:
    """An object for each file, and for each point file in a folder."""
    files = list(dict.fromkeys(file for path in paths for file in _parts_of_scene(path)))
    unreadable = []

    def load(index: int, source: Source) -> PointCloud:
        try:
            return load_source(source._replace(path=files[index]))  # so that messages name it as the user did
        except FileFormatError as error:
            if files[index] in paths or files[index].suffix.lower() not in _COMMON_SUFFIXES:
                raise
            unreadable.append(error)
            return PointCloud(torch.zeros(0, 3))

    loaded = load_sources([Source(file.resolve()) for file in files], overrides, load)
    if len(unreadable) == len(files):
        raise FileFormatError(f"{_no_scene_in(paths[0], 'no point file')} ({unreadable[0]})") from unreadable[0]
    for error in unreadable:
        warnings.warn(f"left a file out of the scene: {error}", stacklevel=3)
    objects = [_object(file, *pair) for file, pair in zip(files, loaded, strict=True)]
    objects = [item for item in objects if len(item.cloud)] or objects[:1]
    warn_of_differing_systems(objects)

    latitude = next(
        (_latitude(item.cloud) for item in objects if item.cloud.units == "degree" and len(item.cloud)), None
    )
    for item in objects:
        if item.cloud.units == "degree" and latitude is not None and item.source:
            item.cloud, item.source = _in_metres(item.cloud, latitude), item.source._replace(was_in_degrees=True)
        item.cloud = item.cloud.to(device)

    item, cloud = objects[0], objects[0].cloud
    if len(objects) == 1 and 1 < len(cloud) <= FEW_POINTS and cloud.radii is not None:
        radius = ball_radius(cloud.positions)
        if cloud.radii.max() < radius / 4:  # a few specks, which would leave the picture blank
            item.radius, item.material, item.normals = radius, Material(), "spheres"
            return Scene([item], blend=NearestBlend())
    scene = Scene(objects)
    scene.ground = all(map(_is_loose_shape, Arrangement(scene).objects))
    return scene


def _is_loose_shape(item: ResolvedObject) -> bool:
    """Separate balls seem to float unless they cast a shadow. A survey is its own ground."""
    is_few = len(item.cloud) <= FEW_POINTS and item.cloud.radii is None
    return not is_surveyed(item.cloud) and (is_few or item.visible_spacing is not None)


def point_files(path: Path) -> list[Path]:
    """A file itself, or the point files that lie directly in a folder."""
    if not path.is_dir() or is_point_file(path):
        return [path]
    files = sorted(file for file in path.iterdir() if is_point_file(file) and not file.name.startswith("."))
    if not files:
        raise FileFormatError(_no_scene_in(path, "no point file"))
    return files


def _parts_of_scene(path: Path) -> list[Path]:
    """The tiles in a folder fit together. Its meshes are separate models, which would lie in one another."""
    files = point_files(path)
    if files != [path] and all(file.suffix.lower() in _MESH_ONLY_SUFFIXES for file in files):
        raise FileFormatError(_no_scene_in(path, "only meshes"))
    return files


def _no_scene_in(folder: Path, contents: str) -> str:
    return f"{folder} is a folder with no scene.json and {contents}; give a scene or a point file"


def _object(file: Path, source: Source, cloud: PointCloud) -> SceneObject:
    if source.bounds is None and len(cloud) != source.max_points and _wants_sampling(file, cloud):
        samples = min(max(_MESH_SAMPLES, len(cloud)), MOST_SAMPLES)
        try:
            if (surface := sample_if_surface(file, min(samples, source.max_points or samples))) is not None:
                cloud, source = surface, source._replace(samples=samples)
        except FileFormatError as error:
            warnings.warn(f"showing only the vertices of a mesh: {error}", stacklevel=3)
    normals = "auto" if len(cloud) > FEW_POINTS or cloud.scales is not None else "spheres"
    return SceneObject(cloud, normals=normals, name=file.stem, source=source)


def _wants_sampling(file: Path, vertices: PointCloud) -> bool:
    """Whether any faces would show more than the vertices do: these are few, or their colours may be in a texture."""
    suffix = file.suffix.lower()
    if suffix not in _MESH_SUFFIXES or vertices.radii is not None:
        return False
    return len(vertices) < _MESH_SAMPLES or (vertices.colors is None and _may_have_texture(file))


def _may_have_texture(file: Path) -> bool:
    """Most large PLYs are clouds, which are not worth reading twice."""
    suffix = file.suffix.lower()
    return format_of(file).has_texture(file) if suffix == ".ply" else suffix in _TEXTURED_SUFFIXES


def _latitude(cloud: PointCloud) -> float:
    return float(cloud.origin[1] + cloud.positions[:, 1].median())


def _in_metres(cloud: PointCloud, latitude: float) -> PointCloud:
    """Longitude and latitude on a plane that touches the globe at that latitude, which is good enough to look at."""
    middle = cloud.positions.median(0).values
    factors = cloud.origin.new_tensor([_METRES_PER_DEGREE * math.cos(math.radians(latitude)), _METRES_PER_DEGREE, 1])
    degrees = dict(zip(("longitude", "latitude"), (cloud.positions[:, :2] + cloud.origin[:2]).T, strict=True))
    return replace(
        cloud,
        positions=(cloud.positions - middle) * factors.float(),
        origin=(cloud.origin + middle) * factors,
        attributes=degrees | {name: values for name, values in cloud.attributes.items() if name != RESIDUAL},
        units="m",
        crs=None,
        las_layout=None,
    )
