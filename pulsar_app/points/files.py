"""Loading and saving point files, whatever their format."""

import importlib
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from pulsar_app.atomic import atomic_path
from pulsar_app.errors import FileFormatError
from pulsar_app.points.cloud import PointCloud
from pulsar_app.points.decoding import decode
from pulsar_app.points.encoding import encode

# To add a format, give it a line here and a module in formats/. The module has `read(path) -> Table`, which raises
# ValueError with the cause, and `write(path, table)` if its suffix is in _WRITTEN. It is imported on first use.
_FORMATS = {
    ".ply": "ply",
}
SUFFIXES = tuple(_FORMATS)
_WRITTEN = (".ply",)


def load_points(path: str | os.PathLike[str]) -> PointCloud:
    """Reads a point file, or a mesh's vertices, onto the CPU. The suffix names the format.

    Points whose coordinates are not finite are dropped, with a warning that counts them.

    Raises:
        FileFormatError: the file is empty, truncated, damaged or not what its suffix says.
    """
    notes: list[str] = []
    with reading(path, SUFFIXES) as file:
        cloud = decode(format_of(file).read(file), notes.append)
    for note in notes:
        warnings.warn(f"{path}: {note}", stacklevel=2)
    return cloud


def save_points(path: str | os.PathLike[str], cloud: PointCloud) -> None:
    """Writes a cloud with its origin added back. The file is either whole or untouched.

    A cloud with `harmonics` is written in the layout of 3D Gaussian Splatting.
    """
    file = _as_path(path)
    if not isinstance(cloud, PointCloud):
        raise TypeError(f"cloud must be a PointCloud, got {type(cloud).__name__}")
    if file.suffix.lower() not in _WRITTEN:
        raise ValueError(f"path must end in one of {', '.join(_WRITTEN)}, got {str(path)!r}")
    with atomic_path(file) as scratch:
        format_of(file).write(scratch, encode(cloud))


def format_of(file: Path) -> ModuleType:
    return importlib.import_module(f"pulsar_app.points.formats.{_FORMATS[file.suffix.lower()]}")


@contextmanager
def reading(path: str | os.PathLike[str], suffixes: tuple[str, ...]) -> Iterator[Path]:
    """Checks that there is something to read, and turns a reader's ValueError into an error that names the file."""
    file = _as_path(path)
    with file.open("rb") as stream:
        empty = not stream.read(1)
    if file.suffix.lower() not in suffixes:
        raise FileFormatError(f"cannot read {path}: its suffix is not one of {', '.join(suffixes)}")
    if empty:
        raise FileFormatError(f"cannot read {path}: it is empty")
    try:
        yield file
    except ValueError as error:
        raise FileFormatError(f"cannot read {path}: {error}") from error


def _as_path(path: str | os.PathLike[str]) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path must be a string or a path, got {type(path).__name__}")
    return Path(path)
