"""Loading a large binary PLY, against numpy reading and converting the same records."""

import tempfile
import tracemalloc
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

import pulsar_app as pa
from benchmarks.timing import Call, Row, Wanted, wall_time

_POINTS = 10_000_000
_MOST_TIMES_NUMPY = 3

# Each case's type of coordinates, and whether it has normals. All have colours.
_CASES = {"ply-10m": ("<f4", False), "ply-10m-normals": ("<f4", True), "ply-10m-georeferenced": ("<f8", False)}
_XYZ, _NORMAL, _RGB = ("x", "y", "z"), ("nx", "ny", "nz"), ("red", "green", "blue")
_ORIGIN = (665_000.0, 5_648_000.0, 200.0)


def run(device: torch.device, wanted: Wanted) -> Iterator[Row]:
    """Files load onto the CPU whatever the device. Their memory is the host's peak, with the result."""
    for case, (coordinate, has_normals) in _CASES.items():
        if wanted(case):
            with tempfile.TemporaryDirectory() as folder:
                yield from _measure(case, Path(folder) / "cloud.ply", coordinate, has_normals)


def _measure(case: str, path: Path, coordinate: str, has_normals: bool) -> Iterator[Row]:
    origin = _ORIGIN if coordinate == "<f8" else (0.0, 0.0, 0.0)
    _write(path, origin, has_normals)
    record = np.dtype(
        [(name, coordinate) for name in _XYZ]
        + [(name, "<f4") for name in _NORMAL if has_normals]
        + [(name, "u1") for name in _RGB]
    )
    size = path.stat().st_size

    def by_numpy() -> object:
        records = np.fromfile(path, record, offset=size - _POINTS * record.itemsize)
        positions = np.stack([records[name] for name in _XYZ], axis=1)
        if any(origin):
            positions = (positions - origin).astype(np.float32)
        normals = np.stack([records[name] for name in _NORMAL], axis=1) if has_normals else None
        return positions, normals, np.stack([records[name] for name in _RGB], axis=1) / np.float32(255)

    def by_load_points() -> object:
        return pa.load_points(path)

    cpu = torch.device("cpu")
    baseline = wall_time(by_numpy, cpu)
    yield Row(case, f"numpy, {size / 1e6:.0f} MB file", baseline, megabytes=_peak_megabytes(by_numpy))
    target = _MOST_TIMES_NUMPY * baseline
    yield Row(case, "load_points", wall_time(by_load_points, cpu), target, _peak_megabytes(by_load_points))


def _write(path: Path, origin: tuple[float, float, float], has_normals: bool) -> None:
    positions, colors = torch.rand(2, _POINTS, 3, generator=torch.Generator().manual_seed(0))
    normals = torch.nn.functional.normalize(positions) if has_normals else None
    pa.save_points(path, pa.PointCloud(100 * positions, colors, normals, origin=torch.tensor(origin)))


def _peak_megabytes(call: Call) -> float:
    """numpy reports its buffers to tracemalloc, and a loaded cloud's tensors share those."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()
