"""Which objects are drawn together, and with which blend."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from pulsar_app.model.blends import AlphaBlend, Blend, NearestBlend, SoftmaxBlend
from pulsar_app.model.camera import MAX_IMAGE_SIDE, Camera
from pulsar_app.scene.resolved.objects import ResolvedObject

_MOST_SAMPLES = 2**26  # of a supersampled picture, to bound its memory
_SOFTMAX_LIMIT = 2_000_000  # with more spheres than a picture has pixels, there is nothing to smooth
_SOFTMAX_DEPTH = 0.4  # in radii


@dataclass(frozen=True, eq=False)
class Layer:
    """Objects that one call of `render` draws. Every layer but a scene's first has the alpha blend."""

    objects: list[ResolvedObject]
    blend: Blend | None  # None for opaque spheres, whose blend follows the camera
    antialias: int | None

    @property
    def is_translucent(self) -> bool:
        return isinstance(self.blend, AlphaBlend)

    @cached_property
    def point_count(self) -> int:
        return sum(item.count for item in self.objects)

    @cached_property
    def is_unlit(self) -> bool:
        return all(item.unlit for item in self.objects)

    @cached_property
    def thickness(self) -> float:
        """Of the bumpiest object."""
        return max(item.thickness for item in self.objects)

    def locate(self, index: int) -> tuple[ResolvedObject, int]:
        """The object, and the point in its cloud, that a hit's index stands for."""
        for item in self.objects:
            if 0 <= index < item.count:
                return item, index if item.kept is None else int(item.kept[index])
            index -= item.count
        raise IndexError("the layer has no such point")

    def blend_for(self, camera: Camera) -> Blend:
        """Softmax mixes spheres over a depth of less than their radius. Separate balls need no mixing."""
        if self.blend is not None:
            return self.blend
        if self.point_count > _SOFTMAX_LIMIT:
            return NearestBlend()
        if not self._finest_bumps:
            return NearestBlend()
        return SoftmaxBlend(min(max(_SOFTMAX_DEPTH * self._finest_bumps / (camera.far - camera.near), 1e-5), 0.1))

    def samples_for(self, camera: Camera) -> int:
        """The samples along each side of a pixel, as far as the picture's size allows."""
        wanted = self.antialias or (1 if self.is_translucent else 2)
        room = math.isqrt(_MOST_SAMPLES // (camera.width * camera.height))
        return max(1, min(wanted, room, MAX_IMAGE_SIDE // max(camera.width, camera.height)))

    @cached_property
    def _finest_bumps(self) -> float:
        return min((item.thickness for item in self.objects if item.pixels is None and item.thickness), default=0.0)


def layers_of(objects: Sequence[ResolvedObject], blend: Blend | None, antialias: int | None) -> list[Layer]:
    """Opaque spheres, translucent spheres, and the two kinds of Gaussians. A given blend is that of all the spheres."""
    spheres = [item for item in objects if item.primitive == "spheres"]
    gaussians = [item for item in objects if item.primitive == "gaussians"]
    alpha = blend if isinstance(blend, AlphaBlend) else AlphaBlend()
    groups: list[tuple[list[ResolvedObject], Blend | None]] = [
        ([item for item in spheres if blend or not item.is_translucent], blend),
        ([item for item in spheres if not blend and item.is_translucent], alpha),
        ([item for item in gaussians if not item.cloud.antialiased], alpha),
        ([item for item in gaussians if item.cloud.antialiased], alpha),
    ]
    return [Layer(members, its_blend, antialias) for members, its_blend in groups if members]
