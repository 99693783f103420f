"""Where a capture lies, how large it is and which way is up, judged from its cameras and points."""

from dataclasses import dataclass

import numpy as np
import torch

from pulsar_app.fitting.captures.lenses import Lens
from pulsar_app.fitting.captures.listing import Array, Shot
from pulsar_app.model import poses
from pulsar_app.model.camera import Camera

# Float32 has seven digits. A capture this many times its own size from zero would keep fewer than five.
_FAR_FROM_ZERO = 100
_SAMPLED_POINTS = 1000


@dataclass(frozen=True, eq=False)
class Placement:
    origin: Array
    near: float
    far: float

    @classmethod
    def of(cls, shots: list[Shot], positions: Array) -> "Placement":
        eyes = np.array([shot.eye for shot in shots])
        centre = eyes.mean(0)
        spread = float(np.linalg.norm(eyes - eyes[0], axis=1).max()) / 2
        # How far the cameras stand from what they see. Without points, they are taken to surround it.
        distance = spread
        if len(positions):
            sample = positions[:: -(-len(positions) // _SAMPLED_POINTS)]
            distance = float(np.median([np.linalg.norm(eyes - point, axis=1).min() for point in sample]))
        distance = distance or float(np.linalg.norm(centre)) or 1.0
        origin = centre.round() if np.linalg.norm(centre) > _FAR_FROM_ZERO * max(distance, 1) else np.zeros(3)
        return cls(origin, distance / 100, max(distance, spread) * 100)

    def camera(self, shot: Shot, pinhole: Lens) -> Camera:
        pose = poses.rigid(torch.tensor(shot.rotation), torch.tensor(shot.rotation @ (self.origin - shot.eye)))
        intrinsics = torch.tensor([pinhole.fx, pinhole.fy, pinhole.cx, pinhole.cy], dtype=torch.float32)
        return Camera(pose.float(), intrinsics, pinhole.width, pinhole.height, near=self.near, far=self.far)


def find_up(shots: list[Shot]) -> tuple[float, float, float]:
    """People tilt a camera but keep it level: the cameras' mean up, less what lies along their x axes."""
    rotations = np.array([shot.rotation for shot in shots])
    rights, mean_up = rotations[:, 0], -rotations[:, 1].mean(0)
    up = np.linalg.solve(rights.T @ rights / len(rights) + 0.01 * np.eye(3), mean_up)
    if np.linalg.norm(up) < 1e-6:
        up = -rotations[0, 1]
    x, y, z = (up / np.linalg.norm(up)).tolist()
    return x, y, z
