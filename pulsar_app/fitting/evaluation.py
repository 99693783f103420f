"""How well a scene reproduces photographs."""

from typing import NamedTuple

import torch
from torch import Tensor

from pulsar_app.fitting import kernels
from pulsar_app.fitting.batches import with_alpha
from pulsar_app.fitting.captures import View
from pulsar_app.fitting.training import psnr
from pulsar_app.scene import Scene


class Comparison(NamedTuple):
    target: Tensor  # [H, W, 3]
    image: Tensor  # [H, W, 3]
    psnr: float
    ssim: float


@torch.no_grad()
def compare_with_view(scene: Scene, view: View, background: tuple[float, float, float]) -> Comparison:
    """Goes through `Scene.render`, so that the figures are those of the picture that a user gets."""
    image = scene.render(view.camera).image.clamp(0, 1).contiguous()
    photograph = with_alpha(view.image.to(image.device)).contiguous()
    first = torch.zeros(1, dtype=torch.int64, device=image.device)
    targets = kernels.composite_targets(photograph[None], first, image.new_tensor([background]))
    similarity, _ = kernels.compare(image[None], targets, 1.0)
    return Comparison(targets[0], image, psnr(float((image - targets).square().mean())), float(similarity.mean()))
