"""Where a scene is, which way up it stands, and cameras that show it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from pulsar_app.model import poses
from pulsar_app.model.camera import Camera
from pulsar_app.points.table import Y_DOWN, Y_UP, Z_UP
from pulsar_app.scene.geometry import Geometry, turn_about
from pulsar_app.scene.neighbours import sampled
from pulsar_app.scene.objects import FEW_POINTS
from pulsar_app.shading.fields import Vector
from pulsar_app.shading.vectors import level_axes, unit

DEFAULT_SIZE = (1024, 768)
DEFAULT_FOV = 30.0

_FILL = 0.88  # of the picture's width or height
_FLAT = 0.35


@dataclass(frozen=True)
class Bounds:
    """The bulk of a scene, without its strays. The tensors are on the CPU."""

    points: Tensor  # a sample of the centres, [M, 3]
    radii: Tensor  # [M]
    centre: Tensor
    radius: float  # of a ball about `centre` that holds the bulk
    reach: float  # of one that holds the strays too, up to a limit

    def clipping(self, eye: Tensor) -> tuple[float, float]:
        """Near and far for a camera at `eye` that faces the scene."""
        distance = float((eye.detach().cpu() - self.centre).norm())
        return max(0.5 * (distance - self.reach), 1e-3 * self.radius), distance + 1.5 * self.reach


def find_bounds(parts: Sequence[Geometry]) -> Bounds:
    """Strays are judged within each object, so that a small one beside a large one counts."""
    samples = []
    for part in parts:
        radii = sampled(part.radii.expand(len(part.positions)))
        rows = torch.cat([sampled(part.positions), radii[:, None]], 1).detach().cpu()
        if len(rows := rows[rows.isfinite().all(1) & (rows[:, 3] > 0)]):
            samples.append(rows)
    samples = samples or [torch.tensor([[0.0, 0, 0, 1]])]
    bulk, everything = torch.cat([_bulk(rows) for rows in samples]), torch.cat(samples)
    points, radii = bulk[:, :3], bulk[:, 3]
    centre = ((points - radii[:, None]).amin(0) + (points + radii[:, None]).amax(0)) / 2
    radius, reach = (
        float(((rows[:, :3] - centre).double().norm(dim=1) + rows[:, 3]).max()) for rows in (bulk, everything)
    )
    return Bounds(points, radii, centre, radius, min(reach, 100 * radius))


def guess_up(points: Tensor, normals: Tensor | None) -> tuple[float, float, float]:
    """The likeliest up axis of a cloud whose file does not say."""
    points = sampled(points).detach().float().cpu()
    points = points[points.isfinite().all(1)]
    if len(points) == 0:
        return Y_UP
    points = _bulk(points)
    low, high = points.aminmax(dim=0)
    size = high - low
    if low[2] > 0.2 and high[2] < 20:  # metres in front of a depth camera
        in_view = (points[:, :2].abs() < points[:, 2:]).all()
        if in_view or _mean_normal(normals)[2] < -0.3:
            return Y_DOWN
    straddles, rests = (low < -0.2 * size) & (high > 0.2 * size), low.abs() < 0.03 * size
    return Z_UP if size[2] < _FLAT * size[:2].min() or (rests[2] and straddles[:2].all()) else Y_UP


def best_side(bounds: Bounds, up: Vector, normals: Tensor | None) -> Tensor:
    """The unit direction from the scene to a camera that shows it well."""
    axes = level_axes(up)
    local = bounds.points @ axes.T
    width, height, depth = (local.amax(0) - local.amin(0) + 2 * bounds.radii.mean()).tolist()
    facing = axes @ _mean_normal(normals)
    if facing.norm() > 0.5:  # a scan from one side
        return unit(unit(facing) + torch.tensor([0.1, 0.15, 0.25])) @ axes
    if axes[1].tolist() == list(Y_DOWN) and (bounds.points[:, 2] > 0).all():  # nearly where the depth camera stood
        return unit(0.1 * axes[1] - unit(bounds.centre))
    bearing = math.radians(65 if depth > 1.5 * width else 25)
    elevation = math.radians(40 if height < (0.5 if axes[1, 2] > 0.99 else _FLAT) * max(width, depth) else 18)
    level = math.cos(elevation)
    return torch.tensor([level * math.sin(bearing), math.sin(elevation), level * math.cos(bearing)]) @ axes


def fitted_view(
    bounds: Bounds, side: Tensor, up: Vector, aspect: float, fov_y: float, projection: str
) -> tuple[Tensor, Tensor]:
    """The eye and target from which the bulk just fits a picture, seen from `side`."""
    rotation = poses.facing(side, torch.zeros(3), level_axes(up)[1])[:3, :3]
    local = (bounds.points - bounds.centre) @ rotation.T
    slopes = _FILL * math.tan(math.radians(fov_y) / 2) * torch.tensor([aspect, 1])
    perspective = projection == "perspective"
    # Each side of the view is a plane that touches the outermost sphere.
    slack = bounds.radii[:, None] * (1 + slopes**2).sqrt() - perspective * slopes * local[:, 2:]
    high, low = (slack + local[:, :2]).amax(0), (slack - local[:, :2]).amax(0)
    distance = max(float(((high + low) / (2 * slopes)).max()), 1.05 * float((bounds.radii - local[:, 2]).max()))
    target = bounds.centre + (high - low) / 2 @ rotation[:2]
    return target + distance * side, target


def view_from(
    bounds: Bounds, eye: Tensor, target: Tensor, up: Vector, width: int, height: int, fov_y: float, projection: str
) -> Camera:
    near, far = bounds.clipping(eye)
    return Camera.look_at(
        eye, target, width=width, height=height, near=near, far=far, up=up, fov_y=fov_y, projection=projection
    )


def with_size(camera: Camera, width: int, height: int) -> Camera:
    """The camera at another size and shape. Nothing is stretched, and all that it showed stays in view."""
    resized = camera.resized(width, height)
    scale = min(width / camera.width, height / camera.height)
    old, new = (camera.intrinsics.new_tensor([0, 0, c.width / 2, c.height / 2]) for c in (camera, resized))
    return replace(resized, intrinsics=(camera.intrinsics - old) * scale + new)


def orbit(camera: Camera, bounds: Bounds, up: Vector, count: int, *, refit: bool) -> list[Camera]:
    """Cameras evenly spaced about the scene's upright axis, starting from this one.

    With `refit`, they face the centre from far enough that the bulk fits in every one.
    """
    axis, centre, camera = level_axes(up)[1], bounds.centre, camera.to("cpu")
    turns = [turn_about(axis, torch.tensor(-2 * math.pi * step / count)) for step in range(count)]
    pose = camera.world_to_camera.detach().float()
    if refit:
        rotation, offsets = pose[:3, :3], bounds.points - centre
        slopes = (0.5 + _FILL / 2) * camera.intrinsics[2:] / camera.intrinsics[:2]
        views = (offsets @ (rotation @ turn).T for turn in turns[:: max(1, count // 24)])
        distance = max(float(((v[:, :2].abs() + bounds.radii[:, None]) / slopes - v[:, 2:]).max()) for v in views)
        pose = poses.rigid(rotation, torch.tensor([0, 0, distance]) - rotation @ centre)
    near, far = bounds.clipping(poses.inverse(pose)[:3, 3])
    limits = {"near": min(near, camera.near), "far": max(far, camera.far)}
    moves = (poses.rigid(turn, centre - turn @ centre) for turn in turns)
    return [replace(camera, world_to_camera=pose @ move, **limits) for move in moves]  # type: ignore[arg-type]


def _bulk(rows: Tensor) -> Tensor:
    """The rows whose points are near the middle nine tenths."""
    points = rows[:, :3]
    low = points.quantile(0.05, 0, interpolation="lower")
    high = points.quantile(0.95, 0, interpolation="higher")
    margin = (0.75 if len(rows) > FEW_POINTS else 10) * (high - low).max()  # among few, each point counts
    return rows[((points >= low - margin) & (points <= high + margin)).all(1)] if margin > 0 else rows


def _mean_normal(normals: Tensor | None) -> Tensor:
    if normals is None:
        return torch.zeros(3)
    return unit(sampled(normals).detach().float().cpu().T).mean(1).nan_to_num()
