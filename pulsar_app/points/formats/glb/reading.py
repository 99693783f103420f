"""From the primitives of a glTF file to a table of vertices, and to a mesh."""

from pathlib import Path

import numpy as np

from pulsar_app.points.formats.glb.document import Document, Json
from pulsar_app.points.formats.glb.materials import Materials, base_color, to_srgb
from pulsar_app.points.formats.glb.splats import has_splats, read_splats
from pulsar_app.points.mesh import Mesh
from pulsar_app.points.table import (
    NORMAL,
    RGB,
    XYZ,
    Y_UP,
    Array,
    Columns,
    Table,
    library_errors_as_damage,
    split_columns,
)

MOST_VERTICES = 200_000_000  # once instances are expanded

_POINTS, _TRIANGLES, _TRIANGLE_STRIP, _TRIANGLE_FAN = 0, 4, 5, 6  # the modes between are lines
_UNSIGNED_BYTE = 5121

_Placed = list[tuple[Json, Array]]  # primitives, each with the matrices of its instances, [I, 4, 4]


def read(path: Path) -> Table:
    with library_errors_as_damage("a glTF file"):
        document = Document(path)
        primitives = _placed_primitives(document)
        if splats := [(primitive, matrices) for primitive, matrices in primitives if has_splats(document, primitive)]:
            if len(splats) < len(primitives):
                document.warn("its meshes are left out, since a cloud of splats holds nothing else")
            columns = read_splats(document, splats).table().columns
        else:
            columns = _join([_vertices(document, primitive, matrices) for primitive, matrices in primitives])
        return Table(columns, up=Y_UP, units="m", warnings=document.warnings)


def read_mesh(path: Path) -> Mesh:
    with library_errors_as_damage("a glTF file"):
        document = Document(path)
        materials = Materials(document)
        parts, triangles, uv, paints = [], [], [], []
        first_vertex = first_triangle = loose = 0
        for primitive, matrices in _placed_primitives(document):
            parts.append(_vertices(document, primitive, matrices))
            count = len(parts[-1]["x"]) // len(matrices)
            local = _triangles(document, primitive, count)
            loose += 0 if len(local) else len(parts[-1]["x"])  # primitives of faces may share vertices, and use a few
            mirrored = np.linalg.det(matrices)[:, None, None] < 0  # a mirror turns faces inside out
            faces = np.where(mirrored, local[:, ::-1], local)
            starts = first_vertex + count * np.arange(len(matrices))
            triangles.append((faces + starts[:, None, None]).reshape(-1, 3))
            places = None
            if "material" in primitive and len(local):
                paint, places = materials.paint(primitive, first_triangle + np.arange(len(triangles[-1])), count)
                paints.append(paint)
            uv.append(np.zeros((len(triangles[-1]), 3, 2)) if places is None else places[faces.reshape(-1, 3)])
            first_vertex, first_triangle = first_vertex + len(parts[-1]["x"]), first_triangle + len(triangles[-1])
        table = Table(_join(parts), up=Y_UP, units="m", warnings=document.warnings)
        return Mesh(
            table, np.concatenate(triangles), paints, np.concatenate(uv), paints_multiply=True, loose_vertices=loose
        )


