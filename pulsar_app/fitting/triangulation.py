"""Sparse points for a capture that has none: corners, matched between its views, whose poses are known.

Known poses make a descriptor simple. A patch that is laid along the epipolar line is turned alike in both views.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from pulsar_app.fitting.batches import pixel_angle, viewpoints
from pulsar_app.fitting.captures import View
from pulsar_app.model import rays
from pulsar_app.model.camera import Camera

_CORNERS_PER_VIEW = 1500
_LEAST_CONTRAST = 0.004  # of the image's gradient in a corner's weaker direction, for each pixel
_PATCH_SIDE, _PATCH_STEP = 7, 2.5  # samples, and the pixels between them
_PARTNERS = (1, 2, 4, 6, 8, 12)  # a view is matched with its nearest, second nearest, ... view
_RATIO = 0.85  # of the best match's distance to the second best's
_MAX_MISS = 1.5  # pixels by which two rays may miss each other
_MIN_PARALLAX = 12  # pixels between two rays' directions


class _Corners(NamedTuple):
    camera: Camera
    image: Tensor  # [1, 3, H, W], slightly blurred
    directions: Tensor  # [N, 3], unit
    colors: Tensor  # [N, 3]
    pixel_angle: float


def triangulate(views: Sequence[View]) -> tuple[Tensor, Tensor]:
    """The positions and colours of points that the views agree on, on their device. There may be none."""
    none = views[0].camera.intrinsics.new_zeros(0, 3)
    views = [view for view in views if view.camera.projection == "perspective"]
    if len(views) < 2:
        return none, none
    corners = [_detect(view) for view in views]
    found = [
        _located(own, [corners[number] for number in partners])
        for own, partners in zip(corners, _partners(views), strict=True)
    ]
    positions, colors = zip(*found, strict=True)
    return torch.cat(positions), torch.cat(colors)


def _detect(view: View) -> _Corners:
    """Shi and Tomasi's corners: the peaks of the structure tensor's smaller eigenvalue."""
    image = _blurred(view.image[..., :3].permute(2, 0, 1).float() / 255)
    dy, dx = torch.gradient(image.mean(0))
    xx, xy, yy = _blurred(_blurred(torch.stack([dx * dx, dx * dy, dy * dy])))
    strength = (xx + yy) / 2 - torch.hypot((xx - yy) / 2, xy)
    is_peak = (strength == F.max_pool2d(strength[None], 5, 1, 2)[0]) & (strength > _LEAST_CONTRAST**2)
    if view.mask is not None:
        reach = int(_PATCH_SIDE * _PATCH_STEP / 2) + 1
        is_peak &= F.max_pool2d((~view.mask)[None].float(), 2 * reach + 1, 1, reach)[0] == 0
    row, column = (is_peak[1:-1, 1:-1].nonzero() + 1).T
    strongest = strength[row, column].argsort(descending=True, stable=True)[:_CORNERS_PER_VIEW]
    row, column = row[strongest], column[strongest]

    def summit(before: Tensor, after: Tensor) -> Tensor:
        """Of the parabola through a peak and its two neighbours."""
        return 0.5 + (after - before) / (4 * strength[row, column] - 2 * (before + after)).clamp(min=1e-12)

    u = column + summit(strength[row, column - 1], strength[row, column + 1])
    v = row + summit(strength[row - 1, column], strength[row + 1, column])
    camera, depth = view.camera, torch.ones_like(u)
    directions = F.normalize(rays.towards(camera, rays.points_at(camera, u, v, depth * camera.far)))
    return _Corners(camera, image[None], directions, image[:, row, column].T, pixel_angle(camera))


def _blurred(planes: Tensor) -> Tensor:
    return F.avg_pool2d(planes, 3, 1, 1, count_include_pad=False)


def _partners(views: Sequence[View]) -> list[list[int]]:
    places = viewpoints(views)
    nearest = (places[:, None] - places).norm(dim=-1).fill_diagonal_(-1).argsort(dim=1, stable=True)
    return nearest[:, [rank for rank in _PARTNERS if rank < len(views)]].tolist()


def _located(corners: _Corners, partners: Sequence[_Corners]) -> tuple[Tensor, Tensor]:
    """A point for each corner on whose distance two partners agree. That with the most parallax is the most exact."""
    distances, parallaxes = map(torch.stack, zip(*(_matched(corners, partner) for partner in partners), strict=True))
    errors = _MAX_MISS * distances / parallaxes
    agree = ((distances[:, None] - distances).abs() < errors[:, None] + errors) & (parallaxes > 0)
    parallax, widest = parallaxes.where(agree.sum(1) >= min(2, len(partners)), 0).max(0)
    points = corners.camera.eye + distances.gather(0, widest[None]).T * corners.directions
    return points[parallax > _MIN_PARALLAX], corners.colors[parallax > _MIN_PARALLAX]


def _patches(corners: _Corners, baseline: Tensor, pixel: float) -> Tensor:
    """A unit vector for each corner. The dot product of two is their patches' normalised cross-correlation."""
    camera, directions = corners.camera, corners.directions
    across = F.normalize(torch.linalg.cross(directions, baseline[None]))
    along = torch.linalg.cross(across, directions)
    sights = directions + _PATCH_STEP * pixel * torch.stack([0 * along, along, across])
    size = directions.new_tensor([camera.width, camera.height])
    centre, *beside = 2 * camera.project(camera.eye + camera.far * sights)[:, :, None, None, :2] / size - 1
    steps = torch.arange(_PATCH_SIDE).to(directions)[:, None] - (_PATCH_SIDE - 1) / 2
    grid = centre + steps * (beside[0] - centre) + steps[:, None] * (beside[1] - centre)
    samples = F.grid_sample(corners.image, grid.flatten(1, 2)[None], padding_mode="border", align_corners=False)[0]
    return F.normalize((samples - samples.mean(2, keepdim=True)).transpose(0, 1).flatten(1))


def _matched(a: _Corners, b: _Corners) -> tuple[Tensor, Tensor]:
    """How far away each of a's corners is, and its parallax in pixels, which is 0 if it has no match in b."""
    if len(a.colors) == 0 or len(b.colors) < 2:
        return (nothing := a.colors.new_zeros(len(a.colors))), nothing
    pixel, baseline = max(a.pixel_angle, b.pixel_angle), b.camera.eye - a.camera.eye
    likeness, match = (_patches(a, baseline, pixel) @ _patches(b, baseline, pixel).T).topk(2)
    distinct = 1 - likeness[:, 0] < _RATIO**2 * (1 - likeness[:, 1])

    # Where each pair of rays comes closest.
    first, second, baseline = a.directions, b.directions[match[:, 0]], baseline.expand_as(a.directions)
    normal = torch.linalg.cross(first, second)
    sine = normal.norm(dim=1)
    along_first = (torch.linalg.cross(baseline, second) * normal).sum(1) / sine**2
    along_second = (torch.linalg.cross(baseline, first) * normal).sum(1) / sine**2
    miss = (baseline * normal).sum(1).abs() / sine

    meet = miss < _MAX_MISS * pixel * torch.minimum(along_first, along_second)
    return along_first, (sine / pixel).where(distinct & meet, 0)
