"""The columns of a 3D Gaussian Splatting file, to and from spheres."""

import math

import numpy as np
import torch
from torch import Tensor

from pulsar_app.points.cloud import HARMONIC_COUNTS
from pulsar_app.points.table import Array, Columns, split, stack

DC = ("f_dc_0", "f_dc_1", "f_dc_2")
_SCALES = ("scale_0", "scale_1", "scale_2")
_ROTATION = ("rot_0", "rot_1", "rot_2", "rot_3")
SHAPE = _SCALES + _ROTATION

DC_BASIS = 0.5 / math.sqrt(math.pi)
_LOG_RADIUS_PER_SIGMA = 0.5 * math.log(8)  # the alpha blend's footprint has the variance of σ = r/√8
_SATURATED = 120.0  # stands for an infinite logarithm or logit: in float32, exp(-120) is 0


def take_splats(columns: Columns) -> dict[str, Tensor]:
    """Moves colour, opacity and size out of `columns`. Shapes that a radius cannot express stay there."""
    rest = sum(name.startswith("f_rest_") for name in columns)
    if rest % 3 or rest // 3 + 1 not in HARMONIC_COUNTS or any(name not in columns for name in _rest_names(rest)):
        raise ValueError(f"a Gaussian-splat file has 0, 9, 24 or 45 f_rest properties from f_rest_0 on, not {rest}")
    # The higher orders come channel by channel: all of red's, then green's, then blue's.
    in_order = [*DC, *np.reshape(_rest_names(rest), (3, rest // 3)).T.ravel()]
    harmonics = torch.from_numpy(stack([columns.pop(name) for name in in_order])).unflatten(1, (-1, 3))
    found = {"harmonics": harmonics, "colors": (0.5 + DC_BASIS * harmonics[:, 0]).nan_to_num().clamp(0, 1)}
    if "opacity" in columns:
        found["opacities"] = torch.from_numpy(columns.pop("opacity").astype(np.float64)).sigmoid().float()
    if scales := [columns[name] for name in _SCALES if name in columns]:
        found["radii"] = torch.from_numpy(_mean(scales) + _LOG_RADIUS_PER_SIGMA).exp().float()
        if len(scales) == 3 and all(np.array_equal(scale, scales[0]) for scale in scales):
            for name in SHAPE:
                columns.pop(name, None)
    return found


def splat_columns(harmonics: Array, opacities: Array | None, radii: Array | None, shape: Columns) -> Columns:
    """The columns in their customary order. `shape` has any scales and rotations that were kept on reading."""
    count = len(harmonics)
    rest = harmonics[:, 1:].transpose(0, 2, 1).reshape(count, 3 * (harmonics.shape[1] - 1))
    columns = split(DC, harmonics[:, 0]) | split(_rest_names(rest.shape[1]), rest)
    opaque = np.ones(count) if opacities is None else opacities.astype(np.float64).clip(0, 1)
    with np.errstate(divide="ignore"):
        columns["opacity"] = np.log(opaque / (1 - opaque)).clip(-_SATURATED, _SATURATED)
        if radii is not None:
            size = np.log(radii.astype(np.float64).clip(0)).clip(-_SATURATED) - _LOG_RADIUS_PER_SIGMA
            scales = {name: shape[name] for name in _SCALES if name in shape} or dict.fromkeys(_SCALES, size)
            growth = size - _mean(list(scales.values()))  # the radii may have been edited since
            columns |= {name: scale + growth for name, scale in scales.items()}
            columns |= {name: shape.get(name, np.full(count, name == "rot_0")) for name in _ROTATION}
    columns |= {name: values for name, values in shape.items() if name not in columns}
    return {name: values.astype(np.float32, copy=False) for name, values in columns.items()}


def _rest_names(count: int) -> list[str]:
    return [f"f_rest_{index}" for index in range(count)]


def _mean(scales: list[Array]) -> Array:
    return np.asarray(np.mean(scales, axis=0, dtype=np.float64))
