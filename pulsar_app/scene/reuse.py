"""Keeps a scene's `Renderer` from one call of `Scene.render` to the next, for as long as the scene is unchanged.

After an edit the scene is resolved again, and the memo supplies each result that the edit left alone.
"""

import operator
import weakref
from collections.abc import Collection, Mapping
from dataclasses import fields, is_dataclass
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pulsar_app import torch_internals
from pulsar_app.native.operation import needs_gradient
from pulsar_app.points.cloud import PointCloud, point_fields
from pulsar_app.scene.description.scene import SceneDescription
from pulsar_app.scene.drawing.renderer import Renderer
from pulsar_app.scene.memo import PLAIN
from pulsar_app.scene.resolved.scene import resolve

_settings_of = operator.attrgetter(*(f.name for f in fields(SceneDescription) if f.name not in ("camera", "cameras")))


class _Inventory:
    """Everything in a description but its cameras and the bytes of its tensors."""

    def __init__(self, scene: SceneDescription) -> None:
        self.tensors: list[Tensor] = []
        self.copied: list[Tensor] = []
        """The tensors from which a renderer may hold results that did not come through the memo."""
        self._arrays: list[Any] = []
        self._containers: list[Collection[Any]] = []  # live: they show what is assigned later
        self._add(_settings_of(scene))
        self.can_keep = _can_keep(self.tensors)
        self._members, self._layouts = self._members_now(scene), self.can_keep and self._layouts_now()

    def is_current(self, scene: SceneDescription) -> bool:
        return all(map(operator.is_, self._members_now(scene), self._members)) and self._layouts_now() == self._layouts

    def _members_now(self, scene: SceneDescription) -> list[Any]:
        return list(chain(_settings_of(scene), *self._containers))

    def _layouts_now(self) -> list[Any]:
        return [
            torch.is_inference_mode_enabled(),
            list(map(len, self._containers)),
            [(t.data_ptr(), t.shape, t.stride(), t.dtype, t.requires_grad) for t in self.tensors],
            [array.tolist() for array in self._arrays],
        ]

    def _add(self, values: Collection[Any], in_place: Collection[int] = ()) -> None:
        for value in values:
            if type(value) in PLAIN:
                continue
            if isinstance(value, Tensor):
                self.tensors.append(value)
                if id(value) not in in_place:
                    self.copied.append(value)
            elif isinstance(value, np.ndarray):
                self._arrays.append(value)
            elif isinstance(value, tuple):
                self._add(value)
            elif isinstance(value, PointCloud):
                self._add_container(vars(value).values(), _read_in_place(value))
            elif is_dataclass(value):
                self._add_container(vars(value).values())
            elif isinstance(value, Mapping):
                self._add_container(value.keys())
                self._add_container(value.values(), in_place)
            elif isinstance(value, Collection) and not isinstance(value, str):
                self._add_container(value)

    def _add_container(self, values: Collection[Any], in_place: Collection[int] = ()) -> None:
        self._containers.append(values)
        self._add(values, in_place)


_kept: weakref.WeakKeyDictionary[SceneDescription, tuple[_Inventory, Renderer]] = weakref.WeakKeyDictionary()


def renderer_of(scene: SceneDescription) -> Renderer:
    """One that draws the scene as it is now. Its `scene.camera` may be an earlier one."""
    if (renderer := _kept_renderer(scene)) is not None:
        return renderer
    _kept.pop(scene, None)  # frees its memory first
    renderer = Renderer(resolve(scene))
    if not torch_internals.is_traced() and (inventory := _Inventory(scene)).can_keep:
        renderer.scene.look.watch(inventory.copied)
        _kept[scene] = inventory, renderer
    return renderer


def _kept_renderer(scene: SceneDescription) -> Renderer | None:
    if torch_internals.is_traced() or (kept := _kept.get(scene)) is None:
        return None
    inventory, renderer = kept
    is_current = _can_keep(inventory.tensors) and inventory.is_current(scene) and renderer.scene.look.renew()
    return renderer if is_current else None


def _can_keep(tensors: list[Tensor]) -> bool:
    """Each backward pass needs a graph of its own."""
    return not needs_gradient(*tensors) and torch_internals.can_bypass_dispatcher(*tensors)


def _read_in_place(cloud: PointCloud) -> set[int]:
    """The ids of the tensors that a frame reads either where they lie or through the memo, which watches them."""
    dense = [rows for rows in point_fields(cloud).values() if rows.dtype == torch.float32 and rows.is_contiguous()]
    return set(map(id, [*dense, *cloud.attributes.values()]))
