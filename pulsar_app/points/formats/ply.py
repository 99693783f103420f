"""PLY: what its vertices, faces and comments mean. `ply_syntax.py` parses them."""

import collections
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO
from urllib.parse import quote

import numpy as np

from pulsar_app.points import names
from pulsar_app.points.cloud import PointCloud
from pulsar_app.points.decoding import normalized_colors
from pulsar_app.points.encoding import encode
from pulsar_app.points.formats import compressed_ply, ply_comments, records
from pulsar_app.points.formats.ply_syntax import TYPE_NAMES, Element, Header, Values, read_element, read_header
from pulsar_app.points.mesh import Mesh, Paint, file_beside, read_texture, rows_by_label
from pulsar_app.points.polygons import end_to_end, triangulate
from pulsar_app.points.selection import Selection
from pulsar_app.points.splats import layout, matching
from pulsar_app.points.splats.reading import recognize_splats
from pulsar_app.points.table import NORMAL, XYZ, Array, Columns, Table, check_declared_count

_NAME_PUNCTUATION = "!#$&()*+,/:;<=>?@[]^{|}"  # what a name may hold as it is; spaces and the rest are percent-encoded
_FACE_CORNERS = ("vertex_indices", "vertex_index")
_VERTEX_UV = ("s t", "u v", "textureu texturev", "textures texturet")


def stream(path: Path, selection: Selection) -> Table:
    return _read(path, selection, with_faces=False)[0]


def has_texture(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(ply_comments.texture_names(read_header(file).comments))


def read_mesh(path: Path) -> Mesh:
    table, faces, comments = _read(path, Selection(), with_faces=True)
    corners, sizes = end_to_end(next((faces[name] for name in _FACE_CORNERS if name in faces), []))
    corners = corners.astype(np.int64)
    places, polygons = triangulate(sizes, corners, table.columns, table.warnings)
    mesh = Mesh(table, corners[places])
    if channels := [faces[name] for name in names.find(_scalars(faces), names.COLORS)]:
        mesh.triangle_colors = normalized_colors(channels)[polygons]
    if images := ply_comments.texture_names(comments):
        mesh.uv = _texture_coordinates(mesh, faces, sizes, places)
    if mesh.uv is not None:
        image_of = _scalars(faces).get("texnumber", np.zeros(len(sizes)))[polygons]
        for name, triangles in zip(images, rows_by_label(image_of, len(images)), strict=True):
            if len(triangles) and (texture := read_texture(file_beside(path, name), table.warnings)) is not None:
                mesh.paints.append(Paint(triangles, np.ones(3), texture))
    return mesh


def write(path: Path, cloud: PointCloud) -> list[str]:
    table = encode(cloud)
    columns = {name: _in_ply_type(name, values) for name, values in table.columns.items()}
    header = ["ply", "format binary_little_endian 1.0"]
    header += [f"comment {comment}" for comment in ply_comments.comments_for(table, cloud)]
    header.append(f"element vertex {len(cloud)}")
    header += [
        f"property {TYPE_NAMES[values.dtype]} {quote(name, _NAME_PUNCTUATION)}" for name, values in columns.items()
    ]
    records.write_records(path, [*header, "end_header"], columns)
    return table.warnings


def _read(path: Path, selection: Selection, with_faces: bool) -> tuple[Table, Values, list[str]]:
    """The vertices, the faces and the comments. It walks every element, so a file cut short anywhere is refused."""
    wanted = ("vertex", *compressed_ply.ELEMENTS, *(["face"] if with_faces else []))
    found: dict[str, Values] = collections.defaultdict(dict)
    table = Table({})
    with records.open_file(path) as file:
        header = read_header(file)
        for element in filter(lambda element: element.types, header.elements):
            if element.name == "vertex" and not compressed_ply.is_compressed(element.types):
                found["vertex"] = _select_vertices(file, element, header, selection)
            else:
                values = read_element(file, header, element, element.name in wanted)
                if element.name in wanted:
                    found[element.name] = values
        table.warnings += records.warnings_about_rest(file)

    table.columns = _scalars(found["vertex"])
    if lists := [name for element in header.elements if element.name == "vertex" for name in element.length_types]:
        table.warnings.append(f"the lists that its vertices have are left out: {', '.join(lists)}")
    if compressed_ply.is_compressed(table.columns):
        table.columns = compressed_ply.decompress(table.columns, _scalars(found["chunk"]), _scalars(found["sh"]))
        selection.applied_to(table)
    ply_comments.read_our_comments(header.comments, table)
    if recognize_splats(table):
        table.holds_spheres = _holds_our_spheres(header, table.columns)
        if not table.holds_spheres:
            ply_comments.read_splat_comments(header.comments, table)
        elif ply_comments.MATCHED_SPHERES in header.comments:
            matching.unmatch_spheres(table.columns)
    return table, found["face"], header.comments


def _select_vertices(file: BinaryIO, element: Element, header: Header, selection: Selection) -> Columns:
    if not (header.is_text or element.length_types):
        size = sum(kind.itemsize for kind in element.types.values())
        check_declared_count(element.count, element.what, size, records.bytes_left(file))

    def read(count: int) -> Columns:
        return _scalars(read_element(file, header, replace(element, count=count), True))

    return records.select(read, element.count, element.what, selection)


def _scalars(values: Values) -> Columns:
    """The properties that are not lists."""
    return {name: column for name, column in values.items() if isinstance(column, np.ndarray) and column.ndim == 1}


def _holds_our_spheres(header: Header, columns: Columns) -> bool:
    """Whether `write` made these splats from spheres: they are unturned balls in its layout, with no other comment."""
    rest = layout.rest_names(sum(name.startswith("f_rest_") for name in columns))
    ours = [*XYZ, *NORMAL, *layout.DC, *rest, "opacity", *layout.SHAPE]
    return (
        header.byte_order == "<"
        and list(columns)[: len(ours)] == ours
        and all(map(ply_comments.is_ours, header.comments))
        and layout.are_balls(columns)
        and all((columns[name] == (name == "rot_0")).all() for name in layout.ROTATION)
    )


def _texture_coordinates(mesh: Mesh, faces: Values, sizes: Array, places: Array) -> Array | None:
    """For each triangle's corners: from the faces' `texcoord` lists, or else from the vertices."""
    if "texcoord" in faces:
        numbers, counts = end_to_end(faces["texcoord"])
        if len(counts) != len(sizes) or ((counts != 2 * sizes) & (counts != 0)).any():
            raise ValueError("one of its faces does not have two texture coordinates for each corner")
        uv = np.zeros((sizes.sum(), 2))
        uv[np.repeat(counts > 0, sizes)] = numbers.reshape(-1, 2)
        return uv[places]
    columns = mesh.vertices.columns
    if (pair := [columns[name] for name in names.find(columns, _VERTEX_UV)]) and len(pair[0]):
        return np.stack(pair, axis=1).take(mesh.triangles, axis=0, mode="clip")  # a bad index is refused later
    return None


def _in_ply_type(name: str, values: Array) -> Array:
    """PLY has no 64-bit integers, so they take the first of its types that holds them."""
    if values.dtype in TYPE_NAMES:
        return values
    low, high = int(values.min(initial=0)), int(values.max(initial=0))
    for kind, least, most in (("i4", -(2**31), 2**31 - 1), ("u4", 0, 2**32 - 1), ("f8", -(2**53), 2**53)):
        if least <= low and high <= most:
            return values.astype(kind)
    raise ValueError(f"cannot save the attribute {name!r} as PLY, which holds no integer over 2^53")
