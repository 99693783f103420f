"""The light that reaches a point from the surfaces that hide its sky.

How much is hidden is known exactly, so only the colour of what hides it is estimated: a mean over some of the probes,
weighted by their form factors. Near surfaces outweigh those that they hide, and an even light stays even.
"""

import math

import torch
from torch import Tensor

from pulsar_app.shading.sky_visibility import Probes, SkyView

_EMITTERS = 512
_BOUNCES = 16
_SEALED = 0.02  # a back with less openness is the inside of a solid
_LEAST_COSINE = 0.01  # so that every point has some surface to take its colour from


def choose_emitters(probes: Probes) -> Tensor:
    """The indices of some probes, each of which stands for the same area. A large one may be chosen many times."""
    below = _areas(probes).double().cumsum(0)
    steps = (torch.arange(_EMITTERS, dtype=below.dtype, device=below.device) + 0.5) / _EMITTERS
    return torch.searchsorted(below, steps * below[-1]).clamp_max(len(below) - 1)


def blocker_radiance(probes: Probes, view: SkyView, emitters: Tensor, albedos: Tensor) -> Tensor:
    """The mean radiance `[M, 3]` of what each probe sees in place of the sky.

    The light comes from the probes with the indices `emitters` `[E]`, as matte surfaces of linear `albedos` `[E, 3]`.
    """
    positions = probes.positions - probes.positions[emitters].quantile(0.5, 0, interpolation="lower")
    has_back = (view.openness[:, 1] > _SEALED).float()
    sources, source_normals = positions[emitters], view.normals[emitters]
    softening = _areas(probes).sum() / len(emitters) + 1e-30

    def weights(rows: Tensor | slice) -> Tensor:
        """Of the emitters' fronts and then their backs, for these probes, `[P, 2E]`. Each row sums to 1."""
        points, normals = positions[rows], view.normals[rows]
        inverse = torch.cdist(points, sources).square_().add_(softening).rsqrt_()
        arriving = (normals @ sources.T).sub_((normals * points).sum(1, keepdim=True)).mul_(inverse)
        leaving = (points @ source_normals.T).sub_((source_normals * sources).sum(1)).mul_(inverse)
        arriving = torch.maximum(arriving, arriving * -has_back[rows, None]).clamp_min_(_LEAST_COSINE)
        factors = inverse.square_().mul_(softening).mul_(arriving)
        fronts, backs = leaving.clamp_min(_LEAST_COSINE), leaving.neg_().clamp_min_(0).mul_(has_back[emitters])
        both = torch.cat([fronts.mul_(factors), backs.mul_(factors)], 1)
        return both.div_(both.sum(1, keepdim=True).clamp_min(1e-30))

    among_emitters = weights(emitters)
    direct = view.irradiance[emitters].transpose(0, 1) / math.pi
    hidden = 1 - view.openness[emitters].T[..., None]
    radiance = albedos * direct
    for _ in range(_BOUNCES):
        radiance = albedos * (direct + hidden * (among_emitters @ radiance.flatten(0, 1)))
    step = 512 if positions.is_cpu else 32768  # a CPU is quickest on pieces that fit its cache
    return torch.cat([weights(slice(at, at + step)) @ radiance.flatten(0, 1) for at in range(0, len(positions), step)])


def _areas(probes: Probes) -> Tensor:
    """A ball stands alone, but the spheres of a surface overlap."""
    return probes.radii.square() * torch.where(probes.are_balls, math.pi, 1.0)
