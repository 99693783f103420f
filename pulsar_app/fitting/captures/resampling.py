"""Resampling of uint8 `[H, W, 3 or 4]` images, on the device where they are."""

import torch
import torch.nn.functional as F
from torch import Tensor


def resize(image: Tensor, width: int, height: int) -> Tensor:
    """The image at another size. Shrinking averages over each new pixel's area, so fine patterns do not alias."""
    if image.shape[:2] == (height, width):
        return image
    return _from_planes(F.interpolate(_to_planes(image), (height, width), mode="area"))


def sample(image: Tensor, u: Tensor, v: Tensor) -> Tensor:
    """The image at coordinates in pixels, each `[h, w]`. Bicubic, since bilinear would blur what a fit should learn."""
    height, width = image.shape[:2]
    grid = torch.stack([u * (2 / width) - 1, v * (2 / height) - 1], -1)[None]
    return _from_planes(F.grid_sample(_to_planes(image), grid, "bicubic", "border", align_corners=False))


def to_bytes(image: Tensor) -> Tensor:
    return (image * 255).round_().clamp_(0, 255).to(torch.uint8)


def _to_planes(image: Tensor) -> Tensor:
    """Float `[1, C, H, W]`, premultiplied so that the colours of invisible pixels do not bleed into visible ones."""
    planes = image.permute(2, 0, 1).to(torch.float32, memory_format=torch.contiguous_format).div_(255)
    if len(planes) == 4:
        planes[:3] *= planes[3]
    return planes[None]


def _from_planes(planes: Tensor) -> Tensor:
    planes = planes[0]
    if len(planes) == 4:
        planes[:3] /= planes[3].clamp(min=1e-6)
    return to_bytes(planes).permute(1, 2, 0).contiguous()
