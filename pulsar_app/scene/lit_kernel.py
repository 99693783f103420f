"""Lights a frame in one kernel where no gradient is wanted."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from pulsar_app.native import core, placement
from pulsar_app.native.operation import needs_gradient
from pulsar_app.scene.appearance import CHANNELS
from pulsar_app.scene.lit_frame import LitFrame, light_in_torch
from pulsar_app.shading.color import TONE_MAPS
from pulsar_app.shading.environment import albedo_table
from pulsar_app.shading.sources import Source


def light(lit: LitFrame) -> Tensor:
    """`[3, H, W]` over no background."""
    if torch.compiler.is_compiling() or torch._C._is_tracing() or needs_gradient(*_differentiable(lit)):
        return light_in_torch(lit)
    return light_in_kernel(lit)


def light_in_kernel(lit: LitFrame) -> Tensor:
    frame, camera, packed = lit.frame, lit.camera, lit.packed
    starts = {name: channels.start for name, channels in packed.channels.items()}
    picture = frame.image.new_empty(3, *frame.alpha.shape)
    core.light_frame(
        placement(picture),
        frame.image.shape,
        _dense(frame.image, frame.alpha, frame.depth),
        [(*_dense(packed.uniform.get(name)), starts.get(name, -1)) for name in CHANNELS],
        lit.growth,
        (*_dense(camera.world_to_camera, camera.intrinsics), camera.projection == "perspective"),
        ([_described(source) for source in lit.sources], *_dense(albedo_table(picture.device), lit.hidden)),
        (*_dense(lit.gain), -1 if lit.tone_map is None else TONE_MAPS.index(lit.tone_map)),
        picture,
        picture.new_empty(len(lit.sources) * core.light_bytes, dtype=torch.uint8),
    )
    return picture


def _differentiable(lit: LitFrame) -> Iterator[Tensor | None]:
    yield from (lit.frame.image, lit.gain, *lit.packed.uniform.values())  # the image depends on the camera
    for source in lit.sources:
        yield from (source.power, source.aim, *(source.maps or ()))


def _described(source: Source) -> tuple[Any, ...]:
    shadows: tuple[Any, ...] = (None, None, None, 0.0, 0.0)
    if source.shadows is not None:
        camera = source.shadows.camera
        shadows = (*_dense(source.shadows.moments, camera.world_to_camera, camera.intrinsics), camera.near, camera.far)
    maps = [None, None] if source.maps is None else [panorama.permute(1, 2, 0) for panorama in source.maps]
    return int(source.kind), *_dense(source.power, source.aim), shadows, *_dense(*maps)


def _dense(*tensors: Tensor | None) -> list[Tensor | None]:
    return [None if tensor is None else tensor.float().contiguous() for tensor in tensors]
