"""Keeps a scene's `Renderer` from one call of `Scene.render` to the next, for as long as the scene is unchanged.

After an edit the scene is resolved again, and the memo supplies each result that the edit left alone.
"""

import functools
import operator
import weakref
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import fields
from typing import Any

import torch
from torch import Tensor

from pulsar_app import torch_internals
from pulsar_app.model.camera import Camera
from pulsar_app.model.frame import Frame
from pulsar_app.native.operation import needs_gradient
from pulsar_app.points.cloud import point_fields
from pulsar_app.scene.description.inventory import Inventory
from pulsar_app.scene.description.objects import SceneObject
from pulsar_app.scene.description.scene import SceneDescription
from pulsar_app.scene.drawing.renderer import Renderer
from pulsar_app.scene.replay import Replayer
from pulsar_app.scene.resolved.scene import resolve

_QUEUED = ("cuda",)  # the devices that work while the host goes on
_settings_of = operator.attrgetter(*(f.name for f in fields(SceneDescription) if f.name not in ("camera", "cameras")))


def draw(scene: SceneDescription, camera: Camera | None, output: str) -> Frame:
    """The scene as it is now, from a camera or a batch of them. None frames the objects."""
    if torch_internals.is_traced():
        return Renderer(resolve(scene)).draw_views(camera, output)
    if (kept := _kept.get(scene)) and (frame := kept.draw_if_current(scene, camera, output)):
        return frame
    del kept
    _kept.pop(scene, None)  # frees its memory first
    renderer, inventory = Renderer(resolve(scene)), Inventory(_settings_of(scene))
    if torch_internals.can_bypass_dispatcher(*inventory.tensors) and not _would_hold_a_graph(scene, inventory):
        _kept[scene] = _Kept(scene, renderer, inventory)
    return renderer.draw_views(camera, output)


class _Kept:
    def __init__(self, scene: SceneDescription, renderer: Renderer, inventory: Inventory) -> None:
        self.renderer, self._inventory = renderer, inventory
        self._settings = _settings_of(scene)
        self._is_learned = any(tensor.requires_grad for tensor in inventory.tensors)
        self._layouts = self._layouts_now()
        in_place = [tensor for item in scene.objects for tensor in _read_in_place(item)]
        renderer.scene.look.watch(_without(inventory.tensors, in_place))
        self._steady_output: str | None = None  # that of the last frame, if it derived nothing from the points
        is_replayed = self._records_gradients() and renderer.scene.device.type == "cuda"
        self._replayer = Replayer(inventory.tensors, renderer.scene.device) if is_replayed else None

    def draw_if_current(self, scene: SceneDescription, camera: Camera | None, output: str) -> Frame | None:
        if self._records_gradients():
            return self._draw_with_gradients(scene, camera, output) if self._is_current(scene) else None
        if output == self._steady_output:
            frame = self._draw_and_then_check(scene, camera, output)
        else:
            frame = self.renderer.draw_views(camera, output) if self._is_current(scene) else None
        resolved = self.renderer.scene
        is_steady = resolved.device.type in _QUEUED and resolved.look.watches_only_origins
        self._steady_output = output if is_steady else None
        return frame

    def _draw_with_gradients(self, scene: SceneDescription, camera: Camera | None, output: str) -> Frame:
        camera = camera or self.renderer.scene.default_camera
        if self._replayer and (frame := self._replayer.draw(scene, camera, output)):
            return frame
        self.renderer.begin_graph()
        return self.renderer.draw_views(camera, output)

    def _draw_and_then_check(self, scene: SceneDescription, camera: Camera | None, output: str) -> Frame | None:
        """Checks while the device draws. A frame that derives nothing can be dropped, and leaves nothing stale."""
        beside = _beside_later_work(self.renderer.scene.device)
        try:
            frame = self.renderer.draw_views(camera, output)
        except Exception:  # which an edit may have caused
            if self._is_current(scene):
                raise
            return None
        with beside():
            return frame if self._is_current(scene) else None

    def _is_current(self, scene: SceneDescription) -> bool:
        return (
            all(map(operator.is_, _settings_of(scene), self._settings))
            and self._inventory.is_current()
            and not torch_internals.is_transformed(self._inventory.tensors)
            and self._layouts_now() == self._layouts
            and self.renderer.scene.look.renew()
        )

    def _records_gradients(self) -> bool:
        return self._is_learned and torch.is_grad_enabled()

    def _layouts_now(self) -> tuple[bool, bool, list[Any]]:
        """Assigning to `.data` changes a layout. What is made in inference mode serves no later backward pass."""
        layouts = [(t.data_ptr(), t.shape, t.stride(), t.dtype, t.requires_grad) for t in self._inventory.tensors]
        return torch.is_inference_mode_enabled(), self._records_gradients(), layouts


_kept: weakref.WeakKeyDictionary[SceneDescription, _Kept] = weakref.WeakKeyDictionary()


def _would_hold_a_graph(scene: SceneDescription, inventory: Inventory) -> bool:
    """Each backward pass needs a graph of its own, and a renderer makes one anew only for how things look."""
    if not needs_gradient(*inventory.tensors):
        return False
    looks: list[Any] = [scene.exposure, scene.background]
    for light in scene.lights or ():
        looks += light.color, light.intensity
    for item in scene.objects:
        looks += item.cloud.colors, item.cloud.harmonics, item.cloud.normals
        looks += item.material.color, item.material.roughness, item.material.metallic
    return needs_gradient(*_without(inventory.tensors, looks))


def _without(tensors: list[Tensor], some: list[Any]) -> list[Tensor]:
    """A tensor in two roles, such as a cloud's and a material's, stays unless `some` has it twice."""
    others = Counter(map(id, tensors)) - Counter(map(id, some))
    return [tensor for tensor in tensors if id(tensor) in others]


def _beside_later_work(device: torch.device) -> Callable[[], AbstractContextManager[Any]]:
    """Makes a context in which reads follow what the device has been given so far, but wait for nothing later."""
    if device.type != "cuda":
        return nullcontext
    so_far = torch.cuda.current_stream(device.index).record_event()

    def beside() -> AbstractContextManager[Any]:
        stream = _side_stream(device)
        stream.wait_event(so_far)
        return torch.cuda.stream(stream)

    return beside


_side_stream = functools.cache(torch.cuda.Stream)


def _read_in_place(item: SceneObject) -> list[Tensor]:
    """A frame reads these either where they lie or through the memo, which watches what it reads.

    From any other tensor, such as one that must be converted, a renderer may hold a result of its own.
    """
    cloud, material = item.cloud, item.material
    values = *point_fields(cloud).values(), material.color, material.roughness, material.metallic
    at_hand = [value for value in values if isinstance(value, Tensor) and value.device == cloud.device]
    dense = [rows for rows in at_hand if rows.dtype == torch.float32 and rows.is_contiguous()]
    return [*dense, *cloud.attributes.values()]
