"""What a mesh file holds beyond its vertices."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from pulsar_app.points.table import Array, Table

# Not all of Pillow's, which would run PostScript.
TEXTURE_FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "DDS", "TGA")


@dataclass
class Paint:
    """The material of some of a mesh's triangles."""

    triangles: Array  # their indices
    color: Array  # sRGB, [3]
    texture: Array | None = None  # sRGB bytes, [H, W, 3]


@dataclass
class Mesh:
    vertices: Table
    triangles: Array  # indices of vertices, [T, 3]
    paints: list[Paint] = field(default_factory=list)
    uv: Array | None = None  # each corner's place in its texture, with v upwards, [T, 3, 2]


def fan(sizes: Array) -> tuple[Array, Array]:
    """Cuts polygons of these sizes, whose corners are listed end to end, into triangles.

    Returns each triangle's places in that list, `[T, 3]`, and the polygon that it came from, `[T]`.
    """
    counts = np.maximum(sizes - 2, 0)
    polygon = np.repeat(np.arange(len(sizes)), counts)
    first = (np.cumsum(sizes) - sizes)[polygon]
    second = first + 1 + np.arange(len(polygon)) - (np.cumsum(counts) - counts)[polygon]
    return np.stack([first, second, second + 1], axis=1), polygon


def triangulate_rows(polygons: Array | Sequence[Sequence[float]]) -> Array:
    """Triangles from a row of vertex indices for each polygon."""
    if isinstance(polygons, np.ndarray) and polygons.ndim == 2:
        corners, sizes = polygons.ravel(), np.full(len(polygons), polygons.shape[1])
    elif isinstance(polygons, np.ndarray):
        raise ValueError("its faces are not lists of vertices")
    else:
        corners = np.fromiter(itertools.chain.from_iterable(polygons), np.float64)
        sizes = np.fromiter(map(len, polygons), np.int64)
    with np.errstate(invalid="ignore"):
        return corners.astype(np.int64)[fan(sizes)[0]]
