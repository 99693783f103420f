"""The physically based surface model, as one fused operation."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from pulsar_app import torch_internals
from pulsar_app.checks import broadcast_shapes, check_choice, check_number, check_same_device, check_tensor
from pulsar_app.native import core, placement
from pulsar_app.native.operation import operation

_MAX_LEADING_DIMENSIONS: int = core.shading.bsdf_max_axes
_DIFFUSE_LOBES = {lobe.name: lobe for lobe in core.shading.DiffuseLobe}
_DIFFUSE_NAMES = tuple(_DIFFUSE_LOBES)
_NAMES: tuple[str, ...] = tuple(core.shading.bsdf_inputs)
_INPUT_COUNT = len(_NAMES)
_TENSORS = ", ".join(f"Tensor {name}" for name in _NAMES)
_OPTIONS = "float min_roughness, str diffuse"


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
    check_number("min_roughness", min_roughness, 0, 1)
    check_choice("bsdf", bsdf, _DIFFUSE_NAMES)
    return _bsdf(kd, arm, pos, nrm, view_pos, light_pos, float(min_roughness), bsdf)


def _checked_shape(*arguments: Any) -> tuple[int, ...]:
    named = dict(zip(_NAMES, arguments[: len(_NAMES)], strict=True))
    for name, tensor in named.items():
        check_tensor(name, tensor, 3)
        check_same_device(name, tensor, "kd", arguments[0])
    leading = broadcast_shapes(**{name: tuple(tensor.shape)[:-1] for name, tensor in named.items()})
    if len(leading) > _MAX_LEADING_DIMENSIONS:
        raise ValueError(f"tensors may have up to {_MAX_LEADING_DIMENSIONS} leading dimensions, got {list(leading)}")
    return *leading, 3


def _as_float32(tensors: Sequence[Any]) -> list[Tensor]:
    """For tensors that the core has turned down. It sees them first, since these checks outlast a small kernel."""
    _checked_shape(*tensors)
    converted = [tensor.float() for tensor in tensors]
    if all(new is old for new, old in zip(converted, tensors, strict=True)):
        raise TypeError("pbr_bsdf takes ordinary dense tensors, which must still broadcast in the backward pass")
    return converted


def _values(*arguments: Any) -> Tensor:
    *tensors, min_roughness, diffuse = arguments
    values = core.shading.bsdf(
        placement(tensors[0]),
        torch_internals.allocator(tensors[0]),
        tensors,
        min_roughness=min_roughness,
        diffuse=_DIFFUSE_LOBES[diffuse],
    )
    return _values(*_as_float32(tensors), min_roughness, diffuse) if values is None else values


def _fake_values(*arguments: Any) -> Tensor:
    return arguments[0].new_empty(_checked_shape(*arguments), dtype=torch.float32)


def _gradients(*arguments: Any) -> tuple[Tensor | None, ...]:
    """At every point. Autograd sums each down to the shape of its input, and gives it that one's dtype."""
    *tensors, min_roughness, diffuse, wanted = arguments
    gradients = core.shading.bsdf_gradients(
        placement(tensors[0]),
        torch_internals.allocator(tensors[0]),
        tensors,
        min_roughness=min_roughness,
        diffuse=_DIFFUSE_LOBES[diffuse],
        wanted=wanted,
    )
    return _gradients(*_as_float32(tensors), min_roughness, diffuse, wanted) if gradients is None else gradients


def _fake_gradients(*arguments: Any) -> tuple[Tensor | None, ...]:
    d_values, wanted = arguments[_INPUT_COUNT], arguments[-1]
    return tuple(d_values.new_empty(d_values.shape) if want else None for want in wanted)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:_INPUT_COUNT])  # no need for `keep`: the core reads their shapes again
    ctx.options = inputs[_INPUT_COUNT:]


def _backward(ctx: Any, d_values: Tensor) -> tuple[Tensor | None, ...]:
    return *_bsdf_backward(*ctx.saved_tensors, d_values, *ctx.options, ctx.needs_input_grad[:_INPUT_COUNT]), None, None


_bsdf = operation(
    "pbr_bsdf",
    _values,
    _fake_values,
    _save,
    _backward,
    schema=f"({_TENSORS}, {_OPTIONS}) -> Tensor",
    check=_checked_shape,
)
_bsdf_backward = operation(
    "pbr_bsdf_backward",
    _gradients,
    _fake_gradients,
    schema=f"({_TENSORS}, Tensor d_values, {_OPTIONS}, bool[] wanted) -> ({', '.join(['Tensor?'] * _INPUT_COUNT)})",
)
