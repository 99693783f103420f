"""What passes between a file format and the rest: named columns."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
Columns = dict[str, Array]
Polygons = Array | list[list[int]]  # the indices of each face's corners

XYZ = ("x", "y", "z")
RGB = ("red", "green", "blue")
NORMAL = ("nx", "ny", "nz")


@dataclass
class Table:
    """One array for each property, in the file's own names, types and coordinates, with a row for each point."""

    columns: Columns
    up: tuple[float, float, float] | None = None
    units: str | None = None


def split(names: Iterable[str], matrix: Array) -> Columns:
    """Names each column of a matrix."""
    return dict(zip(names, matrix.T, strict=True))


def fields(records: Array) -> Columns:
    """The fields of a structured array."""
    return {name: records[name] for name in records.dtype.names or ()}


def check_promise(count: int, what: str, least_bytes_each: float, bytes_left: int) -> None:
    """Refuses a count from a header that the rest of the file cannot hold, before anything is allocated for it."""
    if count < 0:
        raise ValueError(f"its header promises {count} {what}")
    if least_bytes_each and count > bytes_left / least_bytes_each:
        raise ValueError(f"it is truncated: its header promises {count:,} {what}, but only {bytes_left:,} bytes follow")
