"""The spheres that a fit starts from. Only training views are looked at."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from pulsar_app.fitting.batches import plain_camera, shrunk
from pulsar_app.fitting.captures import Capture, View
from pulsar_app.fitting.triangulation import triangulate
from pulsar_app.model import pinhole, rays
from pulsar_app.model.camera import Camera

_ENOUGH_POINTS = 32
_OUTLINED_SHARE = 0.1  # of transparent pixels, above which alpha is taken to outline an object
_MAX_VIEWS, _MAX_MATCHED_VIEWS = 48, 96
_MAX_SIDE = 640
_MAX_RAYS = 100_000
_NEIGHBOURS = 3
_CELLS = 1500  # into which a view is divided to find what the points leave bare
_QUERIES = 2**16  # of a k-d tree at a time. Ctrl-C waits for them.


class Start(NamedTuple):
    positions: Tensor  # [N, 3]
    colors: Tensor  # [N, 3]
    radii: Tensor  # [N]


def find_start(
    capture: Capture, count: int, backdrop: Sequence[float] | None, seed: int, device: torch.device
) -> Start:
    """At most `count` spheres: at the sparse points, else inside the outlines, else at matched corners.

    `backdrop` is the colour that stands for empty space, if any does.
    """
    random = torch.Generator().manual_seed(seed)
    chosen = _spread(capture.train, _MAX_VIEWS)
    views = [_reduced(view, device) for view in chosen]
    focus = _focus_distance([plain_camera(view.camera) for view in chosen])
    positions, colors = _without_copies(*_sparse_points(capture, device))
    if len(positions) < _ENOUGH_POINTS and len(views) > 2 and _has_outlines(views):
        positions, colors = _on_visual_hull(views, focus, min(count, _MAX_RAYS), random)
    if len(positions) < _ENOUGH_POINTS:
        matched = [_reduced(view, device) for view in _spread(capture.train, _MAX_MATCHED_VIEWS)]
        positions, colors = _without_strays(*triangulate(matched))
    positions, colors = _at_most(count, random, positions, colors)
    cells = _CELLS if len(positions) >= _ENOUGH_POINTS else max(_CELLS, count // len(views))
    for view in views:
        added, painted = _bare_parts(view, positions, focus, cells, backdrop)
        positions, colors = torch.cat([positions, added]), torch.cat([colors, painted])
    if len(positions) == 0:
        raise ValueError("there is nothing to fit: every training image is wholly transparent or masked")
    positions, colors = _at_most(count, random, positions, colors)
    return Start(positions, colors, _radii(positions, [plain_camera(view.camera).to(device) for view in chosen]))


def _spread(views: Sequence[View], most: int) -> Sequence[View]:
    return views[:: math.ceil(len(views) / most)]


def _reduced(view: View, device: torch.device) -> View:
    view = replace(view, camera=plain_camera(view.camera)).to(device)
    if view.mask is not None:
        view = replace(view, image=view.image * view.mask[..., None])
    return shrunk(view, max(view.camera.width, view.camera.height) // _MAX_SIDE)


def _sparse_points(capture: Capture, device: torch.device) -> tuple[Tensor, Tensor]:
    if capture.points is None:
        return (none := torch.zeros(0, 3, dtype=torch.float32, device=device)), none
    points = capture.points.to(device)
    positions = (points.positions.detach() + (points.origin - capture.origin.to(device))).float()
    colors = torch.full_like(positions, 0.5) if points.colors is None else points.colors.detach().float()
    finite = positions.isfinite().all(1) & colors.isfinite().all(1)
    return positions[finite], colors[finite]


def _focus_distance(cameras: Sequence[Camera]) -> float:
    """How far ahead of the cameras their axes come closest. If they never do, a guess from their spread and range."""
    eyes = torch.stack([camera.eye for camera in cameras]).double()
    forwards = torch.stack([rays.forward(camera) for camera in cameras]).double()
    across = torch.eye(3) - forwards[:, :, None] * forwards[:, None]
    near, far = cameras[0].near, cameras[0].far
    if torch.linalg.eigvalsh(across.mean(0))[0] > 1e-3:
        centre = torch.linalg.solve(across.sum(0), (across @ eyes[..., None]).sum(0))[:, 0]
        if near < (distance := float(((centre - eyes) * forwards).sum(1).median())) < far:
            return distance
    return min(far / 2, max((near * far) ** 0.5, float((eyes - eyes[0]).norm(dim=1).max()) / 2))


def _has_outlines(views: Sequence[View]) -> bool:
    return sum(float(_is_empty(view).float().mean()) for view in views) > _OUTLINED_SHARE * len(views)


def _is_known(view: View) -> Tensor:
    return torch.ones_like(view.image[..., 0], dtype=torch.bool) if view.mask is None else view.mask


def _is_empty(view: View) -> Tensor:
    return _is_known(view) & (view.image[..., 3:] == 0).any(-1)


def _is_solid(view: View, least_alpha: int = 1) -> Tensor:
    return _is_known(view) & (view.image[..., 3:] >= least_alpha).all(-1)


def _on_visual_hull(views: Sequence[View], focus: float, count: int, random: torch.Generator) -> tuple[Tensor, Tensor]:
    """Points where rays through solid pixels first lie inside every view's outline."""
    device = views[0].image.device
    depths = focus * torch.linspace(0.25, 1.75, 64, dtype=torch.float32, device=device)
    along_rays, colors = [], []
    for view in views:
        solid = _is_solid(view).nonzero()
        share = min(len(solid), math.ceil(count / len(views)))
        row, column = solid[torch.randint(max(1, len(solid)), (share,), generator=random)].T
        jitter = torch.rand(share, 1, generator=random, dtype=torch.float32).to(device) - 0.5
        along_rays.append(_behind(view, row[:, None], column[:, None], depths + jitter * (depths[1] - depths[0])))
        colors.append(view.image[row, column, :3].float() / 255)
    samples = torch.cat(along_rays).flatten(0, 1)

    alive, inside, seen = torch.arange(len(samples), device=device), samples, samples.new_zeros(len(samples))
    for view in views:
        column, row, _, framed = _project(view.camera, inside)
        kept = (~(framed & _is_empty(view)[row, column])).nonzero()[:, 0]
        alive, inside, seen = alive[kept], inside[kept], (seen + framed)[kept]
    # Space that few cameras look at cannot be carved away, and is not where the object is.
    hull = torch.zeros(len(samples), dtype=torch.uint8, device=device).index_fill(
        0, alive[seen >= 0.75 * len(views)], 1
    )
    found, first = hull.view(-1, len(depths)).max(1)
    entries = samples[first + len(depths) * torch.arange(len(first), device=device)]
    return entries[found > 0], torch.cat(colors)[found > 0]


