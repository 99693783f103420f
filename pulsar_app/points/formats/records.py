"""A text header and the fixed-size records after it, as PLY and PCD files have."""

import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from pulsar_app.points.table import Array, Columns, check_promise

_LONGEST_HEADER = 1 << 20
_ROWS_PER_WRITE = 1 << 16


def bytes_left(file: BinaryIO) -> int:
    return os.fstat(file.fileno()).st_size - file.tell()


def header_lines(file: BinaryIO) -> Iterator[list[str]]:
    """The words of each line that has any, until the caller has seen the header's last."""
    while line := file.readline(max(0, _LONGEST_HEADER - file.tell())):
        if words := line.decode("utf-8-sig", "replace").split():
            yield words
    raise ValueError("its header is over 1 MiB" if bytes_left(file) else "it is truncated: its header does not end")


def read_binary_records(file: BinaryIO, record: np.dtype, count: int, what: str) -> Array:
    check_promise(count, what, record.itemsize, bytes_left(file))
    return np.fromfile(file, record, count)


def text_rows(file: BinaryIO, count: int, what: str) -> Iterator[bytes]:
    """The next `count` lines that are not blank."""
    check_promise(count, what, 1, bytes_left(file))
    found = 0
    for found, line in enumerate(itertools.islice(filter(bytes.strip, file), count), 1):  # noqa: B007
        yield line
    if found < count:
        raise ValueError(f"it is truncated: its header promises {count:,} {what}, but it has {found:,}")


def parse_rows(rows: Iterator[bytes], width: int, what: str) -> Array:
    """Rows of `width` numbers, as float64."""
    if (first := next(rows, None)) is None:
        return np.empty((0, width))
    # No other comma can occur here, and exporters that follow the system's language write decimal ones.
    lines = (row.replace(b",", b".") for row in itertools.chain([first], rows))
    try:
        matrix = np.loadtxt(lines, ndmin=2, comments=None)
    except ValueError as error:
        if str(error).startswith("it is truncated"):
            raise
        raise ValueError(f"its {what} are truncated or damaged: {str(error).partition(';')[0]}") from error
    if matrix.shape[1] != width:
        raise ValueError(f"its header promises {width} values for each of its {what}, but they have {matrix.shape[1]}")
    return matrix


def as_declared(values: Array, declared: np.dtype) -> Array:
    """Numbers from text in their declared type, unless that would change them. Coordinates keep all their digits."""
    with np.errstate(invalid="ignore", over="ignore"):
        typed = values.astype(declared)
    if declared.kind == "f":
        return values if np.abs(values[np.isfinite(values)]).max(initial=0) > 1e3 else typed
    return typed if np.array_equal(typed, values) else values


def write_records(path: Path, header: list[str], columns: Columns) -> None:
    """Writes a header, then the columns interleaved and little-endian."""
    record = np.dtype([(name, values.dtype.newbyteorder("<")) for name, values in columns.items()])
    count = len(columns["x"])
    with path.open("wb") as file:
        file.write("".join(f"{line}\n" for line in header).encode("ascii"))
        for start in range(0, count, _ROWS_PER_WRITE):
            block = np.empty(min(_ROWS_PER_WRITE, count - start), record)
            for name, values in columns.items():
                block[name] = values[start : start + _ROWS_PER_WRITE]
            file.write(block.data)
