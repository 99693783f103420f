"""Shading from a depth picture alone: ambient occlusion and eye-dome lighting. Neither carries gradients."""

import functools
import math

import torch
from torch import Tensor
from torch.nn import functional

from pulsar_app import native
from pulsar_app.model import pinhole
from pulsar_app.model.camera import Camera
from pulsar_app.shading.vectors import disc

_REACH = 0.1  # of ambient occlusion, as a fraction of the picture's shorter side
_PATTERN: int = native.core.screen.PATTERN  # so many neighbouring pixels each way turn their taps differently


@torch.no_grad()
def ambient_occlusion(depth: Tensor, camera: Camera, thickness: float, *, side: int, pairs: int) -> Tensor:
    """The hidden share of the sky in the view of `depth` `[H, W]`, as a picture of about `side` pixels squared.

    A pair of opposite taps measures how far the surface bends towards the eye, so planes stay open whatever their
    slope. Bumps lower than `thickness` are ignored.
    """
    small, step = sparse_pixels(depth, side)
    if small.numel() == 0:
        return depth.new_zeros(1, 1)
    taps, spans = _taps(small.shape[0], small.shape[1], pairs, depth.device)
    covered = small > 0
    around = torch.where(covered, small, 1e18).flatten()[taps]
    rise = (small - thickness - around) / (spans * (step * _pixel_size(small, camera)) + 1e-18)
    sine = rise.clamp_(-1e3, 1e3) * (1 + rise * rise).rsqrt_()
    # What stands far in front of a pixel is not beside it.
    trust = (1.5 - rise.amax(0) / 4).clamp_(0, 1)
    hidden = (sine.sum(0).clamp_(0, 1) * trust).sum(0) / trust.sum(0).clamp_min(pairs / 2)
    both = torch.stack([hidden * covered, covered.float()])[None]
    for _ in range(2):
        both = functional.avg_pool2d(both, _PATTERN, 1, _PATTERN // 2)
    return both[0, 0] / both[0, 1].clamp_min(1e-6)


@torch.no_grad()
def eye_dome(depth: Tensor, camera: Camera, strength: float, thickness: float) -> Tensor:
    """A factor `[H, W]` that darkens pixels behind their neighbours (Boucheny, 2009), so that shapes stand out."""
    height, width = depth.shape
    step = eye_dome_step(depth)
    padded = functional.pad(torch.where(depth > 0, depth, torch.inf), (step,) * 4, value=torch.inf)
    lowered = depth - thickness
    steps = torch.zeros_like(depth)
    for row, column in ((0, step), (2 * step, step), (step, 0), (step, 2 * step)):
        steps += (lowered - padded[row : row + height, column : column + width]).clamp_min_(0)
    slope = steps / (step * _pixel_size(depth, camera) + 1e-18)
    return 0.3 + 0.7 * (slope * (-0.06 * strength)).exp_()


def sparse_pixels(depth: Tensor, side: int) -> tuple[Tensor, int]:
    """About `side` squared of the pixels, and the step between them."""
    step = max(1, round(math.sqrt(depth.numel()) / side))
    return depth[(step - 1) // 2 :: step, (step - 1) // 2 :: step], step


def eye_dome_step(depth: Tensor) -> int:
    """The distance to the neighbours, in pixels."""
    return max(1, round(min(depth.shape) / 600))


@functools.cache  # they are small and few, and a CUDA graph may read one
def tap_pattern(shorter_side: int, pairs: int, device: torch.device) -> Tensor:
    """`[pairs, P, P, 3]`, which tiles a picture: the columns and rows to one tap of a pair, and that distance."""
    spiral = disc(pairs * _PATTERN**2).to(device)
    spiral = spiral * spiral.norm(dim=0).sqrt()  # closer taps matter more
    x, y = (spiral * (_REACH * shorter_side)).round()
    return torch.stack([x, y, (x * x + y * y).clamp_min(1).sqrt()], 1).view(pairs, _PATTERN, _PATTERN, 3)


def _pixel_size(depth: Tensor, camera: Camera) -> Tensor:
    return pinhole.pixel_size(camera.intrinsics, depth, perspective=camera.projection == "perspective")


@functools.lru_cache(maxsize=4)
def _taps(height: int, width: int, pairs: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Flat pixel indices `[2, pairs, H, W]`, and each pair's distance in pixels."""
    rows, columns = torch.arange(height, device=device)[:, None], torch.arange(width, device=device)
    tiled = tap_pattern(min(height, width), pairs, device)[:, rows % _PATTERN, columns % _PATTERN]
    x, y = tiled[..., :2].long().unbind(-1)
    taps = [(rows + s * y).clamp(0, height - 1) * width + (columns + s * x).clamp(0, width - 1) for s in (1, -1)]
    return torch.stack(taps).int(), tiled[..., 2].contiguous()
