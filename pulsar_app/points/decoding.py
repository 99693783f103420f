"""From a file's columns to a cloud: the decisions that every format shares."""

import math

import numpy as np
import torch
from torch import Tensor

from pulsar_app.points import names
from pulsar_app.points.cloud import PointCloud
from pulsar_app.points.splats.reading import recognize_splats, take_splats, without_damaged_splats
from pulsar_app.points.table import RESIDUAL, Z_UP, Array, Columns, Table, sample_rows, stack_columns

_TOLERATED_ERROR = 1e-5  # the mean, in the file's units: a hundredth of a millimetre
_TOLERATED_ERROR_PER_EXTENT = 1e-5
_FEWEST_STEPS_ACROSS = 1e4  # with fewer float32 values across a cloud, rounding shows in its picture


def decode(table: Table) -> PointCloud:
    """The cloud that a table describes. It empties the columns, to free memory early, and adds to the warnings."""
    columns, up, units = table.columns, table.up, table.units
    warn = table.warnings.append
    coordinates = _take(columns, names.POSITIONS)
    if not coordinates and (coordinates := _take(columns, names.DEGREES)):
        up, units = Z_UP, "degree"
    if not coordinates:
        raise ValueError(f"it has no x, y and z; its columns are {', '.join(list(columns)[:20]) or 'none'}")
    if units == "degree":
        warn("x and y are degrees; for true shapes and distances, reproject the cloud to metres or feet")

    origin = _choose_origin(coordinates, 0 if units == "degree" else _TOLERATED_ERROR)
    positions = stack_columns(coordinates, origin if origin.any() else None)
    if table.las_layout and _are_coarser_than(positions, table.las_layout.header.scales):
        columns[RESIDUAL] = stack_columns(
            [exact - origin[axis] - positions[:, axis] for axis, exact in enumerate(coordinates)]
        )
    del coordinates
    is_splats = recognize_splats(table)
    finite = None if is_splats else _finite_rows(positions)  # damaged splats are counted together, below
    if finite is not None:
        if not finite.any():
            raise ValueError(f"none of its {len(finite):,} points has finite coordinates")
        warn(f"dropped {len(finite) - finite.sum():,} of {len(finite):,} points, whose coordinates are not finite")
        for name in columns:  # first, since it frees the file's records
            columns[name] = columns[name][finite]
        positions = np.compress(finite, positions, axis=0)

    attributes = {name: _to_attribute(columns.pop(name)) for name in table.attributes if name in columns}
    found = _take_appearance(columns, take_splats(table) if is_splats else {}, table.brightest)
    attributes |= {name: _to_attribute(columns.pop(name)) for name in list(columns)}
    cloud = PointCloud(
        torch.from_numpy(positions),
        attributes=attributes,
        origin=torch.from_numpy(origin),
        up=up,
        units=units,
        antialiased=table.antialiased,
        crs=table.crs,
        las_layout=table.las_layout,
        **found,
    )
    return without_damaged_splats(cloud, table.warnings) if is_splats else cloud


def _take_appearance(columns: Columns, found: dict[str, Tensor], brightest: float) -> dict[str, Tensor]:
    """Adds the colours, normals, radii and opacities in the columns to the fields that were already found."""
    if channels := _take(columns, names.COLORS) or _take_packed_color(columns):
        found.setdefault("colors", torch.from_numpy(normalized_colors(channels, brightest)))
    if normals := _take(columns, names.NORMALS):
        found["normals"] = torch.from_numpy(_zero_where_not_finite(stack_columns(normals)))
    for field, spellings, most in (("radii", names.RADII, math.inf), ("opacities", names.OPACITIES, 1)):
        for name in names.find(columns, spellings):
            values = columns[name]
            if field not in found and values.ndim == 1 and not ((values < 0) | (values > most)).any():
                found[field] = torch.from_numpy(columns.pop(name).astype(np.float32))
    return found


def _take(columns: Columns, spellings: names.Spellings) -> list[Array]:
    scalars = (name for name, values in columns.items() if values.ndim == 1)
    return [columns.pop(name) for name in names.find(scalars, spellings)]


