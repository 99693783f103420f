"""How far apart a cloud's points lie, which decides whether they read as a surface or as separate balls."""

import torch
from torch import Tensor

from pulsar_app.points import PointCloud
from pulsar_app.scene.subsets import FEW_POINTS, sampled

BALL_PER_SPACING = 0.46  # a radius at which evenly spread balls stand just apart

_VISIBLE_SPACING = (
    1 / 170
)  # of a scene's diagonal: about five pixels when the scene fills a picture of the default size
_MOST_BALLS = 30_000  # a surface of more points is finer than that, so it need not be measured
_MOST_COPIES = 16  # a cloud that was padded to a fixed count repeats its points, but not this often
_PROBES = 128
_NEIGHBOURS = 4


def may_be_sparse(cloud: PointCloud) -> bool:
    """Whether the spacing decides. A cloud with sizes or opacities has its own look, and so do learned normals."""
    has_look = any(field is not None for field in (cloud.radii, cloud.scales, cloud.opacities))
    learns_normals = cloud.normals is not None and cloud.normals.requires_grad
    return FEW_POINTS < len(cloud) <= _MOST_BALLS and not has_look and not learns_normals


def is_visible(spacing: float, diagonal: float) -> bool:
    """Whether points so far apart can be told apart in a picture of a box with this diagonal."""
    return spacing > _VISIBLE_SPACING * diagonal > 0


def diagonal_of(box: Tensor) -> float:
    return float((box[1] - box[0]).norm())


def usual_spacing(positions: Tensor) -> float:
    """A typical point's mean distance to its nearest few neighbours, or 0 if the points lie in heaps."""
    points = positions.detach().float()
    points = points[points.isfinite().all(1)]
    if len(points) <= _NEIGHBOURS:
        return 0.0
    distances = torch.cdist(sampled(points, _PROBES), points, compute_mode="donot_use_mm_for_euclid_dist")
    if (distances == 0).sum(1).median() > _MOST_COPIES:
        return 0.0
    nearest = distances.masked_fill_(distances == 0, torch.inf).topk(_NEIGHBOURS, largest=False).values
    return float(nearest.mean(1).median().nan_to_num(posinf=0))


def bulk_box(positions: Tensor) -> Tensor:
    """The corners `[2, 3]`, on the CPU, of a box that leaves out strays. It is NaN if there are no points."""
    points = sampled(positions.detach(), 10_000).float().cpu()
    if len(points) == 0:
        return points.new_full((2, 3), torch.nan)
    return points.where(points.isfinite(), torch.nan).nanquantile(points.new_tensor([0.02, 0.98]), 0)


def ball_radius(positions: Tensor) -> float:
    """For a few points: large enough to see, and small enough that most balls stand apart."""
    points = positions[positions.isfinite().all(1)].double()
    distances = (points[:, None] - points).norm(dim=-1)
    if not distances.any():
        return 1.0
    span = float(distances.max())
    gap = float(distances.masked_fill(distances == 0, torch.inf).amin(1).median())
    return min(max(0.55 * gap, 0.012 * span), 0.03 * span)
