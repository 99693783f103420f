"""Lights a frame in one kernel, and finds its gradients in another."""

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pulsar_app import torch_internals
from pulsar_app.native import core, placement
from pulsar_app.native.operation import keep, kept, needs_gradient
from pulsar_app.scene.drawing.lit_frame import LitFrame, light_in_torch
from pulsar_app.shading.environment import albedo_table

# The core's enums by name. A dictionary is quicker to index than an enum is.
_VALUES = dict(core.lighting.ValueName.__members__)
_LIGHT_KINDS = dict(core.lighting.LightKind.__members__)
_TONE_MAPS = dict(core.lighting.ToneMap.__members__)

_MOST_SHARES = 16  # of the summed gradients on a CPU. With a panorama among them, each is 13 MB.


def light(lit: LitFrame) -> Tensor:
    """`[3, H, W]` over no background. Tracers, and gradients to the camera, take plain torch."""
    if needs_gradient(lit.camera.world_to_camera, lit.camera.intrinsics):
        return light_in_torch(lit)
    return light_in_kernel(lit) if torch_internals.can_bypass_dispatcher(*_differentiable(lit)) else light_in_torch(lit)


def light_in_kernel(lit: LitFrame) -> Tensor:
    tensors: list[Tensor] = []
    plan = _planned(lit, tensors)
    if not needs_gradient(*tensors):
        return _picture(plan, tensors)
    record = _record_lighting if torch_internals.can_bypass_dispatcher(*tensors) else _Lighting.apply
    picture: Tensor = record(plan, *tensors)
    return picture


class _Input(NamedTuple):
    """A tensor's place in the list that goes with a plan. The frame's image, alpha and depth come first."""

    place: int
    is_parameter: bool  # pixels share it, so its gradient is a sum over them


_Plan = list[tuple[str, dict[str, Any]]]  # the calls that build the core's job, with no tensor in their arguments


def _planned(lit: LitFrame, tensors: list[Tensor]) -> _Plan:
    """Appends to `tensors`. They stay out of the plan so that autograd alone decides how long they live."""

    def listed(tensor: Tensor | None, *, is_parameter: bool = False) -> _Input | None:
        if tensor is None:
            return None
        tensors.append(tensor)
        return _Input(len(tensors) - 1, is_parameter)

    parameter = functools.partial(listed, is_parameter=True)
    frame, camera, packed = lit.frame, lit.camera, lit.packed
    job = {
        "features": listed(frame.image),
        "alpha": listed(frame.alpha),
        "depth": listed(frame.depth),
        "uniform": {_VALUES[name]: parameter(value) for name, value in packed.uniform.items()},
        "channels": {_VALUES[name]: channels.start for name, channels in packed.channels.items()},
        "thickness_scale": lit.growth,
        "pose": listed(camera.world_to_camera),
        "intrinsics": listed(camera.intrinsics),
        "perspective": camera.projection == "perspective",
        "albedos": listed(albedo_table(frame.image.device)),
        "occlusion": listed(None if lit.hidden is None else _as_texture(lit.hidden)),
        "gain": parameter(lit.gain),
        "tone_map": _TONE_MAPS[lit.tone_map or "linear"],
    }
    plan: _Plan = [("Job", job)]
    for kind, power, aim, shadows, maps in lit.lights:
        plan.append(("add_light", {"kind": _LIGHT_KINDS[kind], "power": parameter(power), "aim": parameter(aim)}))
        if shadows is not None:
            view = shadows.camera
            lens = {"poses": listed(view.world_to_camera), "intrinsics": listed(view.intrinsics)}
            plan.append(
                ("add_shadow_map", {"moments": listed(shadows.moments), "near": view.near, "far": view.far} | lens)
            )
        if maps is not None:
            diffuse, glossy = (parameter(panorama.permute(1, 2, 0)) for panorama in maps)
            plan.append(("add_panoramas", {"diffuse": diffuse, "glossy": glossy}))
    return plan


def _as_texture(plane: Tensor) -> Tensor:
    """The core's look-ups need two texels each way."""
    return plane.expand(1, *(max(side, 2) for side in plane.shape))


def _job(plan: _Plan, tensors: Sequence[Tensor], starts: Mapping[int, int]) -> Any:
    """`starts` says where the wanted parameters' gradients lie among the sums, by their places in `tensors`."""

    def filled(arguments: dict[Any, Any]) -> dict[Any, Any]:
        values = arguments.copy()
        for key, value in arguments.items():
            if type(value) is _Input:
                tensor = tensors[value.place]
                tensor = (tensor if tensor.dtype is torch.float32 else tensor.float()).contiguous()
                values[key] = (tensor, starts.get(value.place, -1)) if value.is_parameter else tensor
            elif type(value) is dict:
                values[key] = filled(value)
        return values

    job = core.lighting.Job(**filled(plan[0][1]))
    for method, arguments in plan[1:]:
        getattr(job, method)(**filled(arguments))
    return job


def _picture(plan: _Plan, tensors: Sequence[Tensor]) -> Tensor:
    job, alpha = _job(plan, tensors, {}), tensors[1]
    picture = alpha.new_empty(3, *alpha.shape)
    job.run(placement(alpha), picture=picture, scratch=alpha.new_empty(job.scratch_bytes, dtype=torch.uint8))
    return picture


class _Lighting(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, plan: _Plan, *tensors: Tensor) -> Tensor:
        ctx.plan = plan
        keep(ctx, tensors)
        return _picture(plan, tensors)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_picture: Tensor) -> tuple[Tensor | None, ...]:
        tensors, is_wanted = kept(ctx), ctx.needs_input_grad[1:]
        learned = [place for place in range(3, len(tensors)) if is_wanted[place]]
        sizes = [tensors[place].numel() for place in learned]
        job = _job(ctx.plan, tensors, dict(zip(learned, itertools.accumulate(sizes, initial=0), strict=False)))
        d_frame: list[Tensor | None] = [None] * 3
        if any(is_wanted[:3]):  # the kernel writes to all three or to none
            makers = [d_picture.new_zeros if wanted else d_picture.new_empty for wanted in is_wanted[:3]]
            d_frame = [make(plane.shape) for make, plane in zip(makers, tensors, strict=False)]
        sums = d_picture.new_zeros(min(torch.get_num_threads(), _MOST_SHARES) if d_picture.is_cpu else 1, sum(sizes))
        deterministic = sums.is_cuda and torch.are_deterministic_algorithms_enabled()
        job.backward(
            placement(sums),
            d_picture=d_picture.contiguous(),
            d_features=d_frame[0],
            d_alpha=d_frame[1],
            d_depth=d_frame[2],
            sums=sums,
            fixed_sums=torch.empty_like(sums, dtype=torch.int64) if deterministic else None,
            scratch=sums.new_empty(job.scratch_bytes, dtype=torch.uint8),
        )
        gradients = [d_frame[place] if place < 3 and wanted else None for place, wanted in enumerate(is_wanted)]
        for place, total in zip(
            learned, (sums[0] if len(sums) == 1 else sums.sum(0)).split_with_sizes(sizes), strict=True
        ):
            gradients[place] = total.view(tensors[place].shape)
        return None, *gradients


_record_lighting = torch_internals.direct_apply(_Lighting)


def _differentiable(lit: LitFrame) -> Iterator[Tensor | None]:
    yield from (lit.frame.image, lit.gain, *lit.packed.uniform.values())  # the image depends on the camera
    for prepared in lit.lights:
        yield from (prepared.power, prepared.aim, *(prepared.maps or ()))
