"""What a primitive knows of the scene around it, as ten features that are rendered with its colour.

They are a bent normal (3), the openness of its front and back (2), the share of the sky's light that reaches each (2),
and the radiance of whatever hides the rest (3). Shading reads them as constants.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from pulsar_app.shading.sky_visibility import Probes, SkyView
from pulsar_app.shading.vectors import dot, unit

WIDTH = 10

# The bent normal's length says how quickly front gives way to back: across the whole of a ball, or at once.
_BALL_LENGTH, _SURFACE_LENGTH = 0.5, 4.0
_HORIZON_SHARPNESS = 12.0  # of the line in a mirror between the sky and what hides it


class SkyVisibility(NamedTuple):
    """At P surface points. Each field is `[1, P]`, but for `blockers`."""

    diffuse: Tensor  # the share of the sky's light that arrives
    hidden: Tensor  # the share of directions in which there is a surface
    glossy: Tensor  # the share of the specular lobe that reaches the sky
    blockers: Tensor  # the radiance of those surfaces, [3, P]


def packed(probes: Probes, view: SkyView, blockers: Tensor) -> Tensor:
    """`[M, WIDTH]`."""
    length = torch.where(probes.are_balls[:, None], _BALL_LENGTH, _SURFACE_LENGTH).to(blockers)
    # Neighbours that disagreed about which side is the front would blend into a dark seam.
    is_turned = (probes.are_oriented & ((view.normals * probes.normals).sum(1) < 0))[:, None]
    bent = view.bent_normals - 2 * is_turned * (view.bent_normals * view.normals).sum(1, keepdim=True) * view.normals
    sides = (torch.where(is_turned, each.flip(1), each) for each in (view.openness, view.sky_share))
    return torch.cat([bent * length, *sides, blockers], 1)


@torch.no_grad()
def sky_visibility(baked: Tensor, normal: Tensor, lobe: Tensor, roughness: Tensor) -> SkyVisibility:
    """From rendered features `[WIDTH, P]`, for a specular lobe about the unit direction `lobe`."""
    bent, open_front, open_back, sky_front, sky_back, blockers = baked.detach().split([3, 1, 1, 1, 1, 3])
    frontness = (0.5 + dot(bent, normal)).clamp(0, 1)
    openness = torch.lerp(open_back, open_front, frontness).clamp(0, 1)
    # A lobe is more open than the mean if it leans the way that the bent normal does.
    bent = unit(bent)
    lean = dot(bent, lobe) - dot(bent, normal) * dot(normal, lobe)
    glossy = (openness + _HORIZON_SHARPNESS * (1 - roughness) * openness * (1 - openness) * lean).clamp(0, 1)
    return SkyVisibility(torch.lerp(sky_back, sky_front, frontness), 1 - openness, glossy, blockers)
