"""Wavefront OBJ. Each `v` line is one point, in the file's order, whether or not a face uses it."""

import codecs
import functools
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pulsar_app.points.formats import mtl, records
from pulsar_app.points.mesh import Mesh, Paint, file_beside, is_file, read_texture, rows_by_label
from pulsar_app.points.polygons import triangulate
from pulsar_app.points.table import NORMAL, RGB, XYZ, Y_UP, Array, Table, split_columns

_INDEXED = {b"v": "vertex", b"vt": "texture coordinate", b"vn": "normal"}  # in the order of a corner's indices
_NO_MATERIAL = ("", "(null)")  # as Blender writes it


class _Statements:
    """What follows each keyword in a file, and on which lines."""

    def __init__(self, path: Path) -> None:
        self.text: dict[bytes, list[bytes]] = defaultdict(list)
        self.lines: dict[bytes, list[int]] = defaultdict(list)
        data = path.read_bytes().removeprefix(codecs.BOM_UTF8)
        words: list[bytes] = []
        for number, line in enumerate(_logical_lines(data)):
            if words := line.split(maxsplit=1):
                self.text[words[0]].append(words[1].rstrip() if len(words) > 1 else b"")
                self.lines[words[0]].append(number)
        if not data.endswith((b"\n", b"\r")) and words and _is_truncated(words[0], self.text[words[0]]):
            raise ValueError("it is truncated: its last line is incomplete")

    def latest(self, keyword: bytes, before: bytes) -> Array:
        """For each statement `before`, the index of the last `keyword` above it, or -1."""
        return np.searchsorted(self.lines[keyword], self.lines[before]) - 1


@dataclass
class _Faces:
    sizes: Array  # [F]
    corners: Array  # the vertex, texture coordinate and normal of each, from 0, or -1 for none: [sum of sizes, 3]


def read(path: Path) -> Table:
    statements = _Statements(path)
    return _vertices(statements, _faces(statements))


def read_mesh(path: Path) -> Mesh:
    statements = _Statements(path)
    faces = _faces(statements)
    table = _vertices(statements, faces)
    places, polygons = triangulate(faces.sizes, faces.corners[:, 0], table.columns, table.warnings)
    mesh = Mesh(table, faces.corners[places, 0])
    if statements.text[b"vt"]:
        rows = (b" ".join([*row.split(), b"0"][:2]) for row in statements.text[b"vt"])
        mesh.uv = records.parse_rows(rows, "texture coordinates", 2)[faces.corners[places, 1]]
    if statements.text[b"usemtl"]:
        names = [*map(mtl.decode_name, statements.text[b"usemtl"])]
        uses, has_uv = statements.latest(b"usemtl", b"f")[polygons], (faces.corners[places, 1] >= 0).all(axis=1)
        _paint(mesh, _materials(path, statements, table.warnings), names, uses, has_uv)
    return mesh


def _logical_lines(data: bytes) -> Iterator[bytes]:
    """Without comments. A backslash at its end continues a statement, but not a comment, which may end in a path."""
    continued: list[bytes] = []
    for line in data.splitlines():
        statement = mtl.without_comment(line) if b"#" in line else line
        if statement.endswith(b"\\"):
            continued.append(statement[:-1])
        elif continued:
            yield b" ".join([*continued, statement])
            continued.clear()
        else:
            yield statement
    if continued:
        yield b" ".join(continued)


def _is_truncated(keyword: bytes, rows: list[bytes]) -> bool:
    """OBJ has no counts, so only a last line that is unlike its kind shows that a file was cut."""
    if keyword == b"f":
        return len({(corner.count(b"/"), corner.endswith(b"/")) for corner in rows[-1].split()}) > 1
    return keyword in _INDEXED and len(rows) > 1 and len(rows[-1].split()) < len(rows[-2].split())


