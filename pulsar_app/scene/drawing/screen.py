"""The passes over a whole picture, each as a kernel or two. Tracers take their twins in plain torch."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from pulsar_app import torch_internals
from pulsar_app.model.camera import Camera
from pulsar_app.native import core, empty, placement
from pulsar_app.native.operation import needs_gradient
from pulsar_app.scene.drawing.compositing import Planes
from pulsar_app.shading import occlusion
from pulsar_app.shading.ground import Ground


def ambient_occlusion(
    depth: Tensor, camera: Camera, strength: float, thickness: float, *, side: int, pairs: int
) -> Tensor:
    """`occlusion.ambient_occlusion`, times `strength`."""
    small, step = occlusion.sparse_pixels(depth, side)
    if small.numel() == 0 or not torch_internals.can_bypass_dispatcher(depth, camera.intrinsics):
        return strength * occlusion.ambient_occlusion(depth, camera, thickness, side=side, pairs=pairs)
    hidden = empty(depth, *small.shape)
    core.screen.ambient_occlusion(
        placement(depth),
        depth=small,
        intrinsics=camera.intrinsics.contiguous(),
        perspective=camera.projection == "perspective",
        thickness=thickness,
        step=step,
        pairs=pairs,
        taps=occlusion.tap_pattern(min(small.shape), pairs, depth.device),
        strength=strength,
        scratch=empty(depth, *small.shape),
        hidden=hidden,
    )
    return hidden


def eye_dome(depth: Tensor, camera: Camera, strength: float, thickness: float) -> Tensor:
    """`occlusion.eye_dome`."""
    if not torch_internals.can_bypass_dispatcher(depth, camera.intrinsics):
        return occlusion.eye_dome(depth, camera, strength, thickness)
    factor = empty(depth, *depth.shape)
    core.screen.eye_dome(
        placement(depth),
        depth=depth,
        intrinsics=camera.intrinsics.contiguous(),
        perspective=camera.projection == "perspective",
        thickness=thickness,
        step=occlusion.eye_dome_step(depth),
        strength=strength,
        factor=factor,
    )
    return factor


def floor_brightness(
    ground: Ground, shadow: Tensor, camera: Camera, size: tuple[int, int], fade: Tensor | None, *, linear: bool
) -> Tensor:
    """`Ground.brightness`."""
    if not torch_internals.can_bypass_dispatcher(camera.world_to_camera, camera.intrinsics):
        return ground.brightness(shadow, camera, size, fade, linear=linear)
    brightness = empty(shadow, *size)
    core.screen.floor_brightness(
        placement(shadow),
        centre=ground.centre,
        axes=ground.axes,
        half_width=ground.half_width,
        shadow=shadow,
        pose=camera.world_to_camera.contiguous(),
        intrinsics=camera.intrinsics.contiguous(),
        perspective=camera.projection == "perspective",
        height=camera.height,
        width=camera.width,
        fade=fade,
        linear=linear,
        brightness=brightness,
    )
    return brightness


def shrunk(planes: Planes, samples: int) -> Planes:
    """`Planes.shrunk`."""
    if not torch_internals.can_bypass_dispatcher(*planes):
        return planes.shrunk(samples)
    return Planes(*_record_shrinking(*planes, samples)) if needs_gradient(*planes) else _shrunk(*planes, samples)


def _shrunk(image: Tensor, alpha: Tensor, depth: Tensor, samples: int) -> Planes:
    size = [side // samples for side in alpha.shape]
    small = Planes(empty(alpha, 3, *size), empty(alpha, *size), empty(alpha, *size))
    core.screen.shrink(
        placement(alpha),
        image=image,
        alpha=alpha,
        depth=depth,
        samples=samples,
        small_image=small.image,
        small_alpha=small.alpha,
        small_depth=small.depth,
    )
    return small


class _Shrinking(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, image: Tensor, alpha: Tensor, depth: Tensor, samples: int) -> tuple[Tensor, ...]:
        ctx.samples = samples
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(alpha, depth)
        return tuple(_shrunk(image, alpha, depth, samples))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_image: Tensor | None, d_alpha: Tensor | None, d_depth: Tensor | None) -> Any:
        alpha, depth = ctx.saved_tensors
        gradients = {
            "d_image": None if d_image is None else empty(alpha, 3, *alpha.shape),
            "d_alpha": None if d_alpha is None and d_depth is None else empty(alpha, *alpha.shape),
            "d_depth": None if d_depth is None else empty(alpha, *alpha.shape),
        }
        core.screen.shrink_backward(
            placement(alpha),
            alpha=alpha,
            depth=depth,
            samples=ctx.samples,
            d_small_image=d_image,
            d_small_alpha=d_alpha,
            d_small_depth=d_depth,
            **gradients,
        )
        return *gradients.values(), None


_record_shrinking = torch_internals.direct_apply(_Shrinking)


def finished(planes: Planes, behind: Tensor | None, *, clamped: bool) -> Tensor:
    """`Planes.finished`."""
    image, alpha, _ = planes
    if not torch_internals.can_bypass_dispatcher(image, alpha, behind):
        return planes.finished(behind, clamped=clamped)
    finish = _record_finishing if needs_gradient(image, alpha, behind) else _finished
    return finish(image, alpha, behind, clamped)


def _finished(
    image: Tensor, alpha: Tensor, behind: Tensor | None, clamped: bool, is_free: Tensor | None = None
) -> Tensor:
    picture = empty(alpha, *alpha.shape, 3)
    core.screen.finish(
        placement(alpha), image=image, alpha=alpha, behind=behind, clamped=clamped, picture=picture, is_free=is_free
    )
    return picture


class _Finishing(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, image: Tensor, alpha: Tensor, behind: Tensor | None, clamped: bool) -> Tensor:
        _, wants_alpha, wants_behind, _ = ctx.needs_input_grad
        is_free = empty(alpha, *alpha.shape, 3, dtype=torch.bool)
        ctx.save_for_backward(is_free, alpha if wants_behind else None, behind if wants_alpha else None)
        return _finished(image, alpha, behind, clamped, is_free)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_picture: Tensor) -> Any:
        is_free, alpha, behind = ctx.saved_tensors
        d_image = empty(d_picture, 3, *d_picture.shape[:2])
        core.screen.finish_backward(
            placement(d_image), d_picture=d_picture.contiguous(), is_free=is_free, d_image=d_image
        )
        d_alpha = None if behind is None else -(d_image * behind).sum(0)
        d_behind = None if alpha is None else d_image * (1 - alpha)  # autograd sums it to its input's shape
        return d_image, d_alpha, d_behind, None


_record_finishing: Callable[..., Tensor] = torch_internals.direct_apply(_Finishing)
