"""Arithmetic on intrinsics `(fx, fy, cx, cy)`, `[..., 4]`. The rest of the Python code goes through it.

The core's counterpart is native/common/camera.h.
"""

import math

import torch
from torch import Tensor

from pulsar_app.checks import check_number

Window = tuple[float, float, float, float]
"""The left, top, right and bottom edges of a part of an image, in pixels."""


def intrinsics_of(fx: Tensor, fy: Tensor, cx: Tensor, cy: Tensor) -> Tensor:
    return torch.stack(torch.broadcast_tensors(fx, fy, cx, cy), -1)


def centred(focal: Tensor, width: int, height: int) -> Tensor:
    """Intrinsics with square pixels and the principal point in the middle of the image."""
    return intrinsics_of(focal, focal, focal.new_tensor(width / 2), focal.new_tensor(height / 2))


def half_view(fov_y: float) -> float:
    """Half the height of the view at depth 1, for a field of view in degrees."""
    check_number("fov_y", fov_y)
    if not 0 < fov_y < 180:
        raise ValueError(f"fov_y must be between 0 and 180 degrees, got {fov_y}")
    return math.tan(math.radians(fov_y) / 2)


def focal_length(degrees: float, pixels: int) -> float:
    """In pixels, for a field of view across so many of them."""
    return pixels / 2 / half_view(degrees)


def field_of_view(half_height: float) -> float:
    """The inverse of `half_view`."""
    return 2 * math.degrees(math.atan(half_height))


def pixel_centres(width: int, height: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """The image coordinates u `[W]` and v `[H, 1]` of every pixel, in float32."""
    u, v = (torch.arange(side, dtype=torch.float32, device=device) + 0.5 for side in (width, height))
    return u, v[:, None]


def from_pixels(intrinsics: Tensor, u: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
    """The ray through image coordinates: its camera-space x and y at depth 1, or at any depth if orthographic."""
    fx, fy, cx, cy = intrinsics.unbind(-1)
    return (u - cx) / fx, (v - cy) / fy


def lift(intrinsics: Tensor, u: Tensor, v: Tensor, depth: Tensor, *, perspective: bool) -> Tensor:
    """The camera-space points `[..., 3]` that lie at `depth` behind image coordinates."""
    x, y = from_pixels(intrinsics, u, v)
    if perspective:
        x, y = x * depth, y * depth
    return torch.stack(torch.broadcast_tensors(x, y, depth), -1)


def to_pixels(intrinsics: Tensor, points: Tensor, *, perspective: bool) -> Tensor:
    """The image coordinates `[..., 2]` of camera-space points `[..., 3]`."""
    xy = points[..., :2] / points[..., 2:] if perspective else points[..., :2]
    return xy * intrinsics[..., :2] + intrinsics[..., 2:]


def pixel_size(intrinsics: Tensor, depth: Tensor, *, perspective: bool) -> Tensor:
    """The world size of a pixel's longer side at `depth`. An orthographic camera's does not take the depth's shape."""
    return (depth if perspective else 1) / intrinsics[..., :2].amin(-1)


def windowed(intrinsics: Tensor, window: Window, width: int, height: int) -> Tensor:
    """The intrinsics of an image of this size that shows just the window."""
    left, top, right, bottom = window
    across, down = width / (right - left), height / (bottom - top)
    if left == top == 0 and across == down:  # as in supersampling, which then copies nothing to a GPU
        return intrinsics * across
    steps = [[0, 0, left, top], [across, down] * 2]
    # A plain copy to a GPU would wait for its queue.
    shift, scale = torch.tensor(steps, dtype=intrinsics.dtype).to(intrinsics.device, non_blocking=True)
    return (intrinsics - shift) * scale
