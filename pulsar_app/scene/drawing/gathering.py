"""Gathers a layer's objects into the geometry and the features of one render."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from pulsar_app.model.camera import Camera
from pulsar_app.model.primitives import Primitives
from pulsar_app.native.operation import needs_gradient
from pulsar_app.scene.drawing import appearance
from pulsar_app.scene.drawing.features import Packed, Values, is_uniform, pack, pack_harmonics
from pulsar_app.scene.drawing.lighting import Lighting
from pulsar_app.scene.resolved.geometry import Geometry, joined
from pulsar_app.scene.resolved.layers import Layer
from pulsar_app.scene.resolved.objects import ResolvedObject
from pulsar_app.scene.resolved.scene import ResolvedScene
from pulsar_app.scene.subsets import shares_of


class Gathered(NamedTuple):
    primitives: Primitives  # with the packed features
    packed: Packed
    follows_view: bool


class Gatherer:
    """Keeps what it has gathered for each layer, unless another view or another backward pass needs it anew."""

    def __init__(self, scene: ResolvedScene, lighting: Lighting) -> None:
        self._scene, self._lighting = scene, lighting
        self._kept: dict[Hashable, tuple[Hashable, Gathered]] = {}

    def gather(self, layer: Layer, camera: Camera, wanted: str, budget: int | None) -> Gathered:
        slot = (layer, wanted, budget is None)
        request = (budget, torch.is_grad_enabled(), needs_gradient(camera.world_to_camera, camera.intrinsics))
        if (kept := self._kept.get(slot)) and kept[0] == request:
            return kept[1]
        baked = self._lighting.baked if wanted == "lit" else {}
        gathered = _gather(self._scene, layer, camera, wanted, budget, baked)
        tensors = *vars(gathered.primitives).values(), *gathered.packed.uniform.values()
        if not gathered.follows_view and not needs_gradient(*tensors):
            self._kept[slot] = request, gathered
        return gathered


def _gather(
    scene: ResolvedScene,
    layer: Layer,
    camera: Camera,
    wanted: str,
    budget: int | None,
    baked: Mapping[ResolvedObject, Tensor],
) -> Gathered:
    """`wanted` is "color", "normal" or "lit". With a `budget`, about that many primitives are taken, and enlarged.

    `camera` has the picture's own pixels, without supersampling. `baked` is the light that objects carry.
    """
    parts = [(item.geometry, _values(item, scene, layer, wanted)) for item in layer.objects]
    for item, (_, values) in zip(layer.objects, parts, strict=True):
        if item in baked:
            values["baked"] = baked[item]
    if budget is not None:
        counts = shares_of(budget, [item.count for item in layer.objects])
        parts = [_thinned(item, part[1], count) for item, part, count in zip(layer.objects, parts, counts, strict=True)]
    sizes_follow_view = features_follow_view = False
    for index, (item, (geometry, values)) in enumerate(zip(layer.objects, parts, strict=True)):
        if item.pixels is not None:
            parts[index] = appearance.sized_on_screen(item, geometry, values, camera), values
            sizes_follow_view, features_follow_view = True, features_follow_view or "ball" in values
    if len(parts) == 1 and _core_can_color(layer.objects[0], *parts[0], camera):
        packed = pack_harmonics(parts[0][1]["harmonics"])
        return Gathered(parts[0][0].with_features(packed.features), packed, sizes_follow_view)
    for item, (geometry, values) in zip(layer.objects, parts, strict=True):
        if (harmonics := values.pop("harmonics", None)) is not None:
            values["color"] = appearance.colors_seen(harmonics, geometry.positions, item.placement.rotation, camera)
            features_follow_view = True
    geometries, values_of_each = zip(*parts, strict=True)
    slot = (scene.layers.index(layer), budget is None)
    counts = [len(geometry.positions) for geometry in geometries]
    packed = pack(values_of_each, counts, scene.device, None if features_follow_view else scene.memo, (*slot, wanted))
    geometry = joined(geometries) if sizes_follow_view else _joined(scene, geometries, slot)
    return Gathered(geometry.with_features(packed.features), packed, sizes_follow_view or features_follow_view)


def whole_geometry(scene: ResolvedScene, layer: Layer) -> Geometry:
    """The primitives of the layer's objects, in a row."""
    return _joined(scene, tuple(item.geometry for item in layer.objects), (scene.layers.index(layer), True))


def _core_can_color(item: ResolvedObject, geometry: Geometry, values: Values, camera: Camera) -> bool:
    """The core evaluates harmonics only for what is in view, but in the scene's axes and without gradients."""
    if values.keys() != {"harmonics"} or item.placement.rotation is not None:
        return False
    tensors = [value for value in vars(geometry).values() if isinstance(value, torch.Tensor)]
    return not needs_gradient(values["harmonics"], camera.world_to_camera, camera.intrinsics, *tensors)


def _joined(scene: ResolvedScene, parts: tuple[Geometry, ...], slot: tuple[int, bool]) -> Geometry:
    return parts[0] if len(parts) == 1 else scene.memo.differentiable(joined, parts, slot=slot)


def _values(item: ResolvedObject, scene: ResolvedScene, layer: Layer, wanted: str) -> Values:
    values = {} if wanted == "normal" else appearance.color_values(item, scene)
    if wanted == "lit":
        values |= appearance.material_values(item)
    if wanted == "normal" or (wanted == "lit" and not item.unlit):
        values |= appearance.normal_values(item, layer.point_count)
    return values


def _thinned(item: ResolvedObject, values: Values, count: int) -> tuple[Geometry, Values]:
    if count >= item.count:
        return item.geometry, values
    geometry: Geometry
    geometry, index = item.memo.differentiable(type(item.geometry).thinned, item.geometry, count)
    for name, value in values.items():
        if name == "harmonics" or not is_uniform(name, value):
            values[name] = item.memo.differentiable(torch.index_select, value, 0, index, slot=name)
    return geometry, values
