"""The fused kernels of a step. Tensors are contiguous, float32 unless stated, and on one device."""

from typing import Any, NamedTuple, TypeAlias

import torch
from torch import Tensor

from pulsar_app.native import core, placement

SSIM_WINDOW: int = core.fitting.ssim_window

# The structs of these names in native/fitting/parameters.h, which describes their fields.
Layout: TypeAlias = Any
Rates: TypeAlias = Any


class Activated(NamedTuple):
    """What the renderer takes, or the gradients of the same."""

    positions: Tensor  # [N, 3]
    sizes: Tensor  # [N] radii, or [N, 3] standard deviations
    opacities: Tensor  # [N]
    colors: Tensor  # [B, N, 3]
    rotations: Tensor | None = None  # [N, 4], for Gaussians


def make_target(
    photograph: Tensor, mask: Tensor | None, gain: Tensor, background: Tensor, render: Tensor, out: Tensor
) -> Tensor:
    """Fills `out` with what `render` (`[h, w, 3]`) should have been, which under a false `mask` is what it is.

    The uint8 `[H, W, 3 or 4]` photograph is rid of its `gain`, set on `background` and shrunk to the render's size.
    """
    core.fitting.make_target(
        placement(out),
        photograph=photograph,
        mask=mask,
        photograph_height=photograph.shape[0],
        photograph_width=photograph.shape[1],
        channels=photograph.shape[2],
        gain=gain,
        background=background,
        render=render,
        target=out,
        height=out.shape[0],
        width=out.shape[1],
    )
    return out


def photometric_loss(images: Tensor, targets: Tensor, ssim_weight: float) -> tuple[Tensor, Tensor]:
    """The SSIM of each window of `[B, H, W, 3]` images, and their gradient under the loss that mixes it with L1."""
    views, height, width, _ = images.shape
    margin = SSIM_WINDOW - 1
    similarity, gradient = images.new_empty(views, height - margin, width - margin, 3), torch.empty_like(images)
    core.fitting.photometric_loss(
        placement(images),
        images=images,
        targets=targets,
        similarity=similarity,
        partials=images.new_zeros(3, views, height + margin, width + margin, 3),
        gradient=gradient,
        views=views,
        height=height,
        width=width,
        l1_scale=(1 - ssim_weight) / images.numel(),
        ssim_scale=ssim_weight / similarity.numel(),
    )
    return similarity, gradient


def activate(layout: Layout, values: Tensor, eyes: Tensor, terms: int) -> Activated:
    """The primitives of `values` (`[rows, N]`), coloured for each eye (`[B, 3]`) by their first `terms` harmonics."""
    count, views, empty = values.shape[1], len(eyes), values.new_empty
    sizes, rotations = (empty(count), None) if layout.is_round else (empty(count, 3), empty(count, 4))
    out = Activated(empty(count, 3), sizes, empty(count), empty(views, count, 3), rotations)
    core.fitting.activate(
        placement(values),
        layout=layout,
        values=values,
        eyes=eyes,
        count=count,
        views=views,
        terms=terms,
        **out._asdict(),
    )
    return out


def adam_step(
    layout: Layout, parameters: Tensor, eyes: Tensor, terms: int, colors: Tensor, gradients: Activated, rates: Rates
) -> None:
    """Steps `parameters` in place. They are `[3, rows, N]`: the values, and then Adam's two moments."""
    values, first_moments, second_moments = parameters.unbind()
    core.fitting.adam_step(
        placement(values),
        layout=layout,
        values=values,
        eyes=eyes,
        count=values.shape[1],
        views=len(eyes),
        terms=terms,
        first_moments=first_moments,
        second_moments=second_moments,
        colors=colors,
        of_positions=gradients.positions,
        of_sizes=gradients.sizes,
        of_rotations=gradients.rotations,
        of_opacities=gradients.opacities,
        of_colors=gradients.colors,
        rates=rates,
    )