def _bare_parts(
    view: View, positions: Tensor, focus: float, cells: int, backdrop: Sequence[float] | None
) -> tuple[Tensor, Tensor]:
    """Points where a view has none, as on sky and plain walls, each as deep as the farthest beside it."""
    coarse = shrunk(view, (view.camera.width * view.camera.height / cells) ** 0.5)
    column, row, depth, framed = _project(coarse.camera, positions)
    colors, bare = coarse.image[..., :3].float() / 255, _is_solid(coarse, least_alpha=128)
    if len(positions) == 0:
        bare = bare if bare.any() else _is_solid(coarse)
    elif backdrop is not None:
        bare &= (colors - colors.new_tensor(backdrop)).abs().amax(-1) > 0.02
    # The last point in a cell stands for it.
    cell, numbers = (row * coarse.camera.width + column)[framed], framed.nonzero()[:, 0]
    last = cell.new_full((bare.numel(),), -1).scatter_reduce(0, cell, numbers, "amax").view_as(bare)
    wanted, taken = (bare & (last < 0)).nonzero(), (last >= 0).nonzero()
    depths = colors.new_full((len(wanted),), focus)
    if len(taken) >= _NEIGHBOURS and len(wanted):
        gaps, nearest = _nearest(taken, wanted, _NEIGHBOURS)
        lonely = gaps[:, 0] > 1.5
        wanted, depths = wanted[lonely], depth[last[last >= 0]][nearest].amax(1)[lonely]
    row, column = wanted.T
    return _behind(coarse, row, column, depths), colors[row, column]


