"""What a mesh file holds beyond its vertices."""

import io
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

from pulsar_app.points.table import Array, Table

# Not all of Pillow's, which would run PostScript.
_TEXTURE_FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "DDS", "TGA")

Wrap = Literal["repeat", "clamp", "mirror"]  # how a texture goes on beyond its edges


@dataclass
class Paint:
    """The material of some of a mesh's triangles."""

    triangles: Array  # their indices
    color: Array  # sRGB, [3]
    texture: Array | None = None  # sRGB bytes, [H, W, 3]
    wrap: tuple[Wrap, Wrap] = ("repeat", "repeat")  # along u and v


@dataclass
class Mesh:
    vertices: Table
    triangles: Array  # indices of vertices, [T, 3]
    paints: list[Paint] = field(default_factory=list)
    uv: Array | None = None  # each corner's place in its texture, with v upwards, [T, 3, 2]
    triangle_colors: Array | None = None  # sRGB, [T, 3], and NaN for a triangle that has none
    paints_multiply: bool = False  # whether materials multiply the vertices' colours, as in glTF
    loose_vertices: int | None = None  # how many belong to no face, if that is not simply those that no triangle uses


def read_texture(source: Path | bytes, warnings: list[str]) -> Array | None:
    """An image as sRGB bytes `[H, W, 3]`. One that cannot be read gives a warning and None."""
    from PIL import Image, UnidentifiedImageError

    if isinstance(source, Path) and not is_file(source):
        warnings.append(f"its texture is left out: there is no file {str(source)!r}")
        return None
    try:
        # From memory, since reading a file allocates whatever length a damaged chunk declares.
        data = source.read_bytes() if isinstance(source, Path) else source
        with Image.open(io.BytesIO(data), formats=_TEXTURE_FORMATS) as image:
            if image.mode.startswith("I;16"):  # Pillow would clip these greys to white
                return np.repeat((np.asarray(image) >> 8).astype(np.uint8)[..., None], 3, axis=2)
            return np.asarray(image.convert("RGB"))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        name = f"{source.name!r} cannot be read: " if isinstance(source, Path) else ""
        cause = "it is damaged, or in no known format" if isinstance(error, UnidentifiedImageError) else error
        warnings.append(f"its texture is left out: {name}{cause}")
        return None


def is_file(path: Path) -> bool:
    """Like `Path.is_file`, but also False for a name that is too long to be one."""
    return os.path.isfile(path)  # noqa: PTH113


def file_beside(path: Path, name: str) -> Path:
    """The file that a mesh file names, perhaps in quotes or with Windows's backslashes.

    Exporters write paths of their own machine, so a file of the same name in the mesh's folder stands in.
    """
    named = path.parent / name.strip('"').replace("\\", "/")
    return next(filter(is_file, (named, path.parent / named.name)), named)


def rows_by_label(labels: Array, count: int) -> list[Array]:
    """For each label from 0 to `count` - 1, the indices of the rows that have it."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.searchsorted(labels[order], np.arange(count + 1)))[1:-1]
