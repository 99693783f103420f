"""How much of the sky each of some points on a scene's surfaces sees, from a depth map in each of many directions."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from pulsar_app.model.blends import NearestBlend
from pulsar_app.model.camera import Camera
from pulsar_app.model.spheres import Spheres
from pulsar_app.rendering import render
from pulsar_app.shading.shadows import distant_view
from pulsar_app.shading.suns import SkySamples

_SMALLEST_MAP, _LARGEST_MAP = 96, 256
_VIEWS_AT_ONCE = 8


@dataclass(frozen=True)
class Probes:
    """M spheres that stand for a scene. They cast its shadows, and light is measured on both sides of each."""

    positions: Tensor  # [M, 3]
    radii: Tensor  # [M]
    normals: Tensor  # [M, 3], of either sign; zero for a ball that is no part of a surface
    clearance: Tensor  # how far from its centre a probe is clear of its own surface, [M]
    are_oriented: Tensor  # whether the normal's sign agrees with its neighbours', bool [M]

    @property
    def are_balls(self) -> Tensor:
        return (self.normals == 0).all(1)


class SkyView(NamedTuple):
    """Where a shape has a 2, it is for a probe's front, which is its more open side, and then its back."""

    normals: Tensor  # of the front, [M, 3]
    bent_normals: Tensor  # leaning towards the open sky, [M, 3]
    openness: Tensor  # the cosine-weighted share of directions that are free, [M, 2]
    sky_share: Tensor  # the share of the sky's light that arrives, [M, 2]
    irradiance: Tensor  # straight from the sky and the suns, [M, 2, 3]


def view_sky(probes: Probes, centre: Tensor, radius: float, samples: SkySamples) -> SkyView:
    """For probes in a ball about `centre`. A sample with no solid angle is a sun, and adds only to the irradiance."""
    return summed_view(probes, free_directions(probes, centre, radius, samples.toward), samples)


def free_directions(probes: Probes, centre: Tensor, radius: float, toward: Tensor) -> Tensor:
    """Whether each probe sees the sky in each of the directions `toward` `[K, 3]`, as `[K, M]`."""
    small_radius = max(float(probes.radii.quantile(0.25)), 2 * radius / _LARGEST_MAP)
    views = distant_view(centre, radius, -toward, max(_SMALLEST_MAP, round(2 * radius / small_radius)))
    views = views.to(probes.positions.device)
    starts = range(0, len(toward), _VIEWS_AT_ONCE)
    return torch.cat([_are_free(probes, views[start : start + _VIEWS_AT_ONCE]) for start in starts])


def summed_view(probes: Probes, free: Tensor, samples: SkySamples) -> SkyView:
    """From the probes' `free_directions` among the samples."""
    toward, solid_angles, irradiance = (each.to(free.device) for each in samples)
    sky_light = irradiance.mean(1) * (solid_angles > 0)
    # Where no light comes from a side, its share falls back to the openness.
    sky_light = sky_light + solid_angles * (1e-4 * sky_light.sum() + 1e-20)
    weights = torch.cat([torch.stack([solid_angles, sky_light], 1), toward * solid_angles[:, None], irradiance], 1)
    pieces = zip(probes.normals.split(4096), free.split(4096, 1), strict=True)
    sums = [_summed(normals, piece.T.float(), toward, weights) for normals, piece in pieces]
    return SkyView(*(torch.cat(column) for column in zip(*sums, strict=True)))


def _are_free(probes: Probes, camera: Camera) -> Tensor:
    """Whether nothing lies between each of K distant views and each probe, `[K, M]`."""
    frame = render(Spheres(probes.positions, probes.radii, probes.radii[:, None]), camera, NearestBlend())
    nearest = functional.pad(frame.depth.where(frame.alpha > 0, torch.inf), (1, 1, 1, 1), value=torch.inf)

    # A probe is tested just off its surface on the side of the light, or for a ball at its point nearest the light.
    focal, rotation = camera.intrinsics.flatten()[0], camera.world_to_camera[:, :3, :3]
    lift = probes.clearance + 0.75 / focal
    local = torch.baddbmm(camera.world_to_camera[:, :3, 3:], rotation, probes.positions.T.expand(len(rotation), -1, -1))
    offsets = rotation @ (probes.normals.T * lift)
    local.addcmul_(offsets, offsets[:, 2:].sign(), value=-1)
    depth = local[:, 2] - lift * probes.are_balls
    column, row = (local[:, :2] * focal).add_(camera.width / 2 + 1).clamp_(0, camera.width + 1).int().unbind(1)
    return depth <= nearest.flatten(1).gather(1, column.add(row, alpha=camera.width + 2).long())


def _summed(normals: Tensor, free: Tensor, toward: Tensor, weights: Tensor) -> SkyView:
    """Sums `weights` `[K, 8]` over the directions that are `free` `[M, K]`, by their cosines with each side."""
    # A ball faces the way in which it is most open.
    opening = functional.normalize(free @ weights[:, 2:5] + 1e-6)
    normals = torch.where((normals == 0).all(1, keepdim=True), opening, normals)
    cosines = normals @ toward.T
    cosines = torch.stack([cosines, -cosines], 1).clamp_min_(0)
    possible = cosines @ weights[:, :2]
    arriving, moments, irradiance = (cosines.mul_(free[:, None]) @ weights).split([2, 3, 3], 2)
    shares = arriving / possible.clamp_min(1e-30)

    heights = (moments * normals[:, None]).sum(2, keepdim=True)
    lean = (moments - heights * normals[:, None]).sum(1) / heights.abs().amax(1).clamp_min(1e-3)
    is_reversed = shares[:, 1:, :1] > shares[:, :1, :1]
    normals = torch.where(is_reversed[:, 0], -normals, normals)
    shares, irradiance = (torch.where(is_reversed, sides.flip(1), sides) for sides in (shares, irradiance))
    return SkyView(normals, functional.normalize(normals + lean), shares[..., 0], shares[..., 1], irradiance)
