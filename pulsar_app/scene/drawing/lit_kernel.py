"""Lights a frame in one kernel, and finds its gradients in another."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from pulsar_app import torch_internals
from pulsar_app.native import core, empty, placement
from pulsar_app.native.operation import needs_gradient
from pulsar_app.scene.drawing.lit_frame import LitFrame, light_in_torch
from pulsar_app.shading.environment import albedo_table

# The core's enums by name. A dictionary is quicker to index than an enum is.
_VALUES = dict(core.lighting.ValueName.__members__)
_LIGHT_KINDS = dict(core.lighting.LightKind.__members__)
_TONE_MAPS = dict(core.lighting.ToneMap.__members__)

_FRAME_INPUTS = 3  # a job's first: the image, alpha and depth. Pixels share the others, whose gradients are sums.
_MOST_SHARES = 16  # of those sums, for a CPU's threads. With a panorama among them, each is 13 MB.


def light(lit: LitFrame) -> Tensor:
    """`[3, H, W]` over no background. Tracers, and gradients to the camera, take plain torch."""
    if needs_gradient(lit.camera.world_to_camera, lit.camera.intrinsics):
        return light_in_torch(lit)
    return light_in_kernel(lit) if torch_internals.can_bypass_dispatcher(*_differentiable(lit)) else light_in_torch(lit)


def light_in_kernel(lit: LitFrame) -> Tensor:
    job = _job(lit)
    inputs = job.release_inputs()
    if not needs_gradient(*inputs):
        return _picture(job, inputs)
    record = _record_lighting if torch_internals.can_bypass_dispatcher(*inputs) else _Lighting.apply
    picture: Tensor = record(job, *inputs)
    return picture


def _job(lit: LitFrame) -> Any:
    frame, camera, packed = lit.frame, lit.camera, lit.packed
    job = core.lighting.Job(
        features=frame.image,
        alpha=frame.alpha,
        depth=frame.depth,
        uniform={_VALUES[name]: value for name, value in packed.uniform.items()},
        channels={_VALUES[name]: channels.start for name, channels in packed.channels.items()},
        thickness_scale=lit.growth,
        pose=camera.world_to_camera,
        intrinsics=camera.intrinsics,
        perspective=camera.projection == "perspective",
        albedos=albedo_table(frame.image.device),
        occlusion=None if lit.hidden is None else _as_texture(lit.hidden),
        gain=lit.gain,
        tone_map=_TONE_MAPS[lit.tone_map or "linear"],
    )
    for kind, power, aim, shadows, maps in lit.lights:
        job.add_light(kind=_LIGHT_KINDS[kind], power=power, aim=aim)
        if shadows is not None:
            view = shadows.camera
            lens = {"poses": view.world_to_camera, "intrinsics": view.intrinsics, "near": view.near, "far": view.far}
            job.add_shadow_map(moments=shadows.moments, **lens)
        if maps is not None:
            job.add_panoramas(diffuse=maps.diffuse.permute(1, 2, 0), glossy=maps.glossy.permute(1, 2, 0))
    return job


def _as_texture(plane: Tensor) -> Tensor:
    """The core's look-ups need two texels each way."""
    return plane.expand(1, *(max(side, 2) for side in plane.shape))


def _picture(job: Any, inputs: Sequence[Tensor], radiance: Tensor | None = None) -> Tensor:
    alpha = inputs[1]
    picture, scratch = empty(alpha, 3, *alpha.shape), empty(alpha, job.scratch_bytes, dtype=torch.uint8)
    job.run(placement(alpha), inputs, picture=picture, radiance=radiance, scratch=scratch)
    return picture


class _Lighting(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, job: Any, *inputs: Tensor) -> Tensor:
        ctx.job, radiance = job, empty(inputs[1], 3, *inputs[1].shape)
        picture = _picture(job, inputs, radiance)
        ctx.save_for_backward(radiance, *inputs)
        return picture

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_picture: Tensor) -> tuple[Tensor | None, ...]:
        (radiance, *inputs), is_wanted = ctx.saved_tensors, ctx.needs_input_grad[1:]
        gradients: list[Tensor | None] = [None] * len(inputs)
        for place in range(_FRAME_INPUTS):
            gradients[place] = empty(d_picture, *inputs[place].shape) if is_wanted[place] else None
        learned = [place for place in range(_FRAME_INPUTS, len(inputs)) if is_wanted[place]]
        sizes = [inputs[place].numel() for place in learned]
        shares = min(torch.get_num_threads(), _MOST_SHARES) if d_picture.is_cpu else 1
        sums = empty(d_picture, shares, sum(sizes))
        deterministic = sums.is_cuda and torch.are_deterministic_algorithms_enabled()
        ctx.job.backward(
            placement(sums),
            inputs,
            learned=learned,
            radiance=radiance,
            d_picture=d_picture.contiguous(),
            d_features=gradients[0],
            d_alpha=gradients[1],
            d_depth=gradients[2],
            sums=sums,
            fixed_sums=empty(sums, *sums.shape, dtype=torch.int64) if deterministic else None,
            scratch=empty(sums, ctx.job.scratch_bytes, dtype=torch.uint8),
        )
        if learned:
            for place, total in zip(learned, sums.sum(0).split_with_sizes(sizes), strict=True):
                gradients[place] = total.view(inputs[place].shape)
        return None, *gradients


_record_lighting = torch_internals.direct_apply(_Lighting)


def _differentiable(lit: LitFrame) -> Iterator[Tensor | None]:
    yield from (lit.frame.image, lit.gain, *lit.packed.uniform.values())  # the image depends on the camera
    for prepared in lit.lights:
        yield from (prepared.power, prepared.aim, *(prepared.maps or ()))
