"""NumPy's NPY and NPZ. Nothing in them is unpickled."""

import math
import zipfile
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from pulsar_app.points import names
from pulsar_app.points.formats import records
from pulsar_app.points.selection import ROWS_PER_CHUNK, Selection
from pulsar_app.points.table import (
    NORMAL,
    RGB,
    XYZ,
    Array,
    Columns,
    Table,
    check_declared_count,
    library_errors_as_damage,
    record_columns,
    split_columns,
)
from pulsar_app.points.unnamed import MOST_USUAL_COLUMNS, guess_names, named_columns

_POSITIONS = ("positions", "position", "points", "xyz", "vertices", "verts", "coords", "coord", "coordinates", "pos",
              "means", "means3d", "pts", "pts3d", "points3d", "pointcloud", "pc", "pcd", "cloud")  # fmt: skip
_TRIPLES = {
    RGB: ("colors", "colours", "color", "colour", "rgb", "rgbs", "rgba", "vertexcolors", "vertsrgb", "pointsrgb"),
    NORMAL: ("normals", "normal", "vertexnormals", "vertsnormals", "pointnormals"),
}
_MOST_COLUMNS = 1024
_CHANNELS = range(3, 11)  # the lengths of an axis other than the last that may hold each point's values
_BYTES_PER_READ = 1 << 24


class _Header(NamedTuple):
    shape: tuple[int, ...]
    fortran_order: bool
    kind: np.dtype

    @property
    def rows(self) -> int:
        return math.prod(self.shape if self.kind.names else self.shape[:-1])


def stream(path: Path, selection: Selection, given: list[str] | None = None) -> Table:
    """`given` are the user's names for the columns of a bare array."""
    with path.open("rb") as file, library_errors_as_damage("a NumPy file"):
        is_archive = file.read(2) == b"PK"
        file.seek(0)
        if is_archive:
            table = _named(_read_archive(file), given)
        elif (header := _read_header(file, path.stat().st_size)) is None:
            raise ValueError("it holds Python objects, which are never unpickled; save an array of numbers")
        elif not selection.wants_all and _is_rows_of_points(header, given):
            _select_rows(file, header, selection, given)
            warnings = [] if header.kind.names else _doubts(header.shape, given)
            return Table(selection.take(), warnings=warnings + records.warnings_about_rest(file))
        else:
            array = _read_values(file, header)
            table = _named(record_columns(array.ravel()) if array.dtype.names else {"points": array}, given)
            table.warnings += records.warnings_about_rest(file)
    return selection.applied_to(table)


def _is_rows_of_points(header: _Header, given: list[str] | None) -> bool:
    """Whether the file has one point after another, and enough of them to be worth reading in chunks."""
    shape = header.shape
    is_matrix = len(shape) > 1 and header.kind.kind in "fiu" and shape[-1] <= _MOST_COLUMNS
    is_matrix = is_matrix and _axis_of_values(shape, given) == len(shape) - 1
    return not header.fortran_order and (is_matrix or bool(header.kind.names)) and header.rows > ROWS_PER_CHUNK


