"""Where a scene is, leaving out its strays."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from pulsar_app.scene.resolved.geometry import GaussianGeometry, Geometry
from pulsar_app.scene.subsets import FEW_POINTS, sampled, weighted_quantile

_STRAY_REACH, _SKY_REACH = 100, 2000  # in radii of the bulk: what lies farther may be clipped
_SUBJECT_SPREAD = 4  # times the median distance from the middle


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
    samples, bulks, most_reach = [], [], _STRAY_REACH
    for part in parts:
        if len(balls := _drawn_balls(part)):
            samples.append(balls)
            if isinstance(part, GaussianGeometry):
                balls, most_reach = _subject(balls), _SKY_REACH
            bulks.append(without_strays(balls))
    unit_ball = [torch.tensor([[0, 0, 0, 1]], dtype=torch.float32)]
    bulk, everything = torch.cat(bulks or unit_ball), torch.cat(samples or unit_ball)
    points, radii = bulk[:, :3], bulk[:, 3]
    centre = ((points - radii[:, None]).amin(0) + (points + radii[:, None]).amax(0)) / 2
    radius, reach = (
        float(((balls[:, :3] - centre).double().norm(dim=1) + balls[:, 3]).max()) for balls in (bulk, everything)
    )
    return Bounds(points, radii, centre, radius, min(reach, most_reach * radius))


def without_strays(rows: Tensor) -> Tensor:
    """The rows whose first three columns are near the middle nine tenths."""
    points = rows[:, :3]
    low = points.quantile(0.05, 0, interpolation="lower")
    high = points.quantile(0.95, 0, interpolation="higher")
    margin = (0.75 if len(rows) > FEW_POINTS else 10) * (high - low).max()  # among few, each point counts
    return rows[((points >= low - margin) & (points <= high + margin)).all(1)] if margin > 0 else rows


def _drawn_balls(part: Geometry) -> Tensor:
    """A sample of the primitives that can be drawn, as centres and radii `[M, 4]` on the CPU."""
    spheres = part.as_spheres()
    columns = spheres.positions, spheres.radii.expand(len(spheres.positions))[:, None]

    def drawn(balls: Tensor) -> Tensor:
        return balls[balls.isfinite().all(1) & (balls[:, 3] > 0)]

    sample = drawn(torch.cat([sampled(column) for column in columns], 1))
    return (sample if len(sample) else sampled(drawn(torch.cat(columns, 1)))).detach().cpu()


def _subject(balls: Tensor) -> Tensor:
    """The Gaussians of a capture's subject. Its surroundings and sky may be many, but they are coarse and far away."""
    if len(balls) <= FEW_POINTS // 10:
        return balls
    points, radii = balls[:, :3], balls[:, 3]
    detail = 1 / radii.clamp_min(radii.quantile(0.25))
    middle = torch.stack([weighted_quantile(axis, detail, 0.5) for axis in points.T])
    distances = (points - middle).norm(dim=1)
    # A long or lopsided subject goes on beyond that spread without a break, and with detail as fine.
    near = distances <= _SUBJECT_SPREAD * weighted_quantile(distances, detail, 0.5)
    fine = (radii <= radii[near].quantile(0.75)) & (distances <= 3 * distances[near].max())
    points, radii = points[near | fine], radii[near | fine]
    return torch.cat([points, radii.clamp_max(radii.quantile(0.9))[:, None]], 1)
