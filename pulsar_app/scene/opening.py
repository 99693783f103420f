"""A scene from a point file alone."""

import math
import warnings
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import torch

from pulsar_app.errors import FileFormatError
from pulsar_app.model.blends import NearestBlend
from pulsar_app.points import PointCloud, load_points, sample_surface
from pulsar_app.scene.materials import Material
from pulsar_app.scene.model import Scene
from pulsar_app.scene.objects import FEW_POINTS, SceneObject, Source, ball_radius

_MESH_SUFFIXES = (".ply", ".obj", ".off", ".stl", ".glb")
_MESH_SAMPLES = 200_000
_METRES_PER_DEGREE = 111_320.0


def open_points(file: Path, device: torch.device) -> Scene:
    cloud, source = load_points(file), Source(file.resolve())
    if file.suffix.lower() in _MESH_SUFFIXES and len(cloud) < _MESH_SAMPLES and cloud.radii is None:
        with suppress(FileFormatError), warnings.catch_warnings():  # it may have no faces
            warnings.filterwarnings("ignore", ".*(not finite|ignored .* bytes|are degrees)")  # said once already
            cloud, source = sample_surface(file, _MESH_SAMPLES), Source(file.resolve(), _MESH_SAMPLES)
    if cloud.units == "degree":
        cloud = _in_metres(cloud)
    normals = "auto" if len(cloud) > FEW_POINTS else "spheres"
    item = SceneObject(cloud.to(device), normals=normals, name=file.stem, _source=source)
    if 1 < len(cloud) <= FEW_POINTS and cloud.radii is not None:
        radius = ball_radius(cloud.positions)
        if cloud.radii.max() < radius / 4:  # a few specks, which would leave the picture blank
            item.radius, item.material = radius, Material()
            return Scene([item], blend=NearestBlend())
    return Scene([item])


def load_source(source: Source) -> PointCloud:
    assert source.path is not None
    return load_points(source.path) if source.samples is None else sample_surface(source.path, source.samples)


def _in_metres(cloud: PointCloud) -> PointCloud:
    """Longitude and latitude on a plane that touches the globe at the cloud, which is good enough to look at."""
    middle = cloud.positions.median(0).values
    latitude = math.radians(float(cloud.origin[1] + middle[1]))
    factors = torch.tensor([_METRES_PER_DEGREE * math.cos(latitude), _METRES_PER_DEGREE, 1], dtype=torch.float64)
    positions = (cloud.positions - middle) * factors.float()
    degrees = dict(zip(("longitude", "latitude"), (cloud.positions[:, :2] + cloud.origin[:2]).T, strict=True))
    origin = (cloud.origin + middle) * factors
    return replace(cloud, positions=positions, origin=origin, units="m", attributes=degrees | cloud.attributes)
