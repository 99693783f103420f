"""How a panorama's light reaches each surfel. It is worked out as a scene does it, and then held for some steps.

A scene keeps only the share of the light that arrives. A fit keeps the directions that it arrives from, so that a
shadow in a photograph tells where the light was.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from pulsar_app.fitting.kernels import Activated
from pulsar_app.fitting.materials.surfels import normals_of
from pulsar_app.scene.drawing import baking
from pulsar_app.scene.resolved.bounds import find_bounds
from pulsar_app.scene.resolved.geometry import GaussianGeometry, usual_radius
from pulsar_app.shading import environment
from pulsar_app.shading.sky_visibility import free_directions, summed_view
from pulsar_app.shading.suns import SkySamples, into_patches
from pulsar_app.shading.vectors import turn

ROWS = 32  # of the panorama that is fitted


class Transport(NamedTuple):
    """For N surfels, under a panorama whose texels are joined into K patches."""

    baked: Tensor  # as shading/baked_light.py describes it, but with none of the sky's direct light
    is_open: Tensor  # whether a surfel's front sees a patch, bool [N, K]
    patches: Tensor  # of each texel, int64 [P]
    step: int  # at which it was found

    def to(self, device: torch.device | str) -> "Transport":
        return Transport(self.baked.to(device), self.is_open.to(device), self.patches.to(device), self.step)


def _texels(axes: Tensor) -> tuple[Tensor, Tensor]:
    """Their directions `[P, 3]` in the scene, and their solid angles `[P, 1]`."""
    directions, solid_angles = environment.texels(ROWS, axes.device)
    return turn(axes.T, directions).T, solid_angles[:, None]


def find_transport(surfels: Activated, panorama: Tensor, axes: Tensor, step: int) -> Transport:
    """`panorama` is radiance `[3, ROWS, 2 ROWS]`, and `axes` turns the scene's directions into its own."""
    assert surfels.rotations is not None
    directions, solid_angles = _texels(axes)
    rows, patches = into_patches(torch.cat([directions, solid_angles, panorama.flatten(1).T * solid_angles], 1).cpu())
    samples = SkySamples(rows[:, :3], rows[:, 3], rows[:, 4:])

    geometry = GaussianGeometry(surfels.positions, surfels.sizes, surfels.rotations, surfels.opacities, False)
    normals, bounds = normals_of(surfels.rotations), find_bounds([geometry])
    part = baking.probes_of(geometry, normals, usual_radius(geometry), baking.MOST_PROBES)
    free = free_directions(part.probes, bounds.centre, bounds.radius, samples.toward)
    view = summed_view(part.probes, free, samples)
    (baked,) = baking.with_bounce([part], part.probes, view._replace(sky_share=0 * view.sky_share), [surfels.colors[0]])
    is_open = free.T[part.owners] & (normals @ samples.toward.T.to(normals) > 0)
    return Transport(baked[part.owners], is_open, patches.to(axes.device), step)


class DirectLight:
    """The diffuse light that comes straight from a panorama, with gradients to it and to the normals."""

    def __init__(self, transport: Transport, axes: Tensor) -> None:
        directions, solid_angles = _texels(axes)
        self._moments = (directions * solid_angles / math.pi)[:, None]
        self._is_open = transport.is_open.float()
        self._is_in_patch = F.one_hot(transport.patches, transport.is_open.shape[1]).T.float()

    def __call__(self, panorama: Tensor, normals: Tensor) -> Tensor:
        """The radiance `[N, 3]` of a white matte surface. Irradiance is linear in the normal, given what is open."""
        vectors = self._is_open @ (self._is_in_patch @ (panorama.flatten(1).T[..., None] * self._moments).flatten(1))
        return (vectors.view(-1, 3, 3) * normals[:, None]).sum(2).relu()