def _without_copies(positions: Tensor, colors: Tensor) -> tuple[Tensor, Tensor]:
    """Copies of a point would learn nothing that it does not."""
    distinct, places = _distinct(positions)
    numbers = torch.arange(len(positions), device=positions.device)
    return distinct, colors[places.new_zeros(len(distinct)).scatter_reduce(0, places, numbers, "amax")]


def _distinct(positions: Tensor) -> tuple[Tensor, Tensor]:
    """As `positions.unique(dim=0, return_inverse=True)`, which on a CPU takes seconds for a million."""
    order = torch.arange(len(positions), device=positions.device)
    for axis in range(3):
        order = order[positions[order, axis].argsort(stable=True)]
    ordered = positions[order]
    is_new = ordered.diff(dim=0, prepend=ordered[:1] * torch.nan).ne(0).any(1)
    return ordered[is_new], torch.empty_like(order).scatter(0, order, is_new.cumsum(0) - 1)


def _without_strays(positions: Tensor, colors: Tensor) -> tuple[Tensor, Tensor]:
    """False matches lie alone in space. A capture's own points are not judged so: its background is as sparse."""
    if len(positions) < _ENOUGH_POINTS:
        return positions, colors
    spacing = _spacing(positions)
    kept = spacing <= 8 * spacing.median()
    return positions[kept], colors[kept]


def _radii(positions: Tensor, cameras: Sequence[Camera]) -> Tensor:
    """Enough to meet the neighbours, within two pixels and a tenth of the image for the nearest camera."""
    pixel = side = positions.new_full((len(positions),), math.inf)
    for camera in cameras:
        distance = (positions - camera.eye).norm(dim=1)
        size = pinhole.pixel_size(camera.intrinsics, distance, perspective=camera.projection == "perspective")
        pixel, side = pixel.minimum(size), side.minimum(size * max(camera.width, camera.height))
    return (2 * _spacing(positions)).minimum(side / 10).maximum(2 * pixel).clamp(min=1e-20)


def _spacing(positions: Tensor) -> Tensor:
    """The mean distance to the nearest other places."""
    distinct, places = _distinct(positions)  # a k-d tree is quadratic in copies
    return _nearest(distinct, distinct, _NEIGHBOURS + 1)[0][:, 1:].mean(1)[places]


def _nearest(points: Tensor, queries: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The distances and indices `[Q, count]` of the points that are nearest to each query."""
    from scipy.spatial import KDTree

    tree, workers = KDTree(points.cpu().numpy(), balanced_tree=False), torch.get_num_threads()
    found = (tree.query(part.numpy(), count, workers=workers) for part in queries.cpu().split(_QUERIES))
    gaps, indices = (torch.cat(list(map(torch.from_numpy, parts))) for parts in zip(*found, strict=True))
    return gaps.float().to(points.device), indices.to(points.device)


def _at_most(count: int, random: torch.Generator, positions: Tensor, colors: Tensor) -> tuple[Tensor, Tensor]:
    kept = torch.randperm(len(positions), generator=random)[:count]
    return positions[kept], colors[kept]


def _project(camera: Camera, positions: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The column, row and depth of each point, and whether it is in the frame. Those that are not get pixel (0, 0)."""
    u, v, depth = camera.project(positions).unbind(-1)
    framed = (u >= 0) & (u < camera.width) & (v >= 0) & (v < camera.height) & (depth > camera.near)
    return u.where(framed, 0).long(), v.where(framed, 0).long(), depth, framed


def _behind(view: View, row: Tensor, column: Tensor, depth: Tensor) -> Tensor:
    """The points at these depths behind the centres of these pixels."""
    return rays.points_at(view.camera, column.float() + 0.5, row.float() + 0.5, depth)
