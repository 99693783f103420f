"""The table of parameters that a fit learns: a column for each sphere, as native/fitting/table.h describes."""

import math

import torch
from torch import Tensor

from pulsar_app.points.cloud import PointCloud
from pulsar_app.points.morton import morton_codes
from pulsar_app.points.splats import DC_BASIS

POSITION, LOG_RADIUS, LOGIT, HARMONICS = slice(0, 3), 3, 4, slice(5, None)


def row_count(degree: int) -> int:
    return 5 + 3 * (degree + 1) ** 2


def new_state(positions: Tensor, radii: Tensor, opacity: float, colors: Tensor, degree: int) -> Tensor:
    """`[3, rows, N]`: the table of these spheres, then Adam's running means and squares."""
    state = positions.new_zeros(3, row_count(degree), len(positions))
    values = state[0]
    values[POSITION] = positions.T
    values[LOG_RADIUS] = radii.log()
    values[LOGIT] = math.log(opacity / (1 - opacity))
    values[HARMONICS][:3] = (colors.T - 0.5) / DC_BASIS
    return state


def to_cloud(values: Tensor, origin: Tensor) -> PointCloud:
    """The spheres of a table, sharing no memory with it."""
    columns = values.T.clone(memory_format=torch.contiguous_format)
    harmonics = columns[:, HARMONICS].unflatten(1, (-1, 3)).contiguous()
    return PointCloud(
        columns[:, POSITION].contiguous(),
        (0.5 + DC_BASIS * harmonics[:, 0]).clamp(0, 1),
        origin=origin,
        radii=columns[:, LOG_RADIUS].exp(),
        opacities=columns[:, LOGIT].sigmoid(),
        harmonics=harmonics,
    )


def in_morton_order(state: Tensor) -> Tensor:
    """Puts neighbours in space next to each other in memory, so that a view reads and writes whole cache lines."""
    # Ranks serve as coordinates, since a few far spheres would squeeze all others into one cell.
    cells = state[0, POSITION].argsort(dim=1, stable=True).argsort(1) * 1024 // state.shape[2]
    return state.index_select(2, morton_codes(cells.T).argsort(stable=True))
