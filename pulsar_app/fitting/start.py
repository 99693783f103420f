"""The spheres that a fit starts from. Only training views are looked at."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from pulsar_app.fitting.batches import plain_camera, shrunk
from pulsar_app.fitting.captures import Capture, View
from pulsar_app.fitting.triangulation import triangulate
from pulsar_app.model import poses
from pulsar_app.model.camera import Camera

_ENOUGH_POINTS = 32
_MASKED_SHARE = 0.1  # of transparent pixels, above which alpha is taken to outline an object
_MAX_VIEWS = 48
_MAX_RAYS = 100_000
_NEIGHBOURS = 3
_CELLS = 1500  # into which a view is divided to find what the points leave bare


class Start(NamedTuple):
    positions: Tensor  # [N, 3]
    colors: Tensor  # [N, 3]
    radii: Tensor  # [N]


def find_start(capture: Capture, count: int, background: Tensor, seed: int, device: torch.device) -> Start:
    """At most `count` spheres on the CPU: at the sparse points, else inside the masks, else at matched features."""
    random = torch.Generator().manual_seed(seed)
    chosen = capture.train[:: math.ceil(len(capture.train) / _MAX_VIEWS)]
    views = [View(view.name, plain_camera(view.camera), view.image.cpu()) for view in chosen]
    focus = _focus_distance(views)
    positions, colors = _sparse_points(capture)
    if len(positions) < _ENOUGH_POINTS and len(views) > 2 and _has_masks(views):
        positions, colors = _inside_masks(views, focus, min(count, _MAX_RAYS), random)
    if len(positions) < _ENOUGH_POINTS:
        positions, colors = triangulate(capture.train, device)
    if len(positions) >= _ENOUGH_POINTS:
        positions, colors = _without_strays(*_at_most(count, random, positions, colors))
    cells = _CELLS if len(positions) >= _ENOUGH_POINTS else max(_CELLS, count // len(views))
    for view in views:
        added, painted = _bare_parts(view, positions, focus, cells, background)
        positions, colors = torch.cat([positions, added]), torch.cat([colors, painted])
    if len(positions) == 0:
        raise ValueError("there is nothing to fit: every training image is wholly transparent")
    positions, colors = _at_most(count, random, positions, colors)
    return Start(positions, colors, _radii(positions, views))


def _sparse_points(capture: Capture) -> tuple[Tensor, Tensor]:
    if capture.points is None:
        return torch.zeros(0, 3), torch.zeros(0, 3)
    points = capture.points.to("cpu")
    positions = (points.positions.detach() + (points.origin - capture.origin.cpu())).float()
    colors = torch.full_like(positions, 0.5) if points.colors is None else points.colors.detach().float()
    finite = positions.isfinite().all(1) & colors.isfinite().all(1)
    return positions[finite], colors[finite]


def _focus_distance(views: Sequence[View]) -> float:
    """How far ahead of the cameras their axes come closest. If they never do, a guess from the clipping planes."""
    pose = poses.inverse(torch.stack([view.camera.world_to_camera for view in views])).double()
    eyes, forwards = pose[:, :3, 3], pose[:, :3, 2]
    across = torch.eye(3) - forwards[:, :, None] * forwards[:, None]
    near, far = views[0].camera.near, views[0].camera.far
    if torch.linalg.eigvalsh(across.mean(0))[0] > 1e-3:
        centre = torch.linalg.solve(across.sum(0), (across @ eyes[..., None]).sum(0))[:, 0]
        if near < (distance := float(((centre - eyes) * forwards).sum(1).median())) < far:
            return distance
    return (near * far) ** 0.5


def _has_masks(views: Sequence[View]) -> bool:
    return sum(float((~_solid(view)).float().mean()) for view in views) > _MASKED_SHARE * len(views)


def _solid(view: View) -> Tensor:
    return (view.image[..., 3:] > 0).all(-1)


def _inside_masks(views: Sequence[View], focus: float, count: int, random: torch.Generator) -> tuple[Tensor, Tensor]:
    """Points on the visual hull: where rays through the masks first lie inside all of them."""
    depths = focus * torch.linspace(0.25, 1.75, 64)
    rays, colors = [], []
    for view in views:
        solid = _solid(view).nonzero()
        share = min(len(solid), math.ceil(count / len(views)))
        row, column = solid[torch.randint(max(1, len(solid)), (share,), generator=random)].T
        jitter = (torch.rand(len(row), 1, generator=random) - 0.5) * (depths[1] - depths[0])
        rays.append(_unproject(view.camera, column[:, None] + 0.5, row[:, None] + 0.5, depths + jitter))
        colors.append(view.image[row, column, :3] / 255)
    samples = torch.cat(rays).flatten(0, 1)

    alive, inside, seen = torch.arange(len(samples)), samples, torch.zeros(len(samples))
    for view in views:
        column, row, _, framed = _project(view.camera, inside)
        kept = (~framed | _solid(view)[row, column]).nonzero()[:, 0]
        alive, inside, seen = alive[kept], inside[kept], (seen + framed)[kept]
    # Space that few cameras look at cannot be carved away, and is not where the object is.
    hull = torch.zeros(len(samples), dtype=torch.uint8).index_fill(0, alive[seen >= 0.75 * len(views)], 1)
    found, first = hull.view(-1, len(depths)).max(1)
    entries = samples[first + len(depths) * torch.arange(len(first))]
    return entries[found > 0], torch.cat(colors)[found > 0]


def _bare_parts(view: View, positions: Tensor, focus: float, cells: int, background: Tensor) -> tuple[Tensor, Tensor]:
    """Points where a view has none, as on sky and plain walls, each as deep as the farthest beside it."""
    from scipy.spatial import KDTree

    coarse = shrunk(view, (view.camera.width * view.camera.height / cells) ** 0.5)
    column, row, depth, framed = _project(coarse.camera, positions)
    colors = coarse.image[..., :3] / 255
    bare = (coarse.image[..., 3:] > 127).all(-1)
    if len(positions):
        bare &= (colors - background).abs().amax(-1) > 0.02
    elif not bare.any():
        bare = _solid(coarse)
    bare[row[framed], column[framed]] = False
    wanted = bare.nonzero()
    depths = torch.full((len(wanted),), focus)
    if framed.sum() >= _NEIGHBOURS and len(wanted):
        gaps, nearest = KDTree(torch.stack([row, column], 1)[framed].numpy()).query(wanted.numpy(), _NEIGHBOURS)
        lonely = torch.from_numpy(gaps[:, 0] > 1.5)
        wanted, depths = wanted[lonely], depth[framed][torch.from_numpy(nearest)].amax(1)[lonely]
    row, column = wanted.T
    return _unproject(coarse.camera, column + 0.5, row + 0.5, depths), colors[row, column]


def _without_strays(positions: Tensor, colors: Tensor) -> tuple[Tensor, Tensor]:
    """False matches lie alone in space, and would float there."""
    spacing = _spacing(positions)
    kept = spacing <= 8 * spacing[spacing > 0].median().nan_to_num()
    return positions[kept], colors[kept]


def _radii(positions: Tensor, views: Sequence[View]) -> Tensor:
    """Enough to meet the neighbours, within two pixels and a tenth of the image for the nearest camera."""
    pixels, sides = [], []
    for view in views:
        camera = view.camera
        distance = (positions - camera.eye).norm(dim=1) if camera.projection == "perspective" else torch.ones(1)
        pixels.append((distance / camera.intrinsics[:2].min()).expand(len(positions)))
        sides.append(pixels[-1] * max(camera.width, camera.height))
    radii = torch.minimum(2 * _spacing(positions), torch.stack(sides).amin(0) / 10)
    return torch.maximum(radii, 2 * torch.stack(pixels).amin(0)).clamp(min=1e-20)


def _spacing(positions: Tensor) -> Tensor:
    from scipy.spatial import KDTree

    gaps, _ = KDTree(positions.numpy()).query(positions.numpy(), _NEIGHBOURS + 1)
    return torch.from_numpy(gaps[:, 1:].mean(1)).float()


def _at_most(count: int, random: torch.Generator, positions: Tensor, colors: Tensor) -> tuple[Tensor, Tensor]:
    kept = torch.randperm(len(positions), generator=random)[:count]
    return positions[kept], colors[kept]


def _project(camera: Camera, positions: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The column, row and depth of each point, and whether it is in the frame. Those that are not get pixel (0, 0)."""
    u, v, depth = camera.project(positions).unbind(-1)
    framed = (u >= 0) & (u < camera.width) & (v >= 0) & (v < camera.height) & (depth > camera.near)
    return u.where(framed, 0).long(), v.where(framed, 0).long(), depth, framed


def _unproject(camera: Camera, u: Tensor, v: Tensor, depth: Tensor) -> Tensor:
    fx, fy, cx, cy = camera.intrinsics
    spread = depth if camera.projection == "perspective" else torch.ones_like(depth)
    local = torch.stack([(u - cx) / fx * spread, (v - cy) / fy * spread, depth], -1)
    return poses.transform(poses.inverse(camera.world_to_camera), local)
