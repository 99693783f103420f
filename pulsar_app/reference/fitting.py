"""The fit's kernels in plain torch."""

import torch
import torch.nn.functional as F
from torch import Tensor

from pulsar_app.model.rates import Rates
from pulsar_app.reference.shading import spherical_harmonics


def composite_targets(photographs: Tensor, chosen: Tensor, backgrounds: Tensor) -> Tensor:
    color, alpha = (photographs[chosen].to(backgrounds.dtype) / 255).split(3, -1)
    return color * alpha + (1 - alpha) * backgrounds[:, None, None]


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
    dissimilarity = 1 - structural_similarity(images, targets).mean()
    return (1 - ssim_weight) * (images - targets).abs().mean() + ssim_weight * dissimilarity


def decode(values: Tensor, eyes: Tensor, terms: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Positions, radii, opacities and colours. Gradients pass the colours' clamp, and do not reach their directions."""
    positions = values[:3].T
    harmonics = values[5 : 5 + 3 * terms].T.unflatten(1, (terms, 3))
    colors = spherical_harmonics(harmonics, positions.detach() - eyes[:, None]) + 0.5
    return positions, values[3].exp(), values[4].sigmoid(), colors - colors.detach().clamp(max=0)


def descend(state: Tensor, eyes: Tensor, terms: int, gradients: tuple[Tensor, ...], rates: Rates) -> Tensor:
    """The state (values, running means, running squares) after a step, given the gradients of what `decode` returns."""
    values, means, squares = state.clone()
    leaf = values.clone().requires_grad_()
    _, radii, _, colors = decoded = decode(leaf, eyes, terms)
    to_positions, to_radii, to_opacities, to_colors = gradients
    to_colors = torch.where(colors > 0, to_colors, to_colors.clamp(max=0))
    (slopes,) = torch.autograd.grad(
        decoded, leaf, (to_positions, to_radii, to_opacities + rates.opacity_penalty, to_colors)
    )

    means = means.lerp(slopes, rates.mean_rate)
    squares = squares.lerp(slopes**2 + 1e-30, rates.square_rate)
    rate = torch.full_like(values, rates.sheen)
    rate[:3], rate[3], rate[4], rate[5:8] = rates.position * radii.detach(), rates.radius, rates.opacity, rates.color
    values[8:] *= 1 - rates.sheen * rates.sheen_decay
    stepped = torch.stack([values - rate * means / squares.sqrt(), means, squares])
    in_use = torch.arange(len(values), device=state.device) < 5 + 3 * terms
    return torch.where(in_use[:, None] & (to_opacities != 0), stepped, state)
