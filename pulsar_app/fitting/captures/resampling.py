"""Resampling of uint8 `[H, W, 3 or 4]` images, on the device where they are."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from pulsar_app.images import to_bytes
from pulsar_app.imaging import warp_affine


def resize(image: Tensor, window: Sequence[float], width: int, height: int) -> Tensor:
    """The part `(left, top, right, bottom)` of an image, at a new size.

    Each new pixel is the mean of samples at most one old pixel apart, so fine patterns do not alias.
    """
    left, top, right, bottom = window
    across, down = math.ceil((right - left) / width), math.ceil((bottom - top) / height)
    x_step, y_step = (right - left) / (width * across), (bottom - top) / (height * down)
    # The warp centres pixels on integers.
    matrix = [[x_step, 0, left + (x_step - 1) / 2], [0, y_step, top + (y_step - 1) / 2]]
    planes = _to_planes(image)
    samples = warp_affine(planes, planes.new_tensor(matrix), (height * down, width * across), layout="NCHW")
    return _from_planes(F.avg_pool2d(samples, (down, across)))


def sample(image: Tensor, u: Tensor, v: Tensor) -> Tensor:
    """The image at coordinates in pixels, each `[h, w]`. Bicubic, since bilinear would blur what a fit should learn."""
    height, width = image.shape[:2]
    grid = torch.stack([u * (2 / width) - 1, v * (2 / height) - 1], -1)[None]
    return _from_planes(F.grid_sample(_to_planes(image), grid, "bicubic", "border", align_corners=False))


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
