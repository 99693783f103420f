"""Which point is under the cursor, and what is known about it."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from pulsar_app.model.blends import AlphaBlend, NearestBlend
from pulsar_app.model.camera import Camera
from pulsar_app.rendering import render
from pulsar_app.scene import Scene, SceneObject
from pulsar_app.scene.geometry import join
from pulsar_app.viewer.orbit import Array, as_array

_REACH = 4  # pixels: a click this near a lone point finds it
_TRANSLUCENT_HITS = 32
_MOST_NUMBERS = 6


@dataclass(frozen=True, eq=False)
class Pick:
    owner: int  # the object's place in the scene
    index: int  # the point's place in its cloud
    position: Array  # in the scene
    coordinates: Array  # in the cloud's file
    units: str | None
    values: dict[str, str]


@torch.no_grad()
def pick(scene: Scene, camera: Camera, x: float, y: float) -> Pick | None:
    """The sphere that gives most to the pixel at that place on the screen, or else to the nearest one it can."""
    side = 2 * _REACH + 1
    middle = torch.tensor([0, 0, x * camera.height + camera.width / 2, (y + 0.5) * camera.height])
    shift = middle - torch.tensor([0, 0, side / 2, side / 2])
    crop = replace(camera, intrinsics=camera.intrinsics - shift, width=side, height=side)
    geometry = scene._cache.call(join, [part for _, part in scene._parts()])
    blend, count = (AlphaBlend(), _TRANSLUCENT_HITS) if scene._is_translucent() else (NearestBlend(), 1)
    hits = render(geometry.spheres(), crop, blend, top_k=count).hits
    assert hits is not None
    spheres = hits.index.gather(-1, hits.weight.argmax(-1, keepdim=True))[..., 0].cpu()
    if len(found := (spheres >= 0).nonzero()) == 0:
        return None
    row, column = found[(found - _REACH).square().sum(1).argmin()]
    sphere = int(spheres[row, column])
    item, index = scene._locate(sphere)
    coordinates = as_array(item.cloud.positions[index]) + as_array(item.cloud.origin)
    position = as_array(geometry.positions[sphere])
    return Pick(scene.objects.index(item), index, position, coordinates, item.cloud.units, _values(item, index))


def separation(first: Pick, second: Pick) -> Array:
    """In the file's own coordinates within one object, however it was placed; otherwise in the scene's."""
    if first.owner == second.owner:
        return second.coordinates - first.coordinates
    return second.position - first.position


def distance_text(first: Pick, second: Pick) -> str:
    units = first.units if first.units == second.units else None
    return f"{np.linalg.norm(separation(first, second)):.6g} {units or ''}".strip()


def coordinate_text(value: float) -> str:
    """As many digits as float32 holds, and thousandths however far a survey is from its origin."""
    return f"{value:.3f}" if abs(value) >= 1e4 else f"{value:.7g}"


def _values(item: SceneObject, index: int) -> dict[str, str]:
    cloud = item.cloud
    known = {"colour": cloud.colors, "normal": cloud.normals, "radius": cloud.radii, "opacity": cloud.opacities}
    texts = {name: _text(values[index], 3) for name, values in known.items() if values is not None}
    for name, values in cloud.attributes.items():
        texts[name] = _text(values[index], 15 if values.dtype == torch.float64 else 7)
    return texts


def _text(value: Tensor, digits: int) -> str:
    numbers = value.flatten().tolist()
    words = [f"{number:.{digits}g}" if isinstance(number, float) else str(number) for number in numbers]
    return "  ".join(words[:_MOST_NUMBERS]) + " ..." * (len(words) > _MOST_NUMBERS)
