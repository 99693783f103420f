"""The physically based surface model, as one fused operation."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from pulsar_app.checks import broadcast_shapes, check_choice, check_number, check_same_device, check_tensor
from pulsar_app.native import core, placement
from pulsar_app.native.operation import operation

_MOST_LEADING_DIMENSIONS: int = core.bsdf_most_axes
_Gradients = tuple[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor]


def pbr_bsdf(
    kd: Tensor,
    arm: Tensor,
    pos: Tensor,
    nrm: Tensor,
    view_pos: Tensor,
    light_pos: Tensor,
    min_roughness: float = 0.08,
    bsdf: str = "lambert",
) -> Tensor:
    """The light that a surface sends to `view_pos` from a unit light at `light_pos`, as float32 [..., 3].

    Every tensor is [..., 3], and the leading dimensions broadcast. `kd` is the linear base colour and `arm` holds
    specular attenuation, perceptual roughness and metalness. The normal `nrm` is used as given. `bsdf` names the
    diffuse lobe, "lambert" or "frostbite". The result includes the cosine at the light, and no falloff.
    """
    tensors = kd, arm, pos, nrm, view_pos, light_pos
    if _are_alike(tensors):
        leading = tuple(kd.shape)[:-1]
    else:
        leading = _check_and_broadcast(kd=kd, arm=arm, pos=pos, nrm=nrm, view_pos=view_pos, light_pos=light_pos)
        tensors = kd.float(), arm.float(), pos.float(), nrm.float(), view_pos.float(), light_pos.float()
    if len(leading) > _MOST_LEADING_DIMENSIONS:
        raise ValueError(f"tensors may have up to {_MOST_LEADING_DIMENSIONS} leading dimensions, got {list(leading)}")
    check_number("min_roughness", min_roughness, 0, 1)
    check_choice("bsdf", bsdf, ("lambert", "frostbite"))
    return _bsdf(*tensors, leading, float(min_roughness), bsdf == "frostbite")


def _are_alike(tensors: Sequence[Any]) -> bool:
    """Whether all are float32 [..., 3] of one shape and device. On small images, the full checks outlast the kernel."""
    if not isinstance(tensors[0], Tensor):
        return False
    shape, device = tensors[0].shape, tensors[0].device
    return tuple(shape)[-1:] == (3,) and all(
        isinstance(t, Tensor) and t.dtype is torch.float32 and t.shape == shape and t.device == device for t in tensors
    )


def _check_and_broadcast(**tensors: Tensor) -> tuple[int, ...]:
    for name, tensor in tensors.items():
        check_tensor(name, tensor, 3)
        check_same_device(name, tensor, "kd", tensors["kd"])
    return broadcast_shapes(**{name: tuple(tensor.shape)[:-1] for name, tensor in tensors.items()})


def _strided(*tensors: Tensor) -> list[tuple[int, Sequence[int], Sequence[int]]]:
    return [(tensor.data_ptr(), tensor.shape, tensor.stride()) for tensor in tensors]


def _empty_values(kd: Tensor, *others: Any) -> Tensor:
    *_, leading, _, _ = others
    return kd.new_empty((*leading, 3))


def _values(
    kd: Tensor,
    arm: Tensor,
    pos: Tensor,
    nrm: Tensor,
    view_pos: Tensor,
    light_pos: Tensor,
    leading: Sequence[int],
    min_roughness: float,
    frostbite: bool,
) -> Tensor:
    values = kd.new_empty((*leading, 3))
    inputs = _strided(kd, arm, pos, nrm, view_pos, light_pos)
    core.bsdf(placement(kd), leading, inputs, min_roughness, frostbite, values)
    return values


def _empty_gradients(d_values: Tensor, wanted: Sequence[bool], *others: Any) -> Any:
    dense = torch.contiguous_format
    return tuple([torch.empty_like(d_values, memory_format=dense) if w else d_values.new_empty(0) for w in wanted])


def _gradients(
    d_values: Tensor,
    wanted: Sequence[bool],
    kd: Tensor,
    arm: Tensor,
    pos: Tensor,
    nrm: Tensor,
    view_pos: Tensor,
    light_pos: Tensor,
    min_roughness: float,
    frostbite: bool,
) -> _Gradients:
    """One gradient for each point, before any sum over broadcast dimensions."""
    gradients = _empty_gradients(d_values, wanted)
    inputs = _strided(kd, arm, pos, nrm, view_pos, light_pos, d_values)
    core.bsdf_gradients(placement(kd), d_values.shape[:-1], inputs, min_roughness, frostbite, gradients)
    return gradients


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:6])
    ctx.options = inputs[7:]


def _backward(ctx: Any, d_values: Tensor) -> tuple[Tensor | None, ...]:
    tensors, wanted = ctx.saved_tensors, ctx.needs_input_grad[:6]
    gradients = _bsdf_backward(d_values, wanted, *tensors, *ctx.options)
    # Autograd sums each gradient down to the shape of its input.
    return *(d if is_wanted else None for d, is_wanted in zip(gradients, wanted, strict=True)), None, None, None


_bsdf = operation("pbr_bsdf", _values, _empty_values, _save, _backward)
_bsdf_backward = operation("pbr_bsdf_backward", _gradients, _empty_gradients)
