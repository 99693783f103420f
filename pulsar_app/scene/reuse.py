"""Keeps a scene's `Renderer` from one call of `Scene.render` to the next, for as long as the scene is unchanged.

After an edit the scene is resolved again, and the memo supplies each result that the edit left alone.
"""

import operator
import weakref
from collections import Counter
from dataclasses import fields
from typing import Any

import torch
from torch import Tensor

from pulsar_app import torch_internals
from pulsar_app.native.operation import needs_gradient
from pulsar_app.points.cloud import PointCloud, point_fields
from pulsar_app.scene.description.inventory import Inventory
from pulsar_app.scene.description.scene import SceneDescription
from pulsar_app.scene.drawing.renderer import Renderer
from pulsar_app.scene.resolved.scene import resolve

_settings_of = operator.attrgetter(*(f.name for f in fields(SceneDescription) if f.name not in ("camera", "cameras")))


def renderer_of(scene: SceneDescription) -> Renderer:
    """One that draws the scene as it is now. Its `scene.camera` may be an earlier one."""
    if torch_internals.is_traced():
        return Renderer(resolve(scene))
    if (kept := _kept.get(scene)) and kept.is_current(scene):
        return kept.renderer
    del kept
    _kept.pop(scene, None)  # frees its memory first
    renderer, inventory = Renderer(resolve(scene)), Inventory(_settings_of(scene))
    # Each backward pass needs a graph of its own.
    if not needs_gradient(*inventory.tensors) and torch_internals.can_bypass_dispatcher(*inventory.tensors):
        _kept[scene] = _Kept(scene, renderer, inventory)
    return renderer


class _Kept:
    def __init__(self, scene: SceneDescription, renderer: Renderer, inventory: Inventory) -> None:
        self.renderer, self._inventory = renderer, inventory
        self._settings, self._layouts = _settings_of(scene), self._layouts_now()
        self._learned = [tensor for tensor in inventory.tensors if tensor.requires_grad]
        in_place = Counter(id(tensor) for item in scene.objects for tensor in _read_in_place(item.cloud))
        others = Counter(map(id, inventory.tensors)) - in_place  # one tensor may be a cloud's and a material's too
        renderer.scene.look.watch(tensor for tensor in inventory.tensors if id(tensor) in others)

    def is_current(self, scene: SceneDescription) -> bool:
        return (
            all(map(operator.is_, _settings_of(scene), self._settings))
            and self._inventory.is_current()
            and not (self._learned and torch.is_grad_enabled())
            and not torch_internals.is_transformed(self._inventory.tensors)
            and self._layouts_now() == self._layouts
            and self.renderer.scene.look.renew()
        )

    def _layouts_now(self) -> tuple[bool, list[Any]]:
        """Assigning to `.data` changes a layout. What is made in inference mode serves no later backward pass."""
        layouts = [(t.data_ptr(), t.shape, t.stride(), t.dtype, t.requires_grad) for t in self._inventory.tensors]
        return torch.is_inference_mode_enabled(), layouts


_kept: weakref.WeakKeyDictionary[SceneDescription, _Kept] = weakref.WeakKeyDictionary()


def _read_in_place(cloud: PointCloud) -> list[Tensor]:
    """A frame reads these either where they lie or through the memo, which watches what it reads.

    From any other tensor, such as one that must be converted, a renderer may hold a result of its own.
    """
    dense = [rows for rows in point_fields(cloud).values() if rows.dtype == torch.float32 and rows.is_contiguous()]
    return [*dense, *cloud.attributes.values()]
