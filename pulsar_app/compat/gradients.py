"""A softmax render whose gradients have Pulsar's scale, on which its users' learning rates rely.

Pulsar gives a sphere its mean gradient over the pixels where it is tracked: among the `n_track` nearest. The camera
gets the mean over spheres of those means, each weighted by the area of the sphere's box in the image.
"""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn.functional import pad

from pulsar_app.model import poses
from pulsar_app.model.blends import NearestBlend, SoftmaxBlend
from pulsar_app.model.camera import Camera
from pulsar_app.model.spheres import Spheres
from pulsar_app.rendering.renderer import render

_CAMERA_SCALE = 1e-3  # per pixel of a sphere's box
_LEAST_BOX_SIDE = 3  # in pixels; a narrower sphere gets no geometry gradient


def render_with_scaled_gradients(
    spheres: Spheres, camera: Camera, blend: SoftmaxBlend, background: Tensor, n_track: int
) -> Tensor:
    """The image. Every tensor but the background has one batch dimension, and opacities are given."""
    tensors = spheres.positions, spheres.radii, spheres.features, spheres.opacities
    return _ScaledRender.apply(*tensors, camera.world_to_camera, camera.intrinsics, camera, blend, background, n_track)


class _ScaledRender(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Tensor:
        *tensors, camera, blend, background, n_track = arguments
        positions, radii, features, opacities, pose, intrinsics = (tensor.detach() for tensor in tensors)
        # An extra channel of zeros changes nothing, and its gradient is each sphere's weight summed over the image.
        leaves = [tensor.requires_grad_() for tensor in (positions, radii, pad(features, (0, 1)), opacities)]
        ctx.camera = replace(camera, world_to_camera=pose, intrinsics=intrinsics.requires_grad_())
        with torch.enable_grad():
            frame = render(Spheres(*leaves), ctx.camera, blend, background=pad(background, (0, 1)), top_k=n_track)
        # Hidden spheres are tracked too, and the softmax blend skips them.
        nearest = render(Spheres(positions, radii, features[..., :1]), ctx.camera, NearestBlend(), top_k=n_track).hits
        assert frame.hits is not None and nearest is not None
        tracked_pixels = _sum_by_sphere(torch.ones_like(nearest.weight), nearest.index, radii.shape[-1])
        tracked_weight = _sum_by_sphere(frame.hits.weight, frame.hits.index, radii.shape[-1])
        ctx.save_for_backward(frame.image, tracked_pixels, tracked_weight, *leaves)
        return frame.image[..., :-1].clone()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, of_image: Tensor) -> tuple[Tensor | None, ...]:
        image, tracked_pixels, tracked_weight, *leaves = ctx.saved_tensors
        camera, positions, radii = ctx.camera, leaves[0], leaves[1]
        of_positions, of_radii, of_features, of_opacities, of_intrinsics = torch.autograd.grad(
            image, [*leaves, camera.intrinsics], pad(of_image, (0, 1), value=1), retain_graph=True
        )
        # Our sums are over all pixels, of which the tracked ones' part is estimated by their part of the weight.
        weight = of_features[..., -1]
        is_tracked = tracked_pixels > 0
        mean = torch.where(is_tracked & (weight > 0), (tracked_weight / weight).clamp_max(1) / tracked_pixels, 0)
        box = _box_sides(camera, positions, radii)
        is_wide = (box >= _LEAST_BOX_SIDE).all(-1)
        geometry = mean * is_wide
        divisor = torch.where(is_wide, is_tracked, tracked_pixels).sum(-1, keepdim=True).clamp_min(1)
        for_camera = torch.where(geometry > 0, geometry * box.prod(-1) * _CAMERA_SCALE / divisor, 0)
        # The lens's gradient is not known sphere by sphere, so it takes the spheres' average factor.
        for_lens = (for_camera * weight).sum(-1, keepdim=True) / weight.sum(-1, keepdim=True).clamp_min(1e-20)
        return (
            of_positions * geometry[..., None],
            of_radii * geometry,
            of_features[..., :-1] * mean[..., None],
            of_opacities * mean,
            _pose_gradient(camera.world_to_camera, positions, of_positions * for_camera[..., None]),
            of_intrinsics * for_lens,
            *[None] * 4,
        )


def _sum_by_sphere(values: Tensor, index: Tensor, count: int) -> Tensor:
    """Sums a value of each listed hit into `[B, N]`."""
    slots = index.flatten(1) + 1  # slot 0 takes the padding
    return values.new_zeros(len(index), count + 1).scatter_add_(1, slots, values.flatten(1))[:, 1:]


def _box_sides(camera: Camera, positions: Tensor, radii: Tensor) -> Tensor:
    """The width and height in pixels of the part of each sphere's box that is in the image, `[B, N, 2]`."""
    centres, radii = poses.transform(camera.world_to_camera, positions), radii[..., None]
    middle, z, reach = centres[..., :2], centres[..., 2:], radii
    if camera.projection == "perspective":
        clearance = (z**2 - radii**2).clamp_min(1e-12)
        middle, reach = middle * z / clearance, radii * (middle**2 + clearance).sqrt() / clearance
    focal, principal = camera.intrinsics[:, None].split(2, -1)
    size = focal.new_tensor([camera.width, camera.height])
    low, high = (((middle + side) * focal + principal).clamp_min(0).minimum(size) for side in (-reach, reach))
    return high.ceil() - low.floor() + 1  # measured: Pulsar's box has a pixel to spare


def _pose_gradient(pose: Tensor, positions: Tensor, of_positions: Tensor) -> Tensor:
    """Moving the camera is moving every sphere the other way."""
    of_centres = (pose[:, None, :3, :3] * of_positions[..., None, :]).sum(-1)
    homogeneous = pad(positions.nan_to_num(0, 0, 0), (0, 1), value=1)
    return pad((of_centres[..., None] * homogeneous[..., None, :]).sum(1), (0, 0, 0, 1))
