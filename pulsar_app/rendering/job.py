"""A render as the core takes it."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pulsar_app import native, torch_internals
from pulsar_app.model.request import Inputs
from pulsar_app.rendering.layout import Layout, layout_of

_core = native.core.rendering


class Settings(NamedTuple):
    """The arguments of a render that are not tensors."""

    height: int
    width: int
    projection: str  # "perspective", "radial" or "orthographic"
    near: float
    far: float
    blend: str  # "softmax", "alpha" or "nearest"
    gamma: float
    tolerance: float
    background_depth: float
    antialiased: bool
    harmonics: bool  # the features are harmonics, [..., N, terms * 3]


class Job:
    """Calls the core on one render's inputs, and allocates on their device. Small renders wait for little but this."""

    def __init__(self, inputs: Sequence[Any], settings: tuple[Any, ...]) -> None:
        """Takes the fields of `Inputs` and of `Settings`."""
        self._placement, self.allocate = native.placement(inputs[0]), torch_internals.allocator(inputs[0])
        layout, own_settings = _plan(tuple([None if tensor is None else tensor.shape for tensor in inputs]), settings)
        self.layout = layout
        # The core only points to these.
        self._inputs = [None if tensor is None else tensor.contiguous() for tensor in inputs]
        for number, shape in layout.expansions.items():
            self._inputs[number] = inputs[number].expand(shape).contiguous()
        positions, radii, scales, rotations, features, opacities, pose, intrinsics, background, depth_limit = (
            self._inputs
        )
        pointers = _core.Inputs(
            positions=positions,
            radii=radii,
            scales=scales,
            rotations=rotations,
            features=features,
            opacities=opacities,
            pose=pose,
            intrinsics=intrinsics,
            background=background,
            depth_limit=depth_limit,
        )
        self._job = _core.Job(layout.sizes, own_settings, layout.broadcasts, pointers)

    def scratch(self, size: int) -> Tensor:
        return self.allocate((size,), (1,), torch.uint8)

    def forward(self, frame: Any, lists: Tensor | None) -> None:
        if 0 not in self.layout.batch:
            self._job.forward(self._placement, self.scratch, frame, lists)

    def hits(self, saved: Tensor, lists: Tensor, out: Any) -> None:
        if 0 not in self.layout.batch:
            self._job.hits(self._placement, saved, lists, out)

    def backward(self, frame: Any, lists: Tensor, upstream: Any, gradients: Any, summed: bool) -> None:
        if 0 not in self.layout.batch:
            deterministic = torch.are_deterministic_algorithms_enabled()
            self._job.backward(self._placement, self.scratch, frame, lists, upstream, gradients, summed, deterministic)


@functools.lru_cache(maxsize=256)
def _plan(shapes: tuple[Any, ...], fields: tuple[Any, ...]) -> tuple[Layout, Any]:
    """The layout, and the core's Settings."""
    named, settings = dict(zip(Inputs._fields, shapes, strict=True)), Settings(*fields)
    return layout_of(shapes, settings.height, settings.width, settings.harmonics), _core.Settings(
        primitive=_core.Primitive.gaussian if named["radii"] is None else _core.Primitive.sphere,
        antialiased=settings.antialiased,
        harmonic_terms=named["features"][-1] // 3 if settings.harmonics else 0,
        projection=_core.Projection[settings.projection],
        near=settings.near,
        far=settings.far,
        blend=_core.Blend[settings.blend],
        gamma=settings.gamma,
        tolerance=settings.tolerance,
        background_depth=settings.background_depth,
    )