def _take_packed_color(columns: Columns) -> list[Array]:
    """The red, green and blue bytes of a column of 0xAARRGGBB, which is how the Point Cloud Library holds colour."""
    for name in names.find(columns, names.PACKED_COLORS):
        if columns[name].ndim == 1 and (bits := _packed_bits(columns[name])) is not None:
            del columns[name]
            return [(bits >> shift).astype(np.uint8) for shift in (16, 8, 0)]
    return []


def _packed_bits(values: Array) -> Array | None:
    """Each colour's 32 bits: a whole number's own, or those of a float32. None if these are other numbers."""
    if values.dtype.kind != "f":
        return values.astype(np.uint32) if values.dtype.itemsize >= 4 else None
    if ((values == values.round()) & (values >= -(2**31)) & (values < 2**32)).all():
        return values.astype(np.int64).astype(np.uint32)
    bits = values.astype(np.float32).view(np.uint32)
    return bits if np.isin(bits >> 24, (0, 255)).all() else None  # the alpha is unused, or opaque


def _choose_origin(coordinates: list[Array], tolerated_error: float) -> Array:
    """Zero, or round numbers amid the points where that saves detail that float32 would lose."""
    with np.errstate(invalid="ignore"):
        sample = np.stack([sample_rows(column).astype(np.float64) for column in coordinates], axis=1)
    sample = sample[(np.abs(sample) < np.finfo(np.float32).max / 2).all(axis=1)]
    sample = sample[sample.any(axis=1)]  # a scan may be mostly the zeros of beams with no return
    if len(sample) == 0:
        return np.zeros(3)
    low, middle, high = np.percentile(sample, [5, 50, 95], axis=0)  # so that stray points have no say
    extent = float(np.median(high - low)) or math.inf
    step = 2.0 ** math.floor(math.log2(min(max(extent, 1e-12), 1)))  # whole numbers, unless the cloud is smaller
    origin = (middle / step).round() * step

    error, shifted_error = (np.abs(points - points.astype(np.float32)).mean() for points in (sample, sample - origin))
    saves_digits = error > max(min(tolerated_error, _TOLERATED_ERROR_PER_EXTENT * extent), 3 * shifted_error)
    # Coordinates that a file already rounded to float32 show no error, but drawing them would round them further.
    float32_step = float(np.spacing(np.abs(middle).max().astype(np.float32)))
    spans_few_steps = 0 < (high - low).max() < _FEWEST_STEPS_ACROSS * float32_step
    return origin if saves_digits or spans_few_steps else np.zeros(3)


def _are_coarser_than(positions: Array, steps: Array) -> bool:
    """Whether float32 fails to tell a file's steps apart on some axis."""
    reach = np.array([max(-column.min(initial=0), column.max(initial=0)) for column in positions.T], np.float32)
    return bool((np.spacing(reach) > steps).any())


def _finite_rows(matrix: Array) -> Array | None:
    """A mask of the rows that are finite, or None if all are."""
    if np.isfinite([matrix.min(initial=0), matrix.max(initial=0)]).all():
        return None
    return np.isfinite(matrix[:, 0]) & np.isfinite(matrix[:, 1]) & np.isfinite(matrix[:, 2])


def _zero_where_not_finite(matrix: Array) -> Array:
    if (finite := _finite_rows(matrix)) is not None:
        matrix[~finite] = 0
    return matrix


def normalized_colors(channels: list[Array], brightest: float = 0) -> Array:
    """Colours in 0..1. The brightest value in the file says whether they were out of 1, 255 or 65535."""
    colors = stack_columns(channels)
    if all(channel.dtype == np.uint8 for channel in channels):
        return np.divide(colors, 255, out=colors)
    brightest = _zero_where_not_finite(colors).max(initial=brightest)
    fractions = channels[0].dtype.kind == "f" and brightest < 2  # they may overshoot a little
    white = 1 if fractions else 255 if brightest < 256 else 65535
    return np.divide(colors, white, out=colors).clip(0, 1, out=colors)


def _to_attribute(values: Array) -> Tensor:
    """A copy in a type that torch computes with, which rules out unsigned integers wider than a byte."""
    kind, size = values.dtype.kind, values.dtype.itemsize
    if kind == "u" and size > 1 and values.max(initial=0) < 2**63:
        kind, size = "i", 2 * size
    return torch.from_numpy(values.astype(f"{kind}{min(size, 8)}", order="C"))
