"""Sparse points for a capture that has none: SIFT features matched between its views, whose poses are known."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pulsar_app.fitting.batches import plain_camera, shrunk
from pulsar_app.fitting.captures import View
from pulsar_app.model import poses

_MAX_VIEWS = 96
_MAX_SIDE = 640
_FEATURES_PER_VIEW = 1500
_PARTNERS = (1, 2, 4, 8)  # a view is matched with its nearest, second nearest, ... view
_RATIO = 0.8  # of the best match's distance to the second best's
_MAX_MISS = 1.5  # pixels by which two rays may miss each other
_MIN_PARALLAX = 6  # pixels between two rays' directions


class _Features(NamedTuple):
    eye: Tensor  # [3]
    rays: Tensor  # [N, 3], unit
    descriptors: Tensor  # [N, 128], unit
    colors: Tensor  # [N, 3]
    pixel: float  # the angle that one spans


def triangulate(views: Sequence[View], device: torch.device) -> tuple[Tensor, Tensor]:
    """The positions and colours of points that two of the views agree on, on the CPU. There may be none."""
    views = [view for view in views if view.camera.projection == "perspective"]
    views = views[:: max(1, -(-len(views) // _MAX_VIEWS))]
    if len(views) < 2:
        return torch.zeros(0, 3), torch.zeros(0, 3)
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        features = list(pool.map(_detect, views))
    features = [found._replace(descriptors=found.descriptors.to(device)) for found in features]
    positions, colors = zip(*(_intersect(features[a], features[b]) for a, b in _pairs(views)), strict=True)
    return torch.cat(positions), torch.cat(colors)


def _detect(view: View) -> _Features:
    import cv2

    view = shrunk(view, max(view.camera.width, view.camera.height) / _MAX_SIDE)
    camera, image = plain_camera(view.camera), view.image[..., :3].cpu().contiguous()
    grey = cv2.cvtColor(image.numpy(), cv2.COLOR_RGB2GRAY)
    sift = cv2.SIFT.create(_FEATURES_PER_VIEW, contrastThreshold=0.02, enable_precise_upscale=True)
    points, descriptors = sift.detectAndCompute(grey, None)
    uv = torch.tensor([point.pt for point in points]).reshape(-1, 2) + 0.5
    focal, centre = camera.intrinsics.split(2)
    camera_to_world = poses.inverse(camera.world_to_camera)
    rays = F.pad((uv - centre) / focal, (0, 1), value=1) @ camera_to_world[:3, :3].T
    # The square root makes the dot product of two descriptors their Hellinger similarity.
    roots = torch.from_numpy(np.sqrt(descriptors)) if points else torch.zeros(0, 128)
    colors = image[uv[:, 1].long(), uv[:, 0].long()] / 255
    return _Features(camera_to_world[:3, 3], F.normalize(rays), F.normalize(roots), colors, 1 / float(focal.min()))


def _pairs(views: Sequence[View]) -> list[tuple[int, int]]:
    """Views that stand close together and face the same way."""
    pose = poses.inverse(torch.stack([plain_camera(view.camera).world_to_camera for view in views]))
    eyes, forwards = pose[:, :3, 3], pose[:, :3, 2]
    eyes = (eyes - eyes.mean(0)) / eyes.std(0).norm().clamp(min=1e-20)
    places = torch.cat([eyes, forwards], 1)
    nearest = (places[:, None] - places).norm(dim=-1).fill_diagonal_(-1).argsort(dim=1, stable=True).tolist()
    ranks = [rank for rank in _PARTNERS if rank < len(views)]
    return sorted({(min(a, row[rank]), max(a, row[rank])) for a, row in enumerate(nearest) for rank in ranks})


def _intersect(a: _Features, b: _Features) -> tuple[Tensor, Tensor]:
    if min(len(a.rays), len(b.rays)) < 2:
        return torch.zeros(0, 3), torch.zeros(0, 3)
    likeness, match = (found.cpu() for found in (a.descriptors @ b.descriptors.T).topk(2))
    distinct = 1 - likeness[:, 0] < _RATIO**2 * (1 - likeness[:, 1])

    # Where each pair of rays comes closest.
    first, second, baseline = a.rays, b.rays[match[:, 0]], (b.eye - a.eye).expand_as(a.rays)
    normal = torch.linalg.cross(first, second)
    sine = normal.norm(dim=1)
    along_first = (torch.linalg.cross(baseline, second) * normal).sum(1) / sine**2
    along_second = (torch.linalg.cross(baseline, first) * normal).sum(1) / sine**2
    miss = (baseline * normal).sum(1).abs() / sine

    pixel = max(a.pixel, b.pixel)
    meet = miss < _MAX_MISS * pixel * torch.minimum(along_first, along_second)
    kept = distinct & meet & (sine > _MIN_PARALLAX * pixel)
    return (a.eye + along_first[:, None] * first)[kept], a.colors[kept]
