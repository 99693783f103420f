"""Binary glTF, through trimesh, with every instance of a mesh in its place."""

import io
import json
import struct
from pathlib import Path
from typing import Any

import numpy as np
from trimesh.exchange import gltf
from trimesh.scene.transforms import SceneGraph
from trimesh.visual.color import linear_to_srgb

from pulsar_app.points.mesh import TEXTURE_FORMATS, Mesh, Paint
from pulsar_app.points.table import NORMAL, RGB, XYZ, Y_UP, Array, Table, blaming_the_file, check_promise, split

MOST_VERTICES = 200_000_000  # once instances are expanded
_COMPRESSIONS = ("KHR_draco_mesh_compression", "EXT_meshopt_compression", "KHR_meshopt_compression")

_Part = dict[str, Any]


def read(path: Path) -> Table:
    with blaming_the_file("a GLB file"):
        return _vertices(_instances(path))


def read_mesh(path: Path) -> Mesh:
    with blaming_the_file("a GLB file"):
        instances = _instances(path)
        triangles, uv, paints = [], [], []
        textures: dict[int, Array] = {}
        first_vertex = first_triangle = 0
        for part, transform in instances:
            faces = np.asarray(part.get("faces", ()), np.int64).reshape(-1, 3)
            if np.linalg.det(transform) < 0:  # a mirror turns faces inside out
                faces = faces[:, ::-1]
            visual = part.get("visual")
            places = getattr(visual, "uv", None)
            triangles.append(faces + first_vertex)
            uv.append(np.zeros((len(faces), 3, 2)) if places is None else places[faces])
            if (material := getattr(visual, "material", None)) is not None:
                paints.append(_paint(material, first_triangle + np.arange(len(faces)), textures))
            first_vertex, first_triangle = first_vertex + len(part["vertices"]), first_triangle + len(faces)
        return Mesh(_vertices(instances), np.concatenate(triangles), paints, np.concatenate(uv))


def _instances(path: Path) -> list[tuple[_Part, Array]]:
    data = path.read_bytes()
    _check_promises(data)
    try:
        loaded = gltf.load_glb(io.BytesIO(data))
    except ValueError as error:
        raise ValueError(f"its data does not match its header: {error}") from error
    graph = SceneGraph(loaded["base_frame"])
    for edge in loaded["graph"]:
        graph.update(**edge)
    placed = (graph[node] for node in graph.nodes_geometry)
    instances = [(loaded["geometry"][name], transform) for transform, name in placed]
    total = sum(len(part["vertices"]) for part, _ in instances)
    if not 0 < total <= MOST_VERTICES:
        raise ValueError(f"its scene must have from 1 to {MOST_VERTICES:,} vertices, but has {total:,}")
    return instances


def _check_promises(data: bytes) -> None:
    if not data.startswith(b"glTF"):
        raise ValueError("it is not a GLB file: it does not start with 'glTF'")
    size, json_size = struct.unpack_from("<II", data, 8)
    check_promise(max(size, json_size), "bytes", 1, len(data))
    document = json.loads(data[20 : 20 + json_size])
    for extension in _COMPRESSIONS:
        if extension in document.get("extensionsRequired", ()):
            raise ValueError(f"it is compressed with {extension}; export it without compression")
    # An accessor without a buffer stands for that many zeros.
    accessors = document.get("accessors", [])
    check_promise(max((accessor["count"] for accessor in accessors), default=0), "values", 1, len(data))


def _vertices(instances: list[tuple[_Part, Array]]) -> Table:
    positions, normals, colors = [], [], []
    for part, transform in instances:
        linear, shape = transform[:3, :3], part["vertices"].shape
        positions.append(part["vertices"] @ linear.T + transform[:3, 3])
        turned = part.get("vertex_normals", np.zeros(shape)) @ np.linalg.pinv(linear)
        normals.append(turned / np.linalg.norm(turned, axis=1, keepdims=True).clip(min=1e-300))
        colors.append(_vertex_colors(part))
    columns = split(XYZ, np.concatenate(positions))
    if any("vertex_normals" in part for part, _ in instances):
        columns |= split(NORMAL, np.concatenate(normals))
    if any(given is not None for given in colors):
        filled = [
            np.ones_like(points) if given is None else given for points, given in zip(positions, colors, strict=True)
        ]
        columns |= split(RGB, np.concatenate(filled))
    return Table(columns, up=Y_UP, units="m")


def _vertex_colors(part: _Part) -> Array | None:
    stored = part.get("vertex_colors", getattr(part.get("visual"), "vertex_attributes", {}).get("color"))
    if stored is None or len(stored) != len(part["vertices"]):
        return None
    if stored.dtype == np.uint8:  # glTF calls these linear too, but those who write bytes write sRGB
        return stored[:, :3] / 255
    return linear_to_srgb((stored[:, :3] / (65535 if stored.dtype == np.uint16 else 1)).clip(0, 1))


def _paint(material: Any, triangles: Array, textures: dict[int, Array]) -> Paint:
    factor, image = material.baseColorFactor, material.baseColorTexture
    if image is not None and id(image) not in textures:
        if image.format not in (*TEXTURE_FORMATS, None):  # None for one that trimesh computed
            raise ValueError(f"it has a texture in {image.format}, not one of {', '.join(TEXTURE_FORMATS)}")
        textures[id(image)] = np.asarray(image.convert("RGB"))
    return Paint(triangles, np.ones(3) if factor is None else linear_to_srgb(factor[:3] / 255), textures.get(id(image)))
