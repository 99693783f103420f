"""Lens distortion, in OpenCV's two models, and its removal."""

import functools
import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from pulsar_app.fitting.captures import resampling
from pulsar_app.model.camera import MAX_IMAGE_SIDE


@dataclass(frozen=True)
class Lens:
    """A calibration in pixels, for images of one size. The first pixel is centred on (0.5, 0.5).

    k1 to k3 scale the radius and k4 to k6 divide it. For a fisheye, k1 to k4 scale the angle from the axis.
    """

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    k1: float = 0.0
    k2: float = 0.0
    k3: float = 0.0
    k4: float = 0.0
    k5: float = 0.0
    k6: float = 0.0
    p1: float = 0.0
    p2: float = 0.0
    fisheye: bool = False

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not abs(value) < 1e12:
                raise ValueError(f"the camera's {name} is {value}")
        if not (1 <= self.width <= MAX_IMAGE_SIDE and 1 <= self.height <= MAX_IMAGE_SIDE):
            raise ValueError(f"an image's sides must be from 1 to {MAX_IMAGE_SIDE}, got {self.width}x{self.height}")
        if self.fx <= 0 or self.fy <= 0:
            raise ValueError(f"the focal length must be positive, got {min(self.fx, self.fy):g}")

    @property
    def is_pinhole(self) -> bool:
        return self == Lens(self.width, self.height, self.fx, self.fy, self.cx, self.cy)

    def resized(self, width: int, height: int) -> "Lens":
        x, y = width / self.width, height / self.height
        return replace(self, width=width, height=height, fx=self.fx * x, fy=self.fy * y, cx=self.cx * x, cy=self.cy * y)

    def distort(self, u: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
        """Where this lens shows what a pinhole with the same fx, fy, cx and cy shows at `(u, v)`."""
        x, y = (u - self.cx) / self.fx, (v - self.cy) / self.fy
        r2 = x * x + y * y
        if self.fisheye:
            radius = r2.sqrt().clamp(min=1e-9)
            angle = radius.atan()
            scale = angle / radius * _series(angle * angle, self.k1, self.k2, self.k3, self.k4)
        else:
            scale = _series(r2, self.k1, self.k2, self.k3) / _series(r2, self.k4, self.k5, self.k6)
        scale = scale + 2 * (self.p1 * y + self.p2 * x)
        return (x * scale + self.p2 * r2) * self.fx + self.cx, (y * scale + self.p1 * r2) * self.fy + self.cy


def undistort(image: Tensor, lens: Lens) -> tuple[Tensor, Lens]:
    """The image as a pinhole of the same focal length sees it, cropped to where the lens saw too, and that pinhole."""
    if lens.is_pinhole:
        return image, lens
    left, top, right, bottom = _covered_window(lens)
    u = torch.arange(left, right, device=image.device) + 0.5
    v = torch.arange(top, bottom, device=image.device)[:, None] + 0.5
    pinhole = Lens(right - left, bottom - top, lens.fx, lens.fy, lens.cx - left, lens.cy - top)
    return resampling.sample(image, *lens.distort(u, v)), pinhole


@functools.lru_cache(maxsize=64)
def _covered_window(lens: Lens) -> tuple[int, int, int, int]:
    """Left, top, right and bottom: the frame, trimmed on its worst side until no edge leaves the photograph."""

    def overshoot(u: Tensor, v: Tensor) -> float:
        u, v = lens.distort(u, v)
        return float(torch.stack([-u, -v, u - lens.width, v - lens.height]).nan_to_num(math.inf).clamp(min=0).mean())

    columns, rows = torch.arange(lens.width) + 0.5, torch.arange(lens.height) + 0.5
    window = [0, 0, lens.width, lens.height]
    while window[0] < window[2] and window[1] < window[3]:
        left, top, right, bottom = window
        u, v = columns[left:right], rows[top:bottom]
        sides = [overshoot(u[:1], v), overshoot(u, v[:1]), overshoot(u[-1:], v), overshoot(u, v[-1:])]
        if max(sides) == 0:
            return left, top, right, bottom
        worst = sides.index(max(sides))
        window[worst] += 1 if worst < 2 else -1
    raise ValueError("its camera's distortion leaves no part of the image in view")


def _series(x: Tensor, *coefficients: float) -> Tensor:
    """1 + a·x + b·x² + ..."""
    total = torch.zeros_like(x)
    for coefficient in reversed(coefficients):
        total = (total + coefficient) * x
    return total + 1
