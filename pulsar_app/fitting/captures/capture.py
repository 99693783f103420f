"""What a fit is given: images, each with the pinhole camera that saw it."""

from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from pulsar_app.checks import check_integer
from pulsar_app.fitting.captures import resampling
from pulsar_app.model.camera import Camera
from pulsar_app.points.cloud import PointCloud


@dataclass(frozen=True, eq=False)
class View:
    """One image and its camera.

    Attributes:
        name: what messages and output files call it.
        camera: a single camera of the image's size.
        image: sRGB `[H, W, 3]`, or `[H, W, 4]` with straight alpha. Kept as uint8; floats in 0..1 are rounded to that.
    """

    name: str
    camera: Camera
    image: Tensor

    def __post_init__(self) -> None:
        camera, image = self.camera, self.image
        if not isinstance(camera, Camera):
            raise TypeError(f"camera must be a Camera, got {type(camera).__name__}")
        if camera.batch_shape:
            raise ValueError(f"camera must be a single camera, got a batch of shape {list(camera.batch_shape)}")
        if not isinstance(image, Tensor):
            raise TypeError(f"image must be a torch.Tensor, got {type(image).__name__}")
        if image.shape not in [(camera.height, camera.width, 3), (camera.height, camera.width, 4)]:
            expected = f"[{camera.height}, {camera.width}, 3 or 4]"
            raise ValueError(f"image must have its camera's shape, {expected}, got {list(image.shape)}")
        if image.is_floating_point():
            object.__setattr__(self, "image", _quantized(image.detach()))
        elif image.dtype != torch.uint8:
            raise TypeError(f"image must be uint8 or floating-point, got {image.dtype}")

    def to(self, device: torch.device | str) -> "View":
        """The same view on another device."""
        return View(self.name, self.camera.to(device), self.image.to(device))

    def cropped(self, left: int, top: int, width: int, height: int) -> "View":
        """The part that starts at column `left` and row `top`."""
        check_integer("left", left, 0, self.camera.width - 1)
        check_integer("top", top, 0, self.camera.height - 1)
        check_integer("width", width, 1, self.camera.width - left)
        check_integer("height", height, 1, self.camera.height - top)
        intrinsics = self.camera.intrinsics - self.camera.intrinsics.new_tensor([0, 0, left, top])
        camera = replace(self.camera, intrinsics=intrinsics, width=width, height=height)
        return View(self.name, camera, self.image[top : top + height, left : left + width].contiguous())

    def resized(self, width: int, height: int) -> "View":
        """The same view at another resolution. Shrinking averages over each new pixel's area."""
        return View(self.name, self.camera.resized(width, height), resampling.resize(self.image, width, height))


@dataclass(frozen=True, eq=False)
class Capture:
    """The views of one scene.

    Attributes:
        train: the views to fit.
        test: views held out, to measure the fit by.
        points: sparse points to start from, with colours.
        up: the direction of the sky.
        posed: False if the camera is made up, as for a lone photograph.
        origin: float64 `[3]`, where zero of the cameras and points lies in the capture's own coordinates.
            It is zero unless float32 would lose detail, as in a geo-referenced model.
    """

    train: list[View]
    test: list[View] = field(default_factory=list)
    points: PointCloud | None = None
    up: tuple[float, float, float] = (0.0, 1.0, 0.0)
    posed: bool = True
    origin: Tensor = field(default_factory=lambda: torch.zeros(3, dtype=torch.float64))

    def __post_init__(self) -> None:
        for name, views in (("train", self.train), ("test", self.test)):
            for view in views:
                if not isinstance(view, View):
                    raise TypeError(f"{name} must be a list of View, got one that holds {type(view).__name__}")
        if len(self.train) == 0:
            raise ValueError("train must hold at least one view, got none")


def _quantized(image: Tensor) -> Tensor:
    # A render may overshoot a little, but values this far out were meant as 0..255 or -1..1.
    low, high = (float(bound) for bound in image.aminmax())
    if not -0.5 < low <= high < 2:
        raise ValueError(f"a floating-point image must hold values from 0 to 1, got {low:g} to {high:g}")
    return resampling.to_bytes(image.float())
