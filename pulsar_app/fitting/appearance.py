"""How a fit's primitives become pictures, and how the pictures' gradients come back."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from pulsar_app.fitting.kernels import Activated, Rates
from pulsar_app.fitting.primitives import Primitive
from pulsar_app.model.blends import AlphaBlend
from pulsar_app.model.camera import Camera
from pulsar_app.model.frame import Frame
from pulsar_app.rendering import render

BLEND = AlphaBlend()


class Drawing(NamedTuple):
    frame: Frame
    backward: Callable[[Tensor, Tensor, list[Tensor]], tuple[Tensor, ...]]
    """From the gradient of the images, their targets and some leaves, to the gradients of those leaves."""


class Appearance:
    """Colours are shown as they are. A subclass may shade them, and learn whatever else that takes."""

    def __init__(self, primitive: Primitive) -> None:
        self.primitive = primitive

    def prepare(self) -> None:
        """Called before each step."""

    def draw(self, activated: Activated, camera: Camera, backgrounds: Tensor) -> Drawing:
        """A batch of views, with a colour `[B, 3]` behind each."""
        frame = render(self.primitive.drawable(activated), camera, BLEND, background=backgrounds[:, None, None])
        return Drawing(frame, lambda of_images, _, leaves: torch.autograd.grad(frame.image, leaves, of_images))

    def learn(self, rates: Rates) -> None:
        """Called after a drawing's backward pass and the primitives' step of Adam."""
