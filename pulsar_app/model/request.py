"""Checks the arguments of a render and turns them into tensors, for the native renderer and the reference alike."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pulsar_app.checks import broadcast_shapes, check_integer, check_same_device, check_tensor
from pulsar_app.model.blends import AlphaBlend, NearestBlend, SoftmaxBlend
from pulsar_app.model.camera import Camera
from pulsar_app.model.spheres import Spheres

MAX_TOP_K = 1024

Background = Tensor | Sequence[float] | None


class Inputs(NamedTuple):
    """The differentiable arguments, on one device and of one dtype. Their leading dimensions broadcast."""

    positions: Tensor  # [..., N, 3]
    radii: Tensor  # [..., N or 1]
    features: Tensor  # [..., N, C]
    opacities: Tensor | None  # [..., N or 1]
    pose: Tensor  # [..., 4, 4]
    intrinsics: Tensor  # [..., 4]
    background: Tensor | None  # [..., H or 1, W or 1, C]

    def batch_shape(self) -> tuple[int, ...]:
        return batch_shape([None if tensor is None else tensor.shape for tensor in self])


INPUT_RANKS = (2, 1, 2, 1, 2, 1, 3)
"""How many trailing dimensions of each input are its own."""


def batch_shape(shapes: Sequence[Sequence[int] | None]) -> tuple[int, ...]:
    """What the leading dimensions of inputs with these shapes broadcast to."""
    names = ("positions", "radii", "features", "opacities", "camera", "camera.intrinsics", "background")
    inputs = zip(names, shapes, INPUT_RANKS, strict=True)
    return broadcast_shapes(**{name: shape[:-rank] for name, shape, rank in inputs if shape is not None})


def checked_inputs(spheres: Any, camera: Any, blend: Any, background: Any, top_k: Any, dtype: torch.dtype) -> Inputs:
    if not isinstance(spheres, Spheres):
        raise TypeError(f"spheres must be a Spheres, got {type(spheres).__name__}")
    if not isinstance(camera, Camera):
        raise TypeError(f"camera must be a Camera, got {type(camera).__name__}")
    if not isinstance(blend, (SoftmaxBlend, AlphaBlend, NearestBlend)):
        raise TypeError(f"blend must be SoftmaxBlend(), AlphaBlend() or NearestBlend(), got {blend!r}")
    check_integer("top_k", top_k, 0, MAX_TOP_K)
    device = spheres.positions.device

    def converted(tensor: Tensor) -> Tensor:
        return tensor if tensor.dtype == dtype and tensor.device == device else tensor.to(device, dtype)

    def per_sphere(value: "Tensor | float") -> Tensor:  # quoted, or torch 2.7 cannot compile it
        if not isinstance(value, Tensor):
            return torch.full((1,), value, dtype=dtype, device=device)
        return converted(value if value.ndim else value[None])

    return Inputs(
        converted(spheres.positions),
        per_sphere(spheres.radii),
        converted(spheres.features),
        None if spheres.opacities is None else per_sphere(spheres.opacities),
        converted(camera.world_to_camera),
        converted(camera.intrinsics),
        None if background is None else converted(_background_image(background, spheres, camera, dtype)),
    )


def _background_image(background: Any, spheres: Spheres, camera: Camera, dtype: torch.dtype) -> Tensor:
    if isinstance(background, (tuple, list)):
        background = torch.tensor(background, dtype=dtype, device=spheres.device)
    channels = spheres.features.shape[-1]
    check_tensor("background", background, channels)
    check_same_device("background", background, "positions", spheres.positions)
    if background.ndim == 1:
        return background[None, None]
    if (
        background.ndim < 3
        or background.shape[-3] not in (1, camera.height)
        or background.shape[-2] not in (1, camera.width)
    ):
        raise ValueError(
            f"background must have shape [{channels}] or [..., {camera.height} or 1, {camera.width} or 1, {channels}], "
            f"got {list(background.shape)}"
        )
    return background
