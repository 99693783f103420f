"""Points spread evenly over a mesh's surface."""

import math
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from pulsar_app.checks import check_integer
from pulsar_app.points.cloud import PointCloud
from pulsar_app.points.decoding import decode
from pulsar_app.points.files import format_of, reading, report
from pulsar_app.points.mesh import Mesh, Wrap, rows_by_label
from pulsar_app.points.morton import morton_codes
from pulsar_app.points.table import Array

MOST_SAMPLES = 100_000_000

_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2
_CREASE_COSINE = math.cos(math.radians(35))  # a vertex normal further than this from its face's lies on a sharp edge
_UNPAINTED_GREY = 0.8
_SAMPLES_PER_BLOCK = 1 << 18
_VERTEX_INDEX = "\0vertex"  # a column that no file has, which follows each vertex through decoding


def sample_surface(path: str | os.PathLike[str], count: int) -> PointCloud:
    """`count` points spread evenly over a mesh file, with normals, and with colours if it has any or has materials."""
    check_integer("count", count, 1, MOST_SAMPLES)
    with reading(path) as file:
        if (surface := _read_surface(file)) is None:
            raise ValueError("it has no faces, so it has no surface to sample")
        cloud = surface.sample(count, np.random.default_rng(0))
    report(path, surface.warnings)
    return cloud


def sample_if_surface(path: Path, count: int) -> PointCloud | None:
    """The same, or None for a file that is mostly points, as a reconstruction with a pyramid for each camera is."""
    with reading(path) as file:
        if (surface := _read_surface(file)) is None or 2 * surface.loose_vertices > len(surface.vertices):
            return None
        cloud = surface.sample(count, np.random.default_rng(0))
    report(path, surface.warnings)
    return cloud


def _read_surface(file: Path) -> "_Surface | None":
    module = format_of(file)
    mesh = module.read_mesh(file) if hasattr(module, "read_mesh") else None
    return _Surface(mesh) if mesh is not None and len(mesh.triangles) else None


class _Surface:
    """A mesh's triangles, laid end to end by area, with what is needed to give a point on one its normal and colour."""

    def __init__(self, mesh: Mesh) -> None:
        self.mesh = mesh
        self.vertices, self.triangles = _decode_vertices(mesh)
        self.warnings = mesh.vertices.warnings
        unused = len(self.vertices) - np.count_nonzero(np.bincount(self.triangles[self.triangles >= 0]))
        self.loose_vertices = int(unused) if mesh.loose_vertices is None else mesh.loose_vertices
        if self.loose_vertices:
            self.warnings.append(
                f"its surface leaves out the {self.loose_vertices:,} of its vertices that no face uses"
            )
        self.positions = self.vertices.positions.double().numpy()
        a, b, c = self.positions[self.triangles.T]
        # A triangle that lost a vertex has no area.
        area_vectors = np.cross(b - a, c - a) * (self.triangles >= 0).all(axis=1, keepdims=True)
        self.areas = np.linalg.norm(area_vectors, axis=1)
        if not self.areas.any():
            raise ValueError("its faces have no area")
        self.face_normals = _unit(area_vectors)
        self.vertex_normals = _unit(self._vertex_normals(area_vectors))
        self.order = _in_morton_order((a + b + c) / 3, np.flatnonzero(self.areas))
        self.apexes = np.linalg.norm([b - c, c - a, a - b], axis=2).argmin(axis=0)  # opposite the shortest side
        self.paint_of = np.full(len(a), -1)
        for index, paint in enumerate(mesh.paints):
            self.paint_of[paint.triangles] = index

    def sample(self, count: int, random: np.random.Generator) -> PointCloud:
        """Equal steps of area choose the triangle and the way down it; the golden ratio chooses the way across."""
        edges = np.concatenate([[0], np.cumsum(self.areas[self.order])])
        shift, turn = random.random(2)
        positions, normals = np.empty((2, count, 3), np.float32)
        colored = self.vertices.colors is not None or self.mesh.paints or self.mesh.triangle_colors is not None
        colors = np.empty_like(positions) if colored else None
        for start in range(0, count, _SAMPLES_PER_BLOCK):
            rows = slice(start, min(count, start + _SAMPLES_PER_BLOCK))
            steps = np.arange(rows.start, rows.stop)
            area = (steps + shift) * (edges[-1] / count)
            rank = np.searchsorted(edges[1:-1], area, side="right")
            faces = self.order[rank]
            down = np.sqrt(((area - edges[rank]) / self.areas[faces]).clip(0, 1))
            across = (steps * _GOLDEN_RATIO + turn) % 1
            weights = np.stack([1 - down, down * (1 - across), down * across], axis=1)
            weights = np.take_along_axis(weights, (np.arange(3) - self.apexes[faces, None]) % 3, axis=1)
            positions[rows] = _interpolate(weights, self.positions[self.triangles[faces]])
            normals[rows] = self._normals(faces, weights)
            if colors is not None:
                colors[rows] = self._colors(faces, weights)
        return PointCloud(
            torch.from_numpy(positions),
            None if colors is None else torch.from_numpy(colors),
            torch.from_numpy(normals),
            origin=self.vertices.origin,
            up=self.vertices.up,
            units=self.vertices.units,
        )

    def _vertex_normals(self, area_vectors: Array) -> Array:
        if self.vertices.normals is not None and self.vertices.normals.any():
            return self.vertices.normals.double().numpy()
        normals = np.zeros_like(self.positions)
        np.add.at(normals, self.triangles, area_vectors[:, None])
        cosines = np.einsum("tkc,tc->tk", _unit(normals)[self.triangles], self.face_normals)
        creased = (cosines < _CREASE_COSINE) & (self.areas[:, None] > 0)
        normals[self.triangles[creased]] = 0  # sharp for one face, so for all
        return normals

    def _normals(self, faces: Array, weights: Array) -> Array:
        smooth, flat = self.vertex_normals[self.triangles[faces]], self.face_normals[faces, None]
        cosines = (smooth * flat).sum(axis=2, keepdims=True)
        side = np.where(cosines.sum(axis=1, keepdims=True) < 0, -1, 1)  # the file's normals outrank its winding
        return _unit(_interpolate(weights, np.where(cosines * side > _CREASE_COSINE, smooth, flat * side)))

    def _colors(self, faces: Array, weights: Array) -> Array:
        """A texture if there is one, else the vertices' colours, else the face's or the material's. glTF multiplies."""
        colors = np.full((len(faces), 3), _UNPAINTED_GREY)
        if self.vertices.colors is not None:
            colors = _interpolate(weights, self.vertices.colors.numpy()[self.triangles[faces]])
        elif self.mesh.triangle_colors is not None:
            colors = self.mesh.triangle_colors[faces]
        for paint, rows in zip(
            self.mesh.paints, rows_by_label(self.paint_of[faces], len(self.mesh.paints)), strict=True
        ):
            color = paint.color
            if paint.texture is not None and self.mesh.uv is not None:
                color = color * _sample_texture(
                    paint.texture, _interpolate(weights[rows], self.mesh.uv[faces[rows]]), paint.wrap
                )
            if self.vertices.colors is not None and self.mesh.paints_multiply:
                colors[rows] *= color
            elif self.vertices.colors is None or paint.texture is not None:
                colors[rows] = color
        return np.nan_to_num(colors, nan=_UNPAINTED_GREY).clip(0, 1)


