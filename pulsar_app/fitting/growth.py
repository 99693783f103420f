"""Moving the budget of spheres to where the error is: prune those that add nothing, and split those that miss most."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from pulsar_app.fitting import kernels
from pulsar_app.fitting.batches import Batch
from pulsar_app.fitting.table import LOG_RADIUS, LOGIT, POSITION, in_morton_order
from pulsar_app.model.blends import AlphaBlend
from pulsar_app.model.spheres import Spheres
from pulsar_app.rendering import render

# A floater lies much closer to a camera than nearly all else that it sees, and other cameras hardly see it.
_CLEARANCE, _NEAREST_SHARE, _FLOATING_SHARE = 0.5, 0.1, 0.9
_LEAST_WEIGHT = 0.005  # pixels that a sphere must paint, for each root of the number of views
_CHILD_RADIUS, _CHILD_OFFSET = 0.65, 0.3  # in the parent's radii
_MAX_LOGIT = 6.0  # beyond it the sigmoid is too flat for an opacity to come back


class Survey(NamedTuple):
    """What each sphere does in some views, `[N]` each. Surveys of different views add up."""

    weight: Tensor  # the pixels that it paints
    error: Tensor  # the same, each weighted by its error
    close_weight: Tensor  # the pixels that it paints from suspiciously close by


def survey(values: Tensor, terms: int, batch: Batch) -> Tensor:
    """The fields of a Survey, `[3, N]`."""
    positions, radii, opacities, colors = kernels.decode(values, batch.eyes, terms)
    spheres = Spheres(positions, radii, colors.requires_grad_(), opacities)
    frame = render(spheres, batch.camera, AlphaBlend(), background=batch.backgrounds[:, None, None])
    error = (frame.image.detach() - batch.targets).abs().mean(-1)
    # The gradient of a sphere's colour is the sum of its weights times whatever is sent back through the pixels.
    ones = torch.ones_like(error)
    (sums,) = torch.autograd.grad(frame.image, colors, torch.stack([ones, error, ones], -1))

    depth = frame.depth.detach().where(frame.alpha > 0.5, torch.nan)[:, ::4, ::4].flatten(1)
    clearance = _CLEARANCE * depth.nanquantile(_NEAREST_SHARE, 1)
    close = (positions - batch.eyes[:, None]).norm(dim=-1) < clearance[:, None]
    weight, error, _ = sums.unbind(-1)
    return torch.stack([weight, error, weight * close]).sum(1)


def regrow(state: Tensor, found: Survey, views: int, wanted: int, random: torch.Generator) -> Tensor:
    """The state with useless spheres gone, and others split until there are `wanted` or each has been split."""
    floats = found.close_weight > _FLOATING_SHARE * found.weight
    useful = (found.weight > _LEAST_WEIGHT * views**0.5) & ~floats & state[0].isfinite().all(0)
    if not useful.any():
        return state
    kept = useful.nonzero()[:, 0]
    splits = max(0, min(wanted - len(kept), len(kept)))
    parents = found.error[kept].argsort(descending=True, stable=True)[:splits]
    state = state.index_select(2, torch.cat([kept, kept[parents]]))
    state[0, LOGIT].clamp_(max=_MAX_LOGIT)

    children = state[0, :, len(kept) :]
    offsets = F.normalize(torch.randn(3, splits, generator=random, device=state.device), dim=0)
    offsets *= _CHILD_OFFSET * children[LOG_RADIUS].exp()
    children[LOG_RADIUS] += math.log(_CHILD_RADIUS)
    state[0, :, parents] = children.clone()
    children[POSITION] += offsets
    state[0, POSITION, parents] -= offsets
    return in_morton_order(state)
