"""What settles a fit of materials where photographs cannot: paint and shadow look alike in them.

Most terms compare each pixel with one other, at an offset that is drawn anew for each step. That reaches far across a
surface for the price of one neighbour.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pulsar_app.model import pinhole
from pulsar_app.model.camera import Camera

# Weights, beside a photometric loss of weight 1.
_TANGENT, _SMOOTH_NORMALS, _THIN = 0.06, 0.015, 0.01
_EVEN_COLOR, _EVEN_FINISH, _FEW_METALS, _MIDDLING_ROUGHNESS = 0.03, 0.05, 0.001, 0.005
_SMOOTH_LIGHT, _NEUTRAL_LIGHT = 0.0007, 0.0004

_SOLID = 0.9  # the alpha from which a pixel counts
_NEAR_REACH, _FAR_REACH = 0.02, 0.15  # of the offsets for shape and for materials, as shares of the picture
_STEEPEST = 6.0  # a larger step in depth for a step across is an outline, and no slope
_COLOR_STEP, _HUE_STEP, _MATERIAL_STEP = 0.2, 0.05, 0.1  # differences beyond which two pixels count as unlike

Offset = tuple[int, int]


class Surfaces(NamedTuple):
    """What the pixels of some views show. Each is `[B, H, W, C]`, not multiplied by alpha."""

    alpha: Tensor
    depth: Tensor
    depth_variance: Tensor  # among the surfels that a pixel blends
    normal: Tensor
    color: Tensor  # sRGB
    finish: Tensor  # roughness and metalness


def shape_loss(surfaces: Surfaces, camera: Camera, firmness: float, random: np.random.Generator) -> Tensor:
    """Asks for one thin, smooth surface, whose normals are those of its depth. At firmness 0, only normals give way."""
    is_solid, depth = (surfaces.alpha > _SOLID).float(), surfaces.depth.detach().lerp(surfaces.depth, firmness)
    intrinsics, perspective = camera.intrinsics[:, None, None], camera.projection == "perspective"
    centres = pinhole.pixel_centres(camera.width, camera.height, depth.device)
    points = pinhole.lift(intrinsics, *centres, depth[..., 0], perspective=perspective)
    pixel = pinhole.pixel_size(intrinsics[..., None, :], depth.detach(), perspective=perspective)
    pixel = pixel.expand_as(depth).where(is_solid > 0, 1)
    normals = F.normalize(surfaces.normal, dim=-1).flatten(1, 2) @ camera.world_to_camera[:, :3, :3].mT

    loss = firmness * _THIN * (is_solid * (surfaces.depth_variance.relu() / (3 * pixel) ** 2 + 1).sqrt()).mean()
    down, across = _offset(1.5, _NEAR_REACH, depth, random)
    for offset in ((down, across), (across, -down)):
        chord = torch.sub(*_pairs(points, offset)) / (math.hypot(*offset) * _pairs(pixel, offset)[0])
        length = chord.norm(dim=-1, keepdim=True) + 1e-6
        weight = torch.mul(*_pairs(is_solid, offset)) / (1 + (length.detach() / _STEEPEST) ** 4)
        # On a plane or a sphere, a chord is square to the mean of the normals at its ends.
        first, second = _pairs(normals.view_as(points), offset)
        tilt = (chord * (first + second)).sum(-1, keepdim=True) / (2 * length)
        penalty = _TANGENT * _soft_norm(tilt, 0.1) + _SMOOTH_NORMALS * _soft_norm(first - second, 0.05)
        loss = loss + (weight * penalty).mean()
    return loss


def material_loss(surfaces: Surfaces, photographs: Tensor, firmness: float, random: np.random.Generator) -> Tensor:
    """Asks for patches of one material, which leaves gradual changes to the light."""
    is_solid, offset = (surfaces.alpha > _SOLID).float(), _offset(2, _FAR_REACH, photographs, random)
    # Ratios of colours, or a dark scene under a bright light would cost least.
    color_change = _soft_norm(torch.sub(*_pairs((surfaces.color + 0.05).log(), offset)) / math.sqrt(3), 0.01)
    hue_change = torch.sub(*_pairs(F.normalize(photographs + 0.05, dim=-1), offset)).norm(dim=-1, keepdim=True)
    # A shadow keeps the hue, and a change of paint seldom does. The logarithm lets a sharp edge cost little.
    colors = (0.2 + (-hue_change / _HUE_STEP).exp()) * _COLOR_STEP * (color_change / _COLOR_STEP).log1p()
    finish_change = torch.sub(*_pairs(surfaces.finish, offset)).abs().sum(-1, keepdim=True)
    finishes = (-color_change.detach() / _MATERIAL_STEP).exp() * finish_change
    uneven = torch.mul(*_pairs(is_solid, offset)) * (_EVEN_COLOR * colors + firmness * _EVEN_FINISH * finishes)

    roughness, metallic = surfaces.finish.split(1, -1)
    unusual = _FEW_METALS * metallic * (2 - metallic) + _MIDDLING_ROUGHNESS * (roughness - 0.5) ** 2
    return uneven.mean() + (is_solid * unusual).mean()


def light_loss(log_panorama: Tensor) -> Tensor:
    """Asks for a smooth and colourless panorama `[3, H, W]`, which fills in what no surface reflects."""
    changes = (log_panorama - log_panorama.roll(1, 2)).abs().mean() + log_panorama.diff(dim=1).abs().mean()
    return _SMOOTH_LIGHT * changes + _NEUTRAL_LIGHT * (log_panorama - log_panorama.mean(0)).abs().mean()


def _offset(least: float, reach: float, images: Tensor, random: np.random.Generator) -> Offset:
    """In any direction, with every octave of lengths as likely."""
    most = max(2 * least, reach * min(images.shape[1:3]))
    length, angle = least * (most / least) ** random.random(), 2 * math.pi * random.random()
    return round(length * math.sin(angle)), round(length * math.cos(angle))


def _pairs(images: Tensor, offset: Offset) -> tuple[Tensor, Tensor]:
    """The two parts of `[B, H, W, C]` that lie this far apart."""
    (down, across), (height, width) = offset, images.shape[1:3]

    def part(y: int, x: int) -> Tensor:
        return images[:, max(y, 0) : height + min(y, 0), max(x, 0) : width + min(x, 0)]

    return part(down, across), part(-down, -across)


def _soft_norm(vectors: Tensor, softness: float) -> Tensor:
    """The length along the last axis, rounded off below `softness`."""
    return (vectors.square().sum(-1, keepdim=True) + softness**2).sqrt()
