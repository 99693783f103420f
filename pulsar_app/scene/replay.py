"""Replays a kept scene's frames with gradients on a GPU, where the host takes longer over a small one than the GPU."""

import copy
import warnings
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from pulsar_app import torch_internals
from pulsar_app.model.camera import Camera
from pulsar_app.model.frame import Frame
from pulsar_app.native.operation import needs_gradient
from pulsar_app.points.cloud import PointCloud, point_fields
from pulsar_app.scene.description.fields import copied
from pulsar_app.scene.description.scene import SceneDescription
from pulsar_app.scene.drawing.renderer import Renderer
from pulsar_app.scene.memo import copy_results
from pulsar_app.scene.recording import Recording, can_record, can_replay, record
from pulsar_app.scene.resolved.scene import resolve
from pulsar_app.shading.vectors import on_device

_FRAMES_BEFORE_RECORDING = 32  # which lose about as much time as a recording takes


class Replayer:
    """For one scene, which must not change but for what its renderer reads in place. `tensors` are all the scene's."""

    def __init__(self, tensors: Sequence[Tensor], device: torch.device) -> None:
        self._device = device
        self._learned = list({id(tensor): tensor for tensor in tensors if tensor.requires_grad}.values())
        self._recording: Recording | None = None
        self._recorded: Hashable = None
        self._last_request: Hashable = None
        self._repeats = 0

    def draw(self, scene: SceneDescription, camera: Camera, output: str) -> Frame | None:
        """The frame, or None if it is to be drawn in the usual way."""
        view = camera.world_to_camera, camera.intrinsics
        if needs_gradient(*view) or not torch_internals.can_bypass_dispatcher(*view) or not can_replay():
            return None
        request = self._request(camera, output)
        self._repeats = self._repeats + 1 if request == self._last_request else 0
        self._last_request = request
        if request != self._recorded:
            if self._repeats < _FRAMES_BEFORE_RECORDING or not can_record():
                return None
            self._recording, self._recorded = None, request  # frees its memory first
            try:
                self._recording = self._record(scene, camera, output)
            except RuntimeError as error:
                warnings.warn(f"could not record a CUDA graph, so frames will be slower: {error}", stacklevel=1)
        if self._recording is None or not self._recording.is_free:
            return None
        image, alpha, depth, *behind = self._recording.replay(view, self._learned)
        return Frame(image, alpha, depth, background=behind[0] if behind else None)

    def _request(self, camera: Camera, output: str) -> Hashable:
        """All that a recording is fixed to."""
        lens = [value.shape if isinstance(value, Tensor) else value for value in vars(camera).values()]
        stream = torch_internals.current_stream(self._device.index)
        return *lens, output, stream, torch.are_deterministic_algorithms_enabled()

    def _record(self, scene: SceneDescription, camera: Camera, output: str) -> Recording | None:
        leaves = {id(tensor): tensor.detach().requires_grad_() for tensor in self._learned}
        renderer = Renderer(resolve(_twin_of(scene, leaves)))

        def pictures(pose: Tensor, intrinsics: Tensor) -> list[Tensor]:
            renderer.begin_graph()
            frame = renderer.draw_views(replace(camera, world_to_camera=pose, intrinsics=intrinsics), output)
            # Nothing that is learned moves these two, so their gradients need not be followed.
            ends = [plane.detach().requires_grad_(plane.requires_grad) for plane in (frame.alpha, frame.depth)]
            return [frame.image, *ends, *([] if frame.background is None else [frame.background])]

        view = [on_device(tensor, self._device).clone() for tensor in (camera.world_to_camera, camera.intrinsics)]
        return record(pictures, view, list(leaves.values()))


def _twin_of(scene: SceneDescription, leaves: dict[int, Tensor]) -> SceneDescription:
    """With `leaves` for the tensors of these ids. Its results are its own, so no other frame frees what it reads."""

    def swapped(value: Any) -> Any:
        if not isinstance(value, PointCloud):
            return leaves.get(id(value), value)
        cloud = copy.copy(value)
        vars(cloud).update({name: swapped(rows) for name, rows in point_fields(value).items()})
        copy_results(value, cloud)
        return cloud

    twin: SceneDescription = copied(scene, swapped)
    for original, its_twin in zip([scene, *scene.objects], [twin, *twin.objects], strict=True):
        copy_results(original, its_twin)
    return twin
