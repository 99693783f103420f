"""E57, through libE57Format. Its photographs are not read."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from pulsar_app.points import crs
from pulsar_app.points.formats import scans
from pulsar_app.points.selection import ROWS_PER_CHUNK, Selection
from pulsar_app.points.table import (
    NORMAL,
    RGB,
    XYZ,
    Z_UP,
    Array,
    Columns,
    Table,
    check_declared_count,
    library_errors_as_damage,
    split_columns,
)

try:
    from pye57 import libe57
except ImportError as error:
    raise ImportError("reading E57 needs pye57: pip install pye57") from error

_CARTESIAN = ("cartesianX", "cartesianY", "cartesianZ")
_SPHERICAL = ("sphericalRange", "sphericalAzimuth", "sphericalElevation")
_COLORS = ("colorRed", "colorGreen", "colorBlue")
_NAMES = dict(zip((*_COLORS, "nor:normalX", "nor:normalY", "nor:normalZ"), RGB + NORMAL, strict=True))
_FLAGS = {"isIntensityInvalid": ["intensity"], "isColorInvalid": _COLORS, "isTimeStampInvalid": ["timeStamp"]}
_NUMBERS = (libe57.FloatNode, libe57.IntegerNode, libe57.ScaledIntegerNode)
_MOST_POINTS_PER_BYTE = 8  # coordinates that never change take no bits, so a count alone could run for ever


def stream(path: Path, selection: Selection) -> Table:
    warnings: list[str] = []
    with library_errors_as_damage("an E57 file"), _open(path) as file:
        root = file.root()
        all_scans = [root["data3D"][at] for at in range(len(root["data3D"]))] if root.isDefined("data3D") else []
        total, done = sum(scan["points"].childCount() for scan in all_scans), 0
        check_declared_count(total // _MOST_POINTS_PER_BYTE, "bytes of points", 1, path.stat().st_size)
        for index, scan in enumerate(all_scans):
            for fields in _read_fields(file, scan, warnings):
                done += len(next(iter(fields.values())))
                selection.add(scans.posed(_columns(fields, scan), *_pose(scan), index), done / total)
        if done < total:
            raise ValueError(f"it is truncated: it promises {total:,} points, but has {done:,}")
        system = _coordinate_system(root, warnings)
    return Table(scans.merged(selection, len(all_scans)), Z_UP, "m", list(dict.fromkeys(warnings)), crs=system)


@contextmanager
def _open(path: Path) -> Iterator[Any]:
    try:
        with closing(libe57.ImageFile(str(path), "r")) as file:
            yield file
    except libe57.E57Exception as error:  # its text goes on for many lines
        raise ValueError(f"it is truncated, damaged or not an E57 file ({str(error).splitlines()[0]})") from error


def _read_fields(file: Any, scan: Any, warnings: list[str]) -> Iterator[Columns]:
    """A scan's records in chunks, by E57's own names."""
    points = scan["points"]
    prototype = libe57.StructureNode(points.prototype())
    nodes = {node.elementName(): node for node in (prototype[at] for at in range(len(prototype)))}
    warnings += [
        f"left out the field {name!r}, which is not a number" for name in nodes if not isinstance(nodes[name], _NUMBERS)
    ]
    if (capacity := min(ROWS_PER_CHUNK, points.childCount())) == 0:
        return
    arrays = {name: np.empty(capacity) for name, node in nodes.items() if isinstance(node, _NUMBERS)}
    buffers = libe57.VectorSourceDestBuffer()
    for name, array in arrays.items():
        buffers.append(libe57.SourceDestBuffer(file, name, array, capacity, doConversion=True, doScaling=True))
    with closing(points.reader(buffers)) as reader:
        while count := reader.read():
            yield {name: array[:count].astype(_dtype(nodes[name])) for name, array in arrays.items()}


def _dtype(node: Any) -> type:
    if isinstance(node, libe57.IntegerNode):
        return np.int32 if max(-node.minimum(), node.maximum()) < 2**31 else np.int64
    return np.float64


def _columns(fields: Columns, scan: Any) -> Columns:
    """The valid points, in the scanner's Cartesian coordinates, with colours in 0..1."""
    if all(name in fields for name in _CARTESIAN):
        coordinates, state = np.column_stack([fields[name] for name in _CARTESIAN]), "cartesianInvalidState"
    elif all(name in fields for name in _SPHERICAL):
        distance, azimuth, elevation = (fields[name] for name in _SPHERICAL)
        directions = [np.cos(elevation) * np.cos(azimuth), np.cos(elevation) * np.sin(azimuth), np.sin(elevation)]
        coordinates, state = (distance * directions).T, "sphericalInvalidState"
    else:
        raise ValueError("one of its scans has neither Cartesian nor spherical coordinates")
    valid = fields[state] == 0 if state in fields else slice(None)  # the others are beams that hit nothing
    for name in (*_CARTESIAN, *_SPHERICAL, "cartesianInvalidState", "sphericalInvalidState"):
        fields.pop(name, None)
    for name in _COLORS:
        if name in fields:
            black, white = _color_limits(scan, name)
            fields[name] = ((fields[name] - black) / (white - black)).astype(np.float32)
    for flag, flagged in _FLAGS.items():
        if (invalid := fields.pop(flag, None)) is not None:
            fields |= {name: np.where(invalid, np.nan, fields[name]) for name in flagged if name in fields}
    others = {_NAMES.get(name, name): values[valid] for name, values in fields.items()}
    return split_columns(XYZ, coordinates[valid]) | others


def _color_limits(scan: Any, name: str) -> tuple[float, float]:
    """As the scan states them, or else the range of the field's type. Floats with no range are left as they are."""
    black, white = (_number(scan, f"colorLimits/{name}{end}", 0) for end in ("Minimum", "Maximum"))
    node = libe57.StructureNode(scan["points"].prototype())[name]
    if black >= white and isinstance(node, libe57.IntegerNode):
        black, white = node.minimum(), node.maximum()
    return (black, white) if black < white < 2**32 else (0, 1)


def _pose(scan: Any) -> tuple[Array, Array]:
    quaternion = [_number(scan, f"pose/rotation/{part}", 0) for part in "xyzw"]
    translation = np.array([_number(scan, f"pose/translation/{axis}", 0) for axis in XYZ])
    return Rotation.from_quat(quaternion).as_matrix() if any(quaternion) else np.eye(3), translation


def _number(parent: Any, path: str, default: float) -> float:
    if not parent.isDefined(path):
        return default
    node = parent[path]
    return node.scaledValue() if isinstance(node, libe57.ScaledIntegerNode) else node.value()


def _coordinate_system(root: Any, warnings: list[str]) -> str | None:
    text = root["coordinateMetadata"].value().strip() if root.isDefined("coordinateMetadata") else ""
    try:
        return crs.as_wkt(text) if text else None
    except ValueError:
        warnings.append(f"its coordinate system, {text[:60]!r}, is not WKT or a known code, so the cloud has none")
        return None