def _vertices(statements: _Statements, faces: _Faces) -> Table:
    rows = statements.text[b"v"]
    if not rows:
        raise ValueError("it is not an OBJ file, or has no vertices: no line starts with 'v'")
    widths = {len(row.split()) for row in rows}
    if not widths <= {3, 4, 6, 7}:
        raise ValueError(f"it is truncated or damaged: a vertex has {min(widths - {3, 4, 6, 7})} values")
    colored = max(widths) >= 6
    if len(widths) > 1:  # some objects have colours and others do not
        rows = [
            b" ".join(words[:6] if len(words) >= 6 else [*words[:3], b"nan nan nan"])
            for words in map(bytes.split, rows)
        ]
    matrix = records.parse_rows(iter(rows), "vertices")
    columns = split_columns(XYZ, matrix[:, :3])
    if colored:
        colors = matrix[:, 3:6]
        columns |= split_columns(RGB, np.where(np.isnan(colors), np.nan_to_num(colors).max(), colors))

    normals = records.parse_rows(iter(statements.text[b"vn"]), "normals", 3)
    if len(normals) != len(statements.text[b"vn"]):
        raise ValueError("it is truncated or damaged: a normal has no values")
    vertex, _, normal = faces.corners[faces.corners[:, 2] >= 0].T
    if len(vertex):  # a vertex takes the mean of its corners' normals
        sums = np.stack([np.bincount(vertex, axis[normal], len(matrix)) for axis in normals.T], axis=1)
        with np.errstate(invalid="ignore", over="ignore"):
            columns |= split_columns(NORMAL, sums / np.linalg.norm(sums, axis=1, keepdims=True))
    elif len(normals) == len(matrix):
        columns |= split_columns(NORMAL, normals)
    table = Table(columns, up=Y_UP if len(faces.sizes) else None)
    if statements.text[b"surf"] or statements.text[b"curv"]:
        table.warnings.append("its free-form curves and surfaces are left out, but for their control points")
    return table


def _faces(statements: _Statements) -> _Faces:
    rows = statements.text[b"f"]
    sizes = np.array([len(row.split()) for row in rows], np.int64)
    if len(sizes) == 0:
        return _Faces(sizes, np.empty((0, 3), np.int64))
    if sizes[-1] < 3:
        raise ValueError("it is truncated or damaged: its last face has fewer than three corners")
    # "7", "7/8", "7//9" and "7/8/9" all become three numbers, with 0 for none.
    corners = (corner + b"/0/0" for corner in re.sub(rb"/(?![-\d])", b"/0", b" ".join(rows)).split())
    try:
        indices = np.loadtxt(corners, np.int64, delimiter="/", usecols=(0, 1, 2), ndmin=2)
    except ValueError as error:
        raise ValueError(f"its faces are damaged: {error}") from error

    for column, (keyword, what) in zip(indices.T, _INDEXED.items(), strict=True):
        given = (column != 0) | (keyword == b"v")
        so_far = np.repeat(statements.latest(keyword, before=b"f") + 1, sizes)
        column += np.where(column < 0, so_far, -1)  # negative indices count back from their line
        total = len(statements.text[keyword])
        if keyword != b"v" and total == 0:  # exporters leave these out and still refer to them
            column[:] = -1
        elif ((column[given] < 0) | (column[given] >= total)).any():
            raise ValueError(f"it is truncated or damaged: a face refers to a {what} beyond the {total:,} that it has")
    return _Faces(sizes, indices)


def _materials(path: Path, statements: _Statements, warnings: list[str]) -> dict[str, mtl.Material]:
    materials: dict[str, mtl.Material] = {}
    for text in map(mtl.decode_name, dict.fromkeys(statements.text[b"mtllib"])):
        # Spaces separate the names of libraries, but exporters also write single names that have spaces.
        libraries = filter(is_file, (file_beside(path, name) for name in dict.fromkeys([text, *text.split()])))
        if not (found := [mtl.read_materials(library) for library in libraries]):
            warnings.append(f"its materials are left out: there is no file {text!r} beside it")
        materials |= {name: material for library in reversed(found) for name, material in library.items()}
    return materials


def _paint(mesh: Mesh, materials: dict[str, mtl.Material], names: list[str], uses: Array, has_uv: Array) -> None:
    """Gives the mesh its paints. `uses` has each triangle's index into `names`, or -1."""
    warnings = mesh.vertices.warnings
    known = {*materials, *_NO_MATERIAL}
    if materials and (unknown := [name for name in dict.fromkeys(names) if name not in known]):
        warnings.append(f"its MTL files lack {len(unknown):,} of the materials that it uses, such as {unknown[0]!r}")
    numbers = {name: number for number, name in enumerate(materials)}
    material_of = np.array([*(numbers.get(name, -1) for name in names), -1])[uses]
    texture_in = functools.cache(lambda file: read_texture(file, warnings))
    for material, triangles in zip(materials.values(), rows_by_label(material_of, len(materials)), strict=True):
        plain, mapped = triangles, triangles[has_uv[triangles]]
        if len(mapped) and material.texture and (texture := texture_in(material.texture)) is not None:
            assert mesh.uv is not None
            mesh.uv[mapped] = mesh.uv[mapped] * material.scale + material.offset
            mesh.paints.append(Paint(mapped, np.ones(3), texture, (material.wrap, material.wrap)))
            plain = triangles[~has_uv[triangles]]
        if len(plain) and material.color is not None:
            mesh.paints.append(Paint(plain, material.color))