def _select_rows(file: IO[bytes], header: _Header, selection: Selection, given: list[str] | None) -> None:
    row = header.kind if header.kind.names else np.dtype((header.kind, header.shape[-1:]))
    start = file.tell()

    def rows_at(index: int, count: int) -> Array:
        file.seek(start + index * row.itemsize)
        return np.frombuffer(file.read(min(count, header.rows - index) * row.itemsize), row)

    if not (given or header.kind.names):
        given = guess_names(np.concatenate([rows_at(at, 1) for at in range(0, header.rows, header.rows // 4096 | 1)]))
    for index in range(0, header.rows, ROWS_PER_CHUNK):
        rows = rows_at(index, ROWS_PER_CHUNK)
        columns = _named(record_columns(rows), given).columns if header.kind.names else _unnamed(rows, given)
        selection.add(columns, (index + len(rows)) / header.rows)


def _read_archive(file: IO[bytes]) -> Columns:
    arrays = {}
    with zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            if member.filename.endswith(".npy"):
                with archive.open(member) as data:
                    if (header := _read_header(data, member.file_size)) is not None:
                        arrays[member.filename.removesuffix(".npy")] = _read_values(data, header)
    if len(arrays) == 1 and (only := next(iter(arrays.values()))).dtype.names:
        return record_columns(only.ravel())
    return arrays


def _read_header(file: IO[bytes], size: int) -> _Header | None:
    """None for an array of Python objects."""
    try:
        major, _ = np.lib.format.read_magic(file)
    except ValueError as error:
        raise ValueError("it is not a NumPy file: it does not start like one") from error
    start = file.tell()
    check_declared_count(
        int.from_bytes(file.read(2 if major == 1 else 4), "little"), "bytes of header", 1, size - start
    )
    file.seek(start)
    read_header = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
    header = _Header(*read_header(file))
    if header.kind.hasobject:
        return None
    check_declared_count(math.prod(header.shape), "values", header.kind.itemsize, size - file.tell())
    return header


def _read_values(file: IO[bytes], header: _Header) -> Array:
    """Unlike np.load, this allocates only as bytes arrive."""
    count, data = math.prod(header.shape), bytearray()
    while piece := file.read(min(_BYTES_PER_READ, count * header.kind.itemsize - len(data))):
        data += piece
    check_declared_count(count, "values", header.kind.itemsize, len(data))
    return np.frombuffer(data, header.kind).reshape(header.shape, order="F" if header.fortran_order else "C")


def _axis_of_values(shape: tuple[int, ...], given: list[str] | None) -> int:
    """The last, unless that is long and another is short, as in `[3, N]`, `[B, 3, N]` and `[3, H, W]`."""
    short = [axis for axis, size in enumerate(shape[:-1]) if size in _CHANNELS and size >= len(given or ())]
    if shape[-1] <= MOST_USUAL_COLUMNS or not short:
        return len(shape) - 1
    likeliest = [axis for axis in short if shape[axis] == len(given or XYZ)] or short
    if len(likeliest) > 1:
        raise ValueError(f"its shape {list(shape)} does not show which axis has x, y and z; save it as [N, C]")
    return likeliest[0]


def _doubts(shape: tuple[int, ...], given: list[str] | None) -> list[str]:
    """A warning about an array that may as well be a depth image as a list of points."""
    if given or shape[-1] <= MOST_USUAL_COLUMNS:
        return []
    return [f"took the first three of its {shape[-1]:,} columns as x, y and z; `columns` can name others"]


def _unnamed(array: Array, given: list[str] | None) -> Columns:
    """`[N, C]`, or a grid or batch `[..., C]`."""
    if array.shape[-1] > _MOST_COLUMNS:
        raise ValueError(f"its shape {list(array.shape)} has over {_MOST_COLUMNS} values for each point")
    matrix = array.reshape(math.prod(array.shape[:-1]), array.shape[-1])
    return named_columns(matrix, given or guess_names(matrix))


def _named(arrays: Columns, given: list[str] | None) -> Table:
    """The arrays that have a row for each point."""
    numeric = {name: values for name, values in arrays.items() if values.dtype.kind in "fiub" and values.ndim}
    arrays = arrays if len(arrays) == 1 else numeric  # a lone array is refused below, for what it is
    warnings: list[str] = []
    if found := names.find(arrays, names.POSITIONS + names.DEGREES):
        if given:
            raise ValueError("it names its own columns, so `columns` does not apply to it")
        grid, columns = arrays[found[0]].shape, {}
    else:
        found = names.find(arrays, _POSITIONS) or [_only_candidate(arrays, warnings)]
        points = arrays.pop(found[0])
        if points.dtype.kind not in "fiu" or points.ndim < 2:
            raise ValueError(f"it must hold numbers of shape [N, 3 or more], got {points.dtype} {list(points.shape)}")
        axis = _axis_of_values(points.shape, given)
        points = np.moveaxis(points, axis, -1)
        columns, grid = _unnamed(points, given), points.shape[:-1]
        warnings += _doubts(points.shape, given)
        for name, values in arrays.items():
            if values.ndim == points.ndim and np.moveaxis(values, axis, -1).shape[:-1] == grid:
                arrays[name] = np.moveaxis(values, axis, -1)

    count = math.prod(grid)
    for name, values in arrays.items():
        if (rows := _row_for_each_point(values, grid)) is not None:
            columns[name] = rows
        elif names.find([name], _TRIPLES[RGB] + _TRIPLES[NORMAL]) or name in found:
            raise ValueError(f"it has {count:,} points, but its array {name!r} has shape {list(values.shape)}")
    for triple, spellings in _TRIPLES.items():
        for name in names.find(columns, spellings):
            if columns[name].shape[1:] in ((3,), (4,)):
                columns |= split_columns(triple, columns.pop(name)[:, :3])
    return Table(columns, warnings=warnings)


def _row_for_each_point(values: Array, grid: tuple[int, ...]) -> Array | None:
    """`[N, ...]` from an array whose shape starts with the points' grid, their count, or a batch of one grid."""
    count = math.prod(grid)
    batched = [(1, *grid)] if count > MOST_USUAL_COLUMNS else []  # with fewer points, it may be one face or pose
    for start in (grid, (count,), *batched):
        if values.shape[: len(start)] == start:
            each = values.shape[len(start) :]
            return values.reshape(count, *(() if each == (1,) else each))
    return None


def _only_candidate(arrays: Columns, warnings: list[str]) -> str:
    """The name of the one array that can be the points, where none has a usual name."""
    if len(arrays) == 1:
        return next(iter(arrays))
    candidates = [
        name
        for name, values in arrays.items()
        if values.ndim > 1 and values.shape[-1] == 3 and values.dtype.kind == "f"
        if not names.find([name], _TRIPLES[RGB] + _TRIPLES[NORMAL])
    ]
    if len(candidates) != 1:
        listed = ", ".join(arrays) or "objects"
        raise ValueError(f"it has no array named points, positions or x, y and z, only {listed}")
    warnings.append(f"took the array {candidates[0]!r} as the points, since none is named points")
    return candidates[0]