def _decode_vertices(mesh: Mesh) -> tuple[PointCloud, Array]:
    """The vertices as a cloud, and the triangles as indices into it, with -1 for a vertex that was dropped."""
    columns = mesh.vertices.columns
    total = len(next(iter(columns.values()), ()))
    if mesh.triangles.min() < 0 or mesh.triangles.max() >= total:
        raise ValueError(f"a face refers to a vertex beyond the {total:,} that it has")
    columns[_VERTEX_INDEX] = np.arange(total)
    cloud = decode(mesh.vertices)
    places = np.full(total, -1)
    places[cloud.attributes[_VERTEX_INDEX].numpy()] = np.arange(len(cloud))
    return replace(cloud, attributes={}), places[mesh.triangles]


def _in_morton_order(centres: Array, faces: Array) -> Array:
    """`faces` in Morton order, so that triangles too small for a point each still share theirs evenly."""
    offsets = centres[faces] - centres[faces].min(axis=0)
    cells = (offsets * (1023 / (offsets.max() or 1))).astype(np.int64)
    return faces[morton_codes(torch.from_numpy(cells)).argsort(stable=True).numpy()]


def _sample_texture(texture: Array, uv: Array, wrap: tuple[Wrap, Wrap]) -> Array:
    height, width = texture.shape[:2]
    u, v = (_wrapped(values, mode) for values, mode in zip(np.nan_to_num(uv).T, wrap, strict=True))
    rows, columns = ((1 - v) * height).astype(int), (u * width).astype(int)
    return texture[rows.clip(max=height - 1), columns.clip(max=width - 1)] / 255


def _wrapped(values: Array, mode: Wrap) -> Array:
    if mode == "mirror":
        return 1 - np.abs(values % 2 - 1)
    return values.clip(0, 1) if mode == "clamp" else values % 1


def _interpolate(weights: Array, corners: Array) -> Array:
    return np.einsum("nk,nkc->nc", weights, corners)


def _unit(vectors: Array) -> Array:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-300)
