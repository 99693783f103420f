"""PCD, the Point Cloud Library's format, in its three encodings."""

import struct
from functools import partial
from pathlib import Path
from typing import BinaryIO

import lzf
import numpy as np

from pulsar_app.points.formats import records
from pulsar_app.points.selection import Selection
from pulsar_app.points.table import (
    RGB,
    XYZ,
    Y_DOWN,
    Array,
    Columns,
    Table,
    check_declared_count,
    sample_rows,
    split_columns,
)

_KEYS = ("VERSION", "FIELDS", "COLUMNS", "SIZE", "TYPE", "COUNT", "WIDTH", "HEIGHT", "VIEWPOINT", "POINTS", "DATA")
_TYPES = ("F4", "F8", "I1", "I2", "I4", "I8", "U1", "U2", "U4", "U8")
_PACKED = ("rgb", "rgba")
_PADDING = "_"
_MOST_VALUES_PER_FIELD = 1 << 16
_HIGHEST_LZF_RATIO = 88  # three bytes stand for at most 264
_DEPTH_CAMERA_RANGE = 20  # metres
_LOST_COLORS = "some of its colours were written as nan, and come out dark red; save it as binary to keep them"

_Fields = list[tuple[str, np.dtype]]


def stream(path: Path, selection: Selection) -> Table:
    with records.open_file(path) as file:
        header = _read_header(file)
        fields = _fields(header)
        height = _integer(header, "HEIGHT") if "HEIGHT" in header else 1
        count = _integer(header, "POINTS") if "POINTS" in header else _integer(header, "WIDTH") * height
        encoding = " ".join(header["DATA"]).lower()
        if encoding not in _READERS:
            raise ValueError(f"its DATA is {encoding[:40]!r}, not one of {', '.join(_READERS)}")
        warnings: list[str] = []
        read = partial(_read_columns, file, encoding, fields, warnings)
        if encoding == "binary":
            check_declared_count(count, "points", sum(kind.itemsize for _, kind in fields), records.bytes_left(file))
        if encoding == "binary_compressed":  # one block, which cannot be read in parts
            columns = selection.applied_to(Table(read(count))).columns
        else:
            columns = records.select(read, count, "points", selection)
        warnings += records.warnings_about_rest(file)

    if _is_posed(viewpoint := header.get("VIEWPOINT", [])):
        warnings.append(
            f"its VIEWPOINT, {' '.join(viewpoint)[:200]}, is not applied: the points are as the file stores them. "
            "PCL's viewer would move them by that translation and quaternion"
        )
    return Table(columns, up=Y_DOWN if _is_camera_frame(columns, organised=height > 1) else None, warnings=warnings)


def _read_columns(file: BinaryIO, encoding: str, fields: _Fields, warnings: list[str], count: int) -> Columns:
    arrays = _READERS[encoding](file, fields, count)
    columns = {name: values for (name, _), values in zip(fields, arrays, strict=True) if name != _PADDING}
    for name in _PACKED:
        if name in columns and columns[name].shape[1:] in ((3,), (4,)):  # a value for each channel
            columns |= split_columns(RGB, columns.pop(name)[:, :3])
        elif name in columns and columns[name].ndim == 1:
            if encoding == "ascii" and _has_lost_colors(columns, name) and _LOST_COLORS not in warnings:
                warnings.append(_LOST_COLORS)
            packed = _packed_bits(columns.pop(name))
            columns |= {color: (packed >> shift).astype(np.uint8) for color, shift in zip(RGB, (16, 8, 0), strict=True)}
    return columns


def _has_lost_colors(columns: Columns, name: str) -> bool:
    """The bits of an opaque colour that is over half red are a NaN's, which text cannot tell apart."""
    x = columns.get("x", columns[name])
    return x.ndim == 1 and bool((np.isnan(columns[name]) & np.isfinite(x)).any())


def _read_header(file: BinaryIO) -> dict[str, list[str]]:
    header = {}
    for key, *words in records.header_lines(file):
        if key.startswith("#"):
            continue
        if key.upper() not in _KEYS:
            raise ValueError(f"it is not a PCD file: its header has a line that starts with {key[:20]!r}")
        header[key.upper()] = words
        if "DATA" in header:
            break
    return header


def _integer(header: dict[str, list[str]], key: str) -> int:
    if not (text := " ".join(header.get(key, []))).isdecimal():
        raise ValueError(f"its header's {key} must be a whole number, got {text[:40]!r}")
    return int(text)


