"""Flat Gaussians that carry a material. Each is thin along its own z axis, which is its normal."""

import math
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from pulsar_app.fitting.primitives import POSITION, GaussianPrimitive
from pulsar_app.native import core
from pulsar_app.points.cloud import PointCloud
from pulsar_app.points.splats import DC_BASIS

_LAYOUT = core.fitting.gaussian_layout
_LOG_WIDTHS, _LOG_THICKNESS = slice(_LAYOUT.log_size, _LAYOUT.log_size + 2), _LAYOUT.log_size + 2
_ROTATION = slice(_LAYOUT.rotation, _LAYOUT.logit)
_COLOR = slice(_LAYOUT.harmonics, _LAYOUT.harmonics + 3)
_ROUGHNESS, _METALLIC = _COLOR.stop, _COLOR.stop + 1
FINISH = slice(_ROUGHNESS, _METALLIC + 1)
"""The rows of roughness and metalness. They follow a Gaussian's own, and the fused kernels leave them alone."""

# All start alike, so that the light explains as much as it can before colours differ.
FIRST_COLOR = 0.7
_FIRST_ROUGHNESS, _FIRST_METALLIC = 0.5, 0.4
_THICKNESS = 0.1  # of the narrower width
_WIDEST = 2.5  # times the usual width. A surfel has one shadow value, so a wide one could show no new shadow.
_DARKEST, _SMOOTHEST = 0.03, 0.08
# In sRGB. Real metals are bright, and a dark one would pass for paint with its highlights taken away.
_NO_METAL, _ANY_METAL = 0.45, 0.65


class Surfels(GaussianPrimitive):
    def row_count(self, degree: int) -> int:
        return FINISH.stop

    def new_parameters(self, positions: Tensor, radii: Tensor, opacity: float, colors: Tensor, degree: int) -> Tensor:
        parameters = super().new_parameters(positions, radii, opacity, torch.full_like(colors, FIRST_COLOR), degree)
        parameters[0, _ROUGHNESS], parameters[0, _METALLIC] = _FIRST_ROUGHNESS, _FIRST_METALLIC
        return parameters

    def to_cloud(self, values: Tensor, origin: Tensor) -> PointCloud:
        cloud = super().to_cloud(values[: FINISH.start], origin)
        attributes = {"roughness": values[_ROUGHNESS].clone(), "metallic": values[_METALLIC].clone()}
        return replace(cloud, harmonics=None, normals=normals_in(values), attributes=attributes)


SURFELS = Surfels(_LAYOUT)


def normals_of(rotations: Tensor) -> Tensor:
    """Where quaternions `[N, 4]` take the z axis."""
    w, x, y, z = F.normalize(rotations).unbind(1)
    return 2 * torch.stack([x * z + w * y, y * z - w * x, w * w + z * z - 0.5], 1)


def normals_in(values: Tensor) -> Tensor:
    return normals_of(values[_ROTATION].T)


def colors_of(values: Tensor) -> Tensor:
    """sRGB, `[3, N]`."""
    return 0.5 + DC_BASIS * values[_COLOR]


def set_colors(values: Tensor, colors: Tensor) -> None:
    values[_COLOR] = (colors - 0.5) / DC_BASIS


def face(values: Tensor, directions: Tensor) -> None:
    """Turns each normal to its direction, `[N, 3]`."""
    x, y, z = F.normalize(directions).unbind(1)
    values[_ROTATION] = F.normalize(torch.stack([1 + z, -y, x + 1e-6, torch.zeros_like(z)]), dim=0)


def turn_over(parameters: Tensor, directions: Tensor) -> None:
    """Gives half a turn to the surfels that face away from their `directions`, which small steps could not do."""
    is_reversed = (normals_in(parameters[0]) * directions).sum(1) < 0
    w, x, y, z = parameters[0, _ROTATION]
    parameters[0, _ROTATION] = torch.stack([-x, w, z, -y]).where(is_reversed, parameters[0, _ROTATION])
    parameters[1, _ROTATION] *= ~is_reversed


def constrain(values: Tensor, centre: Tensor, distance: float) -> None:
    """Keeps surfels flat, small, and their materials in range. Those over `distance` from `centre` may be wider."""
    log_distances = (values[POSITION] - centre[:, None]).norm(dim=0).clamp_min(distance).log()
    widths = values[_LOG_WIDTHS]
    widths.clamp_(max=log_distances + ((widths - log_distances).nanmean() + math.log(_WIDEST)))
    values[_LOG_THICKNESS] = widths.amin(0) + math.log(_THICKNESS)
    values[_COLOR].clamp_((_DARKEST - 0.5) / DC_BASIS, 0.5 / DC_BASIS)
    values[_ROUGHNESS].clamp_(_SMOOTHEST, 1)
    most_metallic = (colors_of(values).amax(0) - _NO_METAL) / (_ANY_METAL - _NO_METAL)
    values[_METALLIC].clamp_(max=most_metallic).clamp_(0, 1)
