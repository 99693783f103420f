"""The fit's kernels in plain torch. `layout` and `rates` are the structs in native/fitting/parameters.h."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from pulsar_app.reference.shading import spherical_harmonics


def make_target(photograph: Tensor, mask: Tensor | None, gain: Tensor, background: Tensor, render: Tensor) -> Tensor:
    """Works on a grid that is fine enough for the pixels of both images to be whole blocks of it."""
    (height, width, _), (rows, columns, _) = photograph.shape, render.shape
    levels = photograph.repeat_interleave(rows, 0).repeat_interleave(columns, 1).to(render.dtype) / 255
    rendered = render.repeat_interleave(height, 0).repeat_interleave(width, 1)
    color, alpha = levels[..., :3], levels[..., 3:].prod(-1, keepdim=True)
    color = (color + (1 / gain - 1) * torch.minimum(color + 0.055, 2.4 * color)).clamp(min=0)
    color = torch.where(levels[..., :3] == 1, color.maximum(rendered.clamp(max=1)), color)
    target = color * alpha + (1 - alpha) * background
    if mask is not None:
        target = target.where(mask.repeat_interleave(rows, 0).repeat_interleave(columns, 1)[..., None], rendered)
    return target.view(rows, height, columns, width, 3).mean((1, 3))


def structural_similarity(images: Tensor, targets: Tensor) -> Tensor:
    """SSIM (Wang et al. 2004) of each whole 11×11 window: `[B, H, W, 3]` twice gives `[B, H - 10, W - 10, 3]`."""
    taps = (-(torch.arange(-5, 6).to(images) ** 2) / (2 * 1.5**2)).softmax(0)
    window = torch.outer(taps, taps).expand(3, 1, 11, 11)

    def mean(values: Tensor) -> Tensor:
        return F.conv2d(values.movedim(-1, 1), window, groups=3).movedim(1, -1)

    x, y = mean(images), mean(targets)
    variances = mean(images**2) - x**2 + mean(targets**2) - y**2
    covariance = mean(images * targets) - x * y
    return (2 * x * y + 0.01**2) / (x**2 + y**2 + 0.01**2) * (2 * covariance + 0.03**2) / (variances + 0.03**2)


def photometric_loss(images: Tensor, targets: Tensor, ssim_weight: float) -> Tensor:
    """A value that equals its target gets no gradient."""
    images = images.where(images != targets, images.detach())
    dissimilarity = 1 - structural_similarity(images, targets).mean()
    return (1 - ssim_weight) * (images - targets).abs().mean() + ssim_weight * dissimilarity


def activate(layout: Any, values: Tensor, eyes: Tensor, terms: int) -> tuple[Tensor, ...]:
    """Positions, sizes, opacities, colours and any rotations.

    Gradients pass the colours' clamp, and do not reach their directions.
    """
    positions, sizes = values[:3].T, values[layout.log_size : layout.rotation].T.exp().squeeze(1)
    harmonics = values[layout.harmonics :][: 3 * terms].T.unflatten(1, (terms, 3))
    colors = spherical_harmonics(harmonics, positions.detach() - eyes[:, None]) + 0.5
    rotations = [] if layout.is_round else [values[layout.rotation : layout.logit].T]
    return positions, sizes, values[layout.logit].sigmoid(), colors - colors.detach().clamp(max=0), *rotations


def adam_step(
    layout: Any, parameters: Tensor, eyes: Tensor, terms: int, gradients: tuple[Tensor, ...], rates: Any
) -> Tensor:
    """The values and Adam's two moments after a step, given the gradients of what `activate` returns."""
    values, first, second = parameters.clone()
    leaf = values.clone().requires_grad_()
    positions, sizes, _, colors, *_ = activated = activate(layout, leaf, eyes, terms)
    of_positions, of_sizes, of_opacities, of_colors, *of_rotations = gradients
    of_colors = torch.where(colors > 0, of_colors, of_colors.clamp(max=0))
    upstream = of_positions, of_sizes, of_opacities + rates.opacity_penalty, of_colors, *of_rotations
    (gradient,) = torch.autograd.grad(activated, leaf, upstream)
    first = first.lerp(gradient, rates.first_moment)
    second = second.lerp(gradient**2 + 1e-30, rates.second_moment)

    radii = sizes if layout.is_round else 8**0.5 * sizes.mean(1)
    least_radii = rates.least_angle * (positions - eyes[:, None]).norm(dim=-1).amin(0)
    rate = torch.full_like(values, rates.harmonics)
    rate[:3] = rates.position * radii.maximum(least_radii).detach()
    rate[layout.log_size : layout.rotation] = rates.size
    rate[layout.rotation : layout.logit] = rates.rotation
    rate[layout.logit] = rates.opacity
    rate[layout.harmonics :][:3] = rates.color
    values[layout.harmonics + 3 :] *= 1 - rates.harmonics * rates.harmonics_decay
    stepped = torch.stack([values - rate * first / second.sqrt(), first, second])
    in_use = torch.arange(len(values), device=values.device) < layout.harmonics + 3 * terms
    return torch.where(in_use[:, None] & (of_opacities != 0), stepped, parameters)
