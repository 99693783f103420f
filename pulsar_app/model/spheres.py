"""The spheres to draw."""

from dataclasses import dataclass

import torch
from torch import Tensor

from pulsar_app.checks import LARGEST_FLOAT32, check_number, check_same_device, check_tensor


@dataclass(frozen=True, eq=False)
class Spheres:
    """A cloud of spheres, or a batch of clouds. Pad clouds of different sizes with radius 0.

    Attributes:
        positions: centres, `[..., N, 3]`.
        radii: a scalar or `[..., N]`.
        features: colours or any other channels, `[..., N, C]`.
        opacities: None (1), a scalar or `[..., N]`. Values are clamped to [0, 1].
    """

    positions: Tensor
    radii: Tensor | float
    features: Tensor
    opacities: Tensor | float | None = None

    def __post_init__(self) -> None:
        check_tensor("positions", self.positions, "N", 3)
        check_tensor("features", self.features, self.positions.shape[-2], "C")
        check_same_device("features", self.features, "positions", self.positions)
        if self.features.shape[-1] == 0:
            raise ValueError(f"features must have at least one channel, got shape {list(self.features.shape)}")
        self._check_per_sphere("radii", self.radii)
        if self.opacities is not None:
            self._check_per_sphere("opacities", self.opacities)

    @property
    def device(self) -> torch.device:
        return self.positions.device

    def to(self, device: torch.device | str) -> "Spheres":
        """The same spheres on another device."""
        radii = self.radii.to(device) if isinstance(self.radii, Tensor) else self.radii
        opacities = self.opacities.to(device) if isinstance(self.opacities, Tensor) else self.opacities
        return Spheres(self.positions.to(device), radii, self.features.to(device), opacities)

    def _check_per_sphere(self, name: str, value: Tensor | float) -> None:
        if not isinstance(value, Tensor):
            if hasattr(value, "__len__"):
                raise TypeError(f"{name} must be a number or a torch.Tensor, got {type(value).__name__}")
            return check_number(name, value, -LARGEST_FLOAT32, LARGEST_FLOAT32)
        check_tensor(name, value)
        if value.ndim == 0:
            return None
        count = self.positions.shape[-2]
        if value.shape[-1] != count and value.shape[-1] != 1:
            raise ValueError(f"{name} must be a scalar or have shape [..., {count}], got {list(value.shape)}")
        # A column would broadcast to a batch of N clouds, which is never what was meant.
        if count > 1 and value.shape == (*self.positions.shape[:-1], 1):
            raise ValueError(f"{name} must have shape [..., {count}], got {list(value.shape)}; squeeze the last axis")
        return check_same_device(name, value, "positions", self.positions)
