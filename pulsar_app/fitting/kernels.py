"""The fused kernels of a step. Tensors are contiguous, float32 unless stated, and on one device."""

from typing import NamedTuple

import torch
from torch import Tensor

from pulsar_app.model.rates import Rates
from pulsar_app.native import core, placement

SSIM_WINDOW = 11


class Decoded(NamedTuple):
    """What the renderer takes, or the gradients of the same."""

    positions: Tensor  # [N, 3]
    radii: Tensor  # [N]
    opacities: Tensor  # [N]
    colors: Tensor  # [B, N, 3]


def composite_targets(photographs: Tensor, chosen: Tensor, backgrounds: Tensor) -> Tensor:
    """The `chosen` (int64 `[B]`) of the uint8 `[V, H, W, 4]` photographs, each over its background (`[B, 3]`)."""
    views, (_, height, width, _) = len(chosen), photographs.shape
    targets = backgrounds.new_empty(views, height, width, 3)
    core.fitting.composite_targets(placement(targets), photographs, chosen, backgrounds, targets, views, height * width)
    return targets


def compare(images: Tensor, targets: Tensor, ssim_weight: float) -> tuple[Tensor, Tensor]:
    """The SSIM of each window of `[B, H, W, 3]` images, and their gradient under the loss that mixes it with L1."""
    views, height, width, _ = images.shape
    margin = SSIM_WINDOW - 1
    similarity = images.new_empty(views, height - margin, width - margin, 3)
    slopes = images.new_zeros(3, views, height + margin, width + margin, 3)
    gradient = torch.empty_like(images)
    scales = (1 - ssim_weight) / images.numel(), ssim_weight / similarity.numel()
    core.fitting.photometric_loss(
        placement(images), images, targets, similarity, slopes, gradient, views, height, width, *scales
    )
    return similarity, gradient


def decode(values: Tensor, eyes: Tensor, terms: int) -> Decoded:
    """The spheres of a table `[rows, N]`, coloured for each eye (`[B, 3]`) by their first `terms` harmonics."""
    count, views, empty = values.shape[1], len(eyes), values.new_empty
    decoded = Decoded(empty(count, 3), empty(count), empty(count), empty(views, count, 3))
    core.fitting.decode(placement(values), values, eyes, count, views, terms, *decoded)
    return decoded


def descend(state: Tensor, eyes: Tensor, terms: int, colors: Tensor, gradients: Decoded, rates: Rates) -> None:
    """Takes a step of Adam in place. `state` is `[3, rows, N]`: the table, and its running means and squares."""
    values, means, squares = state.unbind()
    core.fitting.descend(
        placement(state), values, eyes, state.shape[2], len(eyes), terms, means, squares, colors, *gradients, rates
    )