def _is_posed(viewpoint: list[str]) -> bool:
    """Whether the sensor's translation and quaternion (w, x, y, z) would move the points.

    A depth camera's half turn about x only stands its picture upright, which is what `up` says.
    """
    numbers = [*map(abs, records.parse_numbers(map(str.encode, viewpoint), "VIEWPOINT's numbers"))]
    return any(numbers[:3] + numbers[4:]) and numbers != [0, 0, 0, 0, 1, 0, 0]


def _fields(header: dict[str, list[str]]) -> _Fields:
    names = header.get("FIELDS", header.get("COLUMNS", []))
    kinds, sizes, counts = (
        header.get(key, [usual] * len(names)) for key, usual in zip(("TYPE", "SIZE", "COUNT"), "F41", strict=True)
    )
    if not names or not len(names) == len(kinds) == len(sizes) == len(counts):
        raise ValueError("its header must list FIELDS, with a SIZE, TYPE and COUNT for each")
    if len({*names, _PADDING}) <= len(names) - names.count(_PADDING):
        raise ValueError("its header names a field twice")
    fields = []
    for name, kind, size, count in zip(names, kinds, sizes, counts, strict=True):
        if kind.upper() + size not in _TYPES or not count.isdecimal() or not 1 <= int(count) <= _MOST_VALUES_PER_FIELD:
            raise ValueError(f"its field {name!r} cannot have TYPE {kind}, SIZE {size} and COUNT {count}")
        fields.append((name, np.dtype((f"<{kind.lower()}{size}", () if int(count) == 1 else (int(count),)))))
    return fields


def _read_ascii(file: BinaryIO, fields: _Fields, count: int) -> list[Array]:
    widths = [kind.itemsize // kind.base.itemsize for _, kind in fields]
    matrix = records.parse_rows(records.text_rows(file, count, "points"), "points", sum(widths))
    arrays = []
    for (name, kind), block in zip(fields, np.split(matrix, np.cumsum(widths)[:-1], axis=1), strict=True):
        values = block.reshape(count, *kind.shape)
        # Some writers print an opaque packed colour as an integer although they declare it a float.
        as_integer = name in _PACKED and ((values >= 0xFF000000) & (values <= 0xFFFFFFFF)).any()
        arrays.append(records.as_declared(name, values, np.dtype(np.uint32) if as_integer else kind.base))
    return arrays


def _read_binary(file: BinaryIO, fields: _Fields, count: int) -> list[Array]:
    record = np.dtype([(str(at), kind) for at, (_, kind) in enumerate(fields)])
    points = records.read_binary_records(file, record, count, "points")
    return [points[str(at)] for at in range(len(fields))]


def _read_compressed(file: BinaryIO, fields: _Fields, count: int) -> list[Array]:
    """LZF around all of the first field's values, then all of the second's, and so on."""
    data = b""
    if count:
        check_declared_count(8, "bytes", 1, records.bytes_left(file))
        packed_size, size = struct.unpack("<II", file.read(8))
        check_declared_count(packed_size, "bytes", 1, records.bytes_left(file))
        if size != count * sum(kind.itemsize for _, kind in fields) or size > packed_size * _HIGHEST_LZF_RATIO:
            raise ValueError(f"its header promises {count:,} points, which its compressed data does not hold")
        try:
            data = lzf.decompress(file.read(packed_size), size) or b""
        except ValueError as error:
            raise ValueError("its compressed data is damaged") from error
        if len(data) != size:
            raise ValueError("its compressed data is damaged")
    starts = np.cumsum([0, *(count * kind.itemsize for _, kind in fields)])
    return [np.frombuffer(data, kind, count, start) for (_, kind), start in zip(fields, starts, strict=False)]


_READERS = {"ascii": _read_ascii, "binary": _read_binary, "binary_compressed": _read_compressed}


def _packed_bits(values: Array) -> Array:
    """0xAARRGGBB, which a 32-bit float holds as its bits."""
    return values.view("<u4") if values.dtype.itemsize == 4 else np.nan_to_num(values).astype(np.int64)


def _is_camera_frame(columns: Columns, organised: bool) -> bool:
    """Whether the points lie ahead of a depth camera at the origin. A spinning lidar's, organised too, do not."""
    if any(name not in columns or columns[name].ndim != 1 for name in XYZ):
        return False
    x, y, z = (sample_rows(columns[name]) for name in XYZ)
    outside = (np.abs(x) > 1.5 * z) | (np.abs(y) > 1.5 * z) | (z > _DEPTH_CAMERA_RANGE)
    return not (z < 0 if organised else outside).any()
