"""What one frame is asked to be."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from pulsar_app.model.camera import Camera
from pulsar_app.scene.drawing.gathering import Gatherer
from pulsar_app.scene.drawing.lighting import Lighting
from pulsar_app.scene.resolved.scene import ResolvedScene
from pulsar_app.shading.vectors import Scalar, on_device


@dataclass(frozen=True)
class Draft:
    """Asks for a quick frame, with no supersampling and coarser ambient occlusion.

    Attributes:
        points: draw about this many primitives at most, enlarged. The subset is kept until the number changes.
    """

    points: int | None = None


@dataclass
class Shot:
    scene: ResolvedScene
    lighting: Lighting
    gatherer: Gatherer
    camera: Camera  # one view, on the scene's device
    output: str
    draft: Draft | None

    @property
    def is_coarse(self) -> bool:
        """Whether soft effects should be worked out at a lower resolution. A GPU has no need to."""
        return self.draft is not None and self.scene.device.type == "cpu"

    @property
    def share_drawn(self) -> float:
        """Of the scene's primitives."""
        if self.draft is None or self.draft.points is None:
            return 1.0
        return min(1.0, max(self.draft.points, 1) / max(sum(layer.point_count for layer in self.scene.layers), 1))

    @cached_property
    def gain(self) -> Tensor | None:
        """The exposure as a factor, or None if it changes nothing."""
        exposure = self.scene.exposure
        if not isinstance(exposure, Tensor) and exposure == 0:
            return None
        return self.scene.memo.differentiable(_gain, exposure, self.scene.device)

    def exposed(self, light: Tensor) -> Tensor:
        return light if self.gain is None else light * self.gain


def _gain(exposure: Scalar, device: torch.device) -> Tensor:
    return on_device(exposure, device).exp2().squeeze()
