"""Divides a panorama into its suns, which cast sharp shadows as directional lights, and the sky that is left."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from pulsar_app.shading import environment
from pulsar_app.shading.vectors import dot, turn, unit

_MOST_SUNS = 4
_SUN_RADIUS = math.radians(4)  # a wider source stays in the sky
_LEAST_SHARE = 0.03  # of the panorama's light
_LEAST_CONTRAST = 8  # between a sun's peak and the ring around it
_SAMPLED_ROWS = 64
_PATCHES = 256


class Sun(NamedTuple):
    toward: Tensor  # a unit vector in the panorama's axes, [3, 1]
    irradiance: Tensor  # [3, 1]
    spread: float  # its angular radius


class Daylight(NamedTuple):
    suns: list[Sun]
    sky: Tensor  # [H, W, 3]


class SkySamples(NamedTuple):
    """The sky as K patches, which are smaller where it is brighter, and then the suns, which have no solid angle."""

    toward: Tensor  # unit vectors, [K, 3]
    solid_angles: Tensor  # [K]
    irradiance: Tensor  # radiance times solid angle, [K, 3]


def split_suns(image: Tensor) -> Daylight:
    """No light is lost or added. Gradients reach `image` `[H, W, 3]`, but not through the choice of suns."""
    sky = environment.resized(image.permute(2, 0, 1), environment.ROWS).flatten(1)
    directions, solid_angles = environment.texels(environment.ROWS, image.device)
    total = float((sky.detach().mean(0) * solid_angles).sum())
    suns = []
    for _ in range(_MOST_SUNS):
        brightness = sky.detach().mean(0)
        peak = brightness.argmax()
        alignment = dot(directions, directions[:, peak, None])[0]
        inside = alignment > math.cos(_SUN_RADIUS)
        around = brightness[~inside & (alignment > math.cos(1.5 * _SUN_RADIUS))].mean()
        excess = (brightness - around).clamp_min(0) * inside
        weights = excess * solid_angles
        if not (weights.sum() > _LEAST_SHARE * total and brightness[peak] > _LEAST_CONTRAST * around):
            break
        taken = sky * (excess / brightness.clamp_min(1e-30))
        middle = (directions * weights).sum(1, keepdim=True) / weights.sum()
        spread = 2 * math.sqrt(max(1 - float(middle.norm()), 0))  # of an even disc with this mean direction
        suns.append(Sun(unit(middle), (taken * solid_angles).sum(1, keepdim=True), spread))
        sky = sky - taken
    return Daylight(suns, sky.T.unflatten(0, (environment.ROWS, -1)))


def sample_skies(daylights: Sequence[Daylight], axes: Sequence[Tensor], powers: Sequence[Tensor]) -> SkySamples:
    """The sum of some panoramas, in the scene's axes and on the CPU. Each of `axes` turns those into a panorama's."""
    directions, solid_angles = environment.texels(_SAMPLED_ROWS, torch.device("cpu"))
    texels, suns = [], []
    for daylight, turned, power in zip(daylights, axes, powers, strict=True):
        turned, power = turned.cpu().T, power.cpu()
        radiance = environment.resized(daylight.sky.permute(2, 0, 1), _SAMPLED_ROWS).flatten(1).cpu() * power
        texels.append(torch.cat([turn(turned, directions), solid_angles[None] / len(axes), radiance * solid_angles]))
        for sun in daylight.suns:
            suns.append(
                torch.cat([turn(turned, sun.toward.cpu()), power.new_zeros(1, 1), sun.irradiance.cpu() * power])
            )
    patches, _ = into_patches(torch.cat(texels, 1).T)
    toward, sizes, irradiance = torch.cat([patches.T, *suns], 1).T.split([3, 1, 3], 1)
    return SkySamples(toward, sizes[:, 0], irradiance)


def into_patches(texels: Tensor) -> tuple[Tensor, Tensor]:
    """Joins rows of direction, solid angle and irradiance, `[P, 7]`, into `[K, 7]`. Also gives each row's patch."""
    directions, solid_angles, light = texels[:, :3], texels[:, 3], texels[:, 4:].mean(1)
    # Half of the patches follow the light. The rest are even, since light bounces in from dark directions too.
    importance = solid_angles / solid_angles.sum() + light / light.sum().clamp_min(1e-30)
    weighted = torch.cat([directions * importance[:, None], texels[:, 3:]], 1)
    used, owners = _equal_parts(directions, importance, _PATCHES).unique(return_inverse=True)
    sums = texels.new_zeros(len(used), 7).index_add_(0, owners, weighted)
    return torch.cat([unit(sums[:, :3].T).T, sums[:, 3:]], 1), owners


def _equal_parts(points: Tensor, weights: Tensor, count: int) -> Tensor:
    """The part of each point, by median cuts across the widest axis. `count` is a power of two."""
    part = torch.zeros(len(points), dtype=torch.int64)
    weights, parts = weights.double(), 1
    moments = weights[:, None] * torch.cat([torch.ones_like(points[:, :1]), points, points * points], 1)
    while parts < count:
        total, first, second = moments.new_zeros(parts, 7).index_add_(0, part, moments).split([1, 3, 3], 1)
        widest = (second * total - first * first).argmax(1)
        order = (4 * part + points.gather(1, widest[part, None])[:, 0].double()).argsort(stable=True)
        below = torch.empty_like(weights).index_put_((order,), weights[order].cumsum(0)) - weights / 2
        part = 2 * part + (below > (total.cumsum(0) - total / 2)[part, 0])
        parts *= 2
    return part
