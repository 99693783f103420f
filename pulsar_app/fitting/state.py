"""What a fit carries from one step to the next, which is also what a checkpoint holds."""

from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from pulsar_app.fitting.materials.transport import Transport


@dataclass
class State:
    """Everything that a fit has learned so far."""

    parameters: Tensor  # [3, rows, N], as primitives.py describes them
    corrections: Tensor  # to the poses, as refinement.new_corrections makes them
    gains: Tensor  # [views, 3], as exposure.py describes them
    scene_depth: float  # the usual distance from a camera to what it sees
    step: int = 0
    seconds: float = 0.0
    history: list[tuple[float, ...]] = field(default_factory=list)  # step, loss, PSNR, count
    # Only a fit of materials has these.
    panorama: Tensor | None = None  # [3, 3, H, W]: the log of its radiance, then Adam's two moments
    transport: Transport | None = None  # None whenever the primitives have changed in number or order

    @property
    def count(self) -> int:
        return self.parameters.shape[2]

    def set_parameters(self, parameters: Tensor) -> None:
        """For other primitives than before."""
        if parameters is not self.parameters:
            self.parameters, self.transport = parameters, None

    def to(self, device: torch.device | str, copy: bool = False) -> "State":
        tensors = {name: t.to(device, copy=copy) for name, t in vars(self).items() if isinstance(t, Tensor)}
        transport = self.transport and self.transport.to(device)
        return replace(self, **tensors, transport=transport, history=list(self.history))  # type: ignore[arg-type]
