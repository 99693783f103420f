"""LAS and LAZ, through laspy."""

import io
import math
import re
import struct
from pathlib import Path
from typing import Any

import laspy
import numpy as np

from pulsar_app.points.table import XYZ, Z_UP, Columns, Table, blaming_the_file, check_promise

_BYTES_PER_READ = 1 << 25
_SHORTEST_HEADER = 227
_RECORD_HEADER, _EXTENDED_RECORD_HEADER = 54, 60

# GeoTIFF keys and their values.
_MODEL_TYPE, _GEOGRAPHIC_TYPE, _PROJECTED_TYPE, _LINEAR_UNITS = 1024, 2048, 3072, 3076
_GEOGRAPHIC = 2
_UNITS_BY_CODE = {9001: "m", 9002: "ft", 9003: "us-ft"}
_UNITS_BY_METRES = {1.0: "m", 0.3048: "ft", 1200 / 3937: "us-ft"}


class _BoundedFile(io.FileIO):
    """A file that reads nothing past `end`, so that no length in it can allocate more than it holds."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.end = path.stat().st_size

    def read(self, size: int | None = -1) -> bytes:
        left = max(0, self.end - self.tell())
        return super().read(left if size is None or size < 0 else min(size, left))

    def readinto(self, buffer: Any) -> int:
        return super().readinto(memoryview(buffer)[: max(0, self.end - self.tell())]) or 0

    def unpack(self, layout: str, at: int) -> tuple[int, ...]:
        if not 0 <= at <= self.end - struct.calcsize(layout):
            raise ValueError(f"it is truncated: it refers to byte {at:,}, but has only {self.end:,}")
        self.seek(at)
        return struct.unpack(layout, self.read(struct.calcsize(layout)))


def read(path: Path) -> Table:
    with _BoundedFile(path) as file, blaming_the_file("a LAS file"):
        _check_record_counts(file)
        file.seek(0)
        # The parallel decompressor's thread pool does not survive fork, which data loaders use.
        reader = laspy.LasReader(file, closefd=False, laz_backend=laspy.LazBackend.Lazrs)
        header = reader.header
        if not header.are_points_compressed:
            end = header.start_of_first_evlr if header.number_of_evlrs else file.end
            check_promise(header.point_count, "points", header.point_format.size, end - header.offset_to_point_data)
        elif header.point_count:
            end = _end_of_compressed_points(file, header)
            file.seek(header.offset_to_point_data)
            reader.seek(0)  # reads the table of chunks, after which nothing may pass for points
            file.end = end
        # In pieces, since only decompressing shows whether the promised points are there.
        pieces = [_columns(points) for points in reader.chunk_iterator(_BYTES_PER_READ // header.point_format.size)]
        pieces = pieces or [_columns(laspy.ScaleAwarePointRecord.zeros(0, header=header))]
    columns = {name: np.concatenate([piece.pop(name) for piece in pieces]) for name in list(pieces[0])}
    return Table(columns, Z_UP, _units(header))


def _check_record_counts(file: _BoundedFile) -> None:
    """laspy would loop over as many variable-length records as the header claims."""
    if file.read(4) != b"LASF":
        raise ValueError("it is not a LAS file: it does not start with 'LASF'")
    check_promise(_SHORTEST_HEADER, "bytes", 1, file.end)
    start_of_points, count = file.unpack("<II", 96)
    check_promise(start_of_points, "bytes before its points", 1, file.end)
    check_promise(count, "variable-length records", _RECORD_HEADER, start_of_points)
    if file.unpack("B", 25)[0] >= 4:  # the minor version
        start, count = file.unpack("<QI", 235)
        check_promise(count, "extended records", _EXTENDED_RECORD_HEADER, max(0, file.end - start))


def _end_of_compressed_points(file: _BoundedFile, header: laspy.LasHeader) -> int:
    """Where the table of chunks starts. Its length is checked, since the decompressor allocates that much."""
    (start,) = file.unpack("<q", header.offset_to_point_data)
    if start == -1:  # written to a stream, so the offset came last
        (start,) = file.unpack("<q", file.end - 8)
    _, chunks = file.unpack("<II", start)
    check_promise(chunks - 1, "chunks", header.point_format.size, start - header.offset_to_point_data)
    return start


def _columns(points: laspy.ScaleAwarePointRecord) -> Columns:
    others = [name for name in points.point_format.dimension_names if name not in ("X", "Y", "Z")]
    with np.errstate(over="ignore", invalid="ignore"):
        return {name: np.array(points[name]) for name in [*XYZ, *others]}


def _units(header: laspy.LasHeader) -> str | None:
    keys = {}
    for record in [*header.vlrs, *(header.evlrs or [])]:
        if isinstance(record, laspy.vlrs.known.WktCoordinateSystemVlr) and (units := _wkt_units(record.string)):
            return units
        if isinstance(record, laspy.vlrs.known.GeoKeyDirectoryVlr):
            keys = {key.id: key.value_offset for key in record.geo_keys}
    if keys.get(_MODEL_TYPE) == _GEOGRAPHIC:
        return "degree"
    if _LINEAR_UNITS in keys or _PROJECTED_TYPE in keys:
        return _UNITS_BY_CODE.get(keys.get(_LINEAR_UNITS, 0))
    # With no word on it, degrees show in steps that are far finer in x than in z.
    on_the_globe = (np.abs([header.mins[:2], header.maxs[:2]]) <= (360, 90)).all()
    return "degree" if on_the_globe and header.scales[0] <= min(1e-6, header.scales[2] / 1000) else None


def _wkt_units(text: str) -> str | None:
    horizontal = re.split(r"VERT(?:_CS|CS|CRS)\[", text)[0]
    if not re.search(r"PROJ(?:CS|CRS)\[|LOCAL_CS\[|GEOCCS\[", horizontal):
        return "degree" if re.search(r"GEOG(?:CS|CRS)\[", horizontal) else None
    sizes = re.findall(r'UNIT\["[^"]*",\s*(\d+\.?\d*)', horizontal)
    matches = (name for size, name in _UNITS_BY_METRES.items() if math.isclose(size, float(sizes[-1]), rel_tol=1e-7))
    return next(matches, None) if sizes else None