def _placed_primitives(document: Document) -> _Placed:
    """Those that have positions, each with its mesh's morph weights. Their sizes are checked before any is read."""
    placed: _Placed = []
    total = 0
    for mesh, matrices in document.placed_meshes():
        for primitive in mesh["primitives"]:
            if (positions := primitive["attributes"].get("POSITION")) is None or len(matrices) == 0:
                continue
            if (
                primitive.get("extensions")
                and not {"bufferView", "sparse"} & document.item("accessors", positions).keys()
            ):
                raise ValueError(f"its positions are only in {', '.join(primitive['extensions'])}, which is not read")
            corners = document.count(primitive["indices"]) if "indices" in primitive else 0
            total += len(matrices) * max(document.count(positions), corners // 3)
            if total > MOST_VERTICES:
                raise ValueError(f"its scene has over {MOST_VERTICES:,} vertices or faces")
            placed.append((primitive | {"weights": mesh["weights"]}, matrices))
    if total == 0:
        raise ValueError("its scene has no vertices")
    return placed


def _vertices(document: Document, primitive: Json, matrices: Array) -> Columns:
    """The primitive's vertices, for one instance after another."""
    accessors, linear = primitive["attributes"], matrices[:, :3, :3]
    count = document.count(accessors["POSITION"])
    is_selection = primitive.get("mode") == _POINTS and "indices" in primitive
    rows = _indices(document, primitive, count) if is_selection else slice(None)

    positions = _morphed(document, primitive, "POSITION", count)[rows] @ linear.transpose(0, 2, 1)
    columns = split_columns(XYZ, (positions + matrices[:, None, :3, 3]).reshape(-1, 3))
    if "NORMAL" in accessors:
        normals = (_morphed(document, primitive, "NORMAL", count)[rows] @ np.linalg.pinv(linear)).reshape(-1, 3)
        columns |= split_columns(NORMAL, normals / np.linalg.norm(normals, axis=1, keepdims=True).clip(min=1e-300))
    if "COLOR_0" in accessors:
        columns |= split_columns(RGB, np.tile(_colors(document, accessors["COLOR_0"], count)[rows], (len(matrices), 1)))
    if primitive.get("mode") == _POINTS and "material" in primitive:  # that of faces is applied as they are sampled
        columns |= _tinted(document, document.item("materials", primitive["material"]), columns)
    for name in accessors:
        if name.startswith("_"):  # an application's own
            values = np.tile(document.values(accessors[name], (1, 2, 3, 4), count)[rows], (len(matrices), 1))
            columns[name] = values[:, 0] if values.shape[1] == 1 else values
    return columns


def _tinted(document: Document, material: Json, columns: Columns) -> Columns:
    """The colours of points times their material's, unless that is white."""
    color, texture = base_color(material)
    if texture is not None:
        document.warn("the texture of its points is left out")
    if np.allclose(color, 1):
        return {}
    white = np.ones(len(columns["x"]))
    return {name: columns.get(name, white) * factor for name, factor in zip(RGB, color, strict=True)}


def _morphed(document: Document, primitive: Json, name: str, count: int) -> Array:
    values = document.values(primitive["attributes"][name], (3,), count).astype(np.float64)
    for weight, target in zip(primitive["weights"], primitive.get("targets", ()), strict=False):
        if weight and name in target:
            values += weight * document.values(target[name], (3,), count)
    return values


def _colors(document: Document, index: int, count: int) -> Array:
    accessor = document.item("accessors", index)
    colors = document.values(index, (3, 4), count)[:, :3]
    if colors.dtype.kind != "f":  # not marked as normalized, though colours always are
        colors = colors / np.iinfo(colors.dtype).max
    # glTF calls bytes linear too, but those who write bytes write sRGB.
    return colors if accessor["componentType"] == _UNSIGNED_BYTE else to_srgb(colors)


def _indices(document: Document, primitive: Json, count: int) -> Array:
    if "indices" not in primitive:
        return np.arange(count)
    indices = document.values(primitive["indices"], (1,)).ravel().astype(np.int64)
    if ((indices < 0) | (indices >= count)).any():
        raise ValueError(f"one of its meshes refers to a vertex beyond the {count:,} that it has")
    return indices


def _triangles(document: Document, primitive: Json, count: int) -> Array:
    mode = primitive.get("mode", _TRIANGLES)
    if mode not in (_TRIANGLES, _TRIANGLE_STRIP, _TRIANGLE_FAN):
        return np.empty((0, 3), np.int64)
    indices = _indices(document, primitive, count)
    if mode == _TRIANGLES:
        return indices[: len(indices) // 3 * 3].reshape(-1, 3)
    first = np.arange(len(indices) - 2)
    if mode == _TRIANGLE_FAN:
        return indices[np.stack([0 * first, first + 1, first + 2], axis=1)]
    return indices[np.stack([first, first + 1 + first % 2, first + 2 - first % 2], axis=1)]  # all wound one way


def _join(parts: list[Columns]) -> Columns:
    """Where one primitive has a column and another does not, colours are white and anything else is zero."""
    examples = {name: values for part in parts for name, values in part.items()}

    def column(part: Columns, name: str) -> Array:
        like = examples[name]
        return part[name] if name in part else np.full((len(part["x"]), *like.shape[1:]), name in RGB, like.dtype)

    return {name: np.concatenate([column(part, name) for part in parts]) for name in examples}
