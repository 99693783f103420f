"""The renderer's three torch operations: forward, backward and hits.

Each takes the tensors of `Inputs` and then the fields of `Settings`. For the other two, the forward pass can keep its
sorted lists and a few numbers for each pixel. Every size follows from the inputs' shapes, so graphs can hold them all.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from pulsar_app import native
from pulsar_app.model.request import Inputs
from pulsar_app.native.operation import keep, kept, operation
from pulsar_app.rendering.job import Job, Settings
from pulsar_app.rendering.layout import gradient_layout, list_bytes

_core = native.core.rendering

_SCHEMA_TYPES = {Tensor: "Tensor", Tensor | None: "Tensor?", int: "SymInt", float: "float", str: "str", bool: "bool"}
_FIELDS = Inputs.__annotations__ | Settings.__annotations__
_REQUEST = ", ".join(f"{_SCHEMA_TYPES[kind]} {name}" for name, kind in _FIELDS.items())
_INPUT_COUNT, _REQUEST_LENGTH = len(Inputs._fields), len(_FIELDS)
_BACKGROUND = Inputs._fields.index("background")  # the core differentiates the inputs before it
_NO_GRADIENTS = dict.fromkeys(Inputs._fields)


def _job(arguments: tuple[Any, ...]) -> Job:
    return Job(arguments[:_INPUT_COUNT], arguments[_INPUT_COUNT:_REQUEST_LENGTH])


def _fake_request(arguments: Sequence[Any]) -> tuple[Inputs, Settings, tuple[int, ...]]:
    """The last is the shape of the pixels."""
    inputs, settings = Inputs(*arguments[:_INPUT_COUNT]), Settings(*arguments[_INPUT_COUNT:_REQUEST_LENGTH])
    return inputs, settings, (*inputs.batch_shape(), settings.height, settings.width)


def _forward(*arguments: Any) -> tuple[Tensor | None, ...]:
    job, saved, lists = _job(arguments), None, None
    allocate, layout = job.allocate, job.layout
    image, alpha, depth = allocate(*layout.image), allocate(*layout.plane), allocate(*layout.plane)
    if arguments[-1]:
        saved, lists = allocate(*layout.saved), job.scratch(layout.list_bytes)
    job.forward(_core.Frame(image=image, alpha=alpha, depth=depth, saved=saved), lists)
    return image, alpha, depth, saved, lists


def _fake_forward(*arguments: Any) -> tuple[Tensor | None, ...]:
    inputs, settings, pixels = _fake_request(arguments)
    empty, channels = inputs.features.new_empty, 3 if settings.harmonics else inputs.features.shape[-1]
    frame = empty(*pixels, channels), empty(pixels), empty(pixels)
    if not arguments[-1]:
        return *frame, None, None
    room = list_bytes(math.prod(pixels[:-2]), inputs.positions.shape[-2], settings.height, settings.width)
    return *frame, empty(*pixels, _core.saved_pixel_words, dtype=torch.int32), empty(room, dtype=torch.uint8)


def _backward(*arguments: Any) -> list[Tensor]:
    """The gradients of the wanted inputs."""
    job = _job(arguments)
    image, alpha, depth, saved, lists, *upstream, wanted = arguments[_REQUEST_LENGTH:]
    summed, arrays, to_sum = gradient_layout(job.layout, tuple(wanted))
    gradients = {name: job.allocate(*array) for name, array in arrays.items()}
    if 0 in job.layout.pixels and "features" in gradients:
        gradients["features"].zero_()
    of_image, of_alpha, of_depth = [None if gradient is None else gradient.contiguous() for gradient in upstream]
    job.backward(
        _core.Frame(image=image, alpha=alpha, depth=depth, saved=saved),
        lists,
        _core.FrameGradients(image=of_image, alpha=of_alpha, depth=of_depth),
        _core.Gradients(**(_NO_GRADIENTS | gradients)),
        summed,
    )
    for name, shape in to_sum.items():
        gradients[name] = gradients[name].sum_to_size(shape)
    return list(gradients.values())


def _fake_backward(*arguments: Any) -> list[Tensor]:
    return [tensor.new_empty(tensor.shape) for tensor, want in zip(arguments, arguments[-1], strict=False) if want]


def _hits(*arguments: Any) -> tuple[Tensor, ...]:
    job, (saved, lists, top_k) = _job(arguments), arguments[_REQUEST_LENGTH:]
    index, weight, depth, count, farthest_front = outputs = _empty_hits(arguments[0], job.layout.pixels, top_k)
    out = _core.HitLists(
        top_k=top_k, index=index, weight=weight, depth=depth, count=count, farthest_front=farthest_front
    )
    job.hits(saved, lists, out)
    return outputs


def _empty_hits(like: Tensor, pixels: Sequence[int], top_k: int) -> tuple[Tensor, ...]:
    """Index, weight and depth; then each pixel's number of hits and the largest front among them."""
    shape = (*pixels, top_k)
    return like.new_empty(shape, dtype=torch.int64), *map(like.new_empty, (shape, shape, pixels, pixels))


def _fake_hits(*arguments: Any) -> tuple[Tensor, ...]:
    return _empty_hits(arguments[0], _fake_request(arguments)[2], arguments[-1])


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    ctx.settings = Settings(*inputs[_INPUT_COUNT:_REQUEST_LENGTH])
    if not inputs[-1] or ctx.settings.harmonics:
        raise ValueError("a render that needs gradients must keep its lists, and take colours in place of harmonics")
    keep(ctx, inputs[:_INPUT_COUNT], output)
    ctx.set_materialize_grads(False)


def _differentiate(ctx: Any, of_image: Tensor | None, of_alpha: Any, of_depth: Any, *_: Any) -> tuple[Any, ...]:
    saved, needs = kept(ctx), ctx.needs_input_grad
    inputs, outputs, wanted = saved[:_INPUT_COUNT], saved[_INPUT_COUNT:], needs[:_BACKGROUND]
    computed = backward(*inputs, *ctx.settings, *outputs, of_image, of_alpha, of_depth, wanted) if any(wanted) else ()
    remaining = iter(computed)
    gradients = [next(remaining) if want else None for want in wanted] + [None] * (len(needs) - len(wanted))
    if needs[_BACKGROUND] and of_image is not None:
        gradients[_BACKGROUND] = (of_image * (1 - outputs[1][..., None])).sum_to_size(inputs[_BACKGROUND].shape)
    return tuple(gradients)


forward = operation(
    "render",
    _forward,
    _fake_forward,
    _save,
    _differentiate,
    schema=f"({_REQUEST}, bool keep) -> (Tensor, Tensor, Tensor, Tensor?, Tensor?)",
)
backward = operation(
    "render_backward",
    _backward,
    _fake_backward,
    schema=f"({_REQUEST}, Tensor image, Tensor alpha, Tensor depth, Tensor saved, Tensor lists, "
    "Tensor? of_image, Tensor? of_alpha, Tensor? of_depth, bool[] wanted) -> Tensor[]",
)
hits = operation(
    "render_hits",
    _hits,
    _fake_hits,
    schema=f"({_REQUEST}, Tensor saved, Tensor lists, int top_k) -> (Tensor, Tensor, Tensor, Tensor, Tensor)",
)
