"""Draws a scene: one render of the values that shading needs, then light, tone mapping and the background."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn import functional

from pulsar_app.model.camera import Camera
from pulsar_app.model.frame import Frame
from pulsar_app.rendering import render
from pulsar_app.scene import appearance, lit_kernel, pixels
from pulsar_app.scene.geometry import Geometry, join, thin
from pulsar_app.scene.lighting import Lighting
from pulsar_app.scene.lit_frame import LitFrame
from pulsar_app.scene.objects import SceneObject
from pulsar_app.shading import occlusion
from pulsar_app.shading.color import linear_to_srgb, srgb_to_linear, tone_map
from pulsar_app.shading.fields import column, on_device
from pulsar_app.shading.vectors import unit

if TYPE_CHECKING:
    from pulsar_app.scene.model import Scene

OUTPUTS = ("display", "linear", "color", "normal")


@dataclass(frozen=True)
class Draft:
    """Asks for a quick frame, with no supersampling and coarser ambient occlusion.

    Attributes:
        points: draw about this many spheres at most, enlarged. The subset is kept until the number changes.
    """

    points: int | None = None


def draw(scene: "Scene", camera: Camera, output: str = "display", draft: Draft | None = None) -> Frame:
    """One camera's picture."""
    with torch.autocast(scene.device.type, enabled=False):
        samples = 1 if draft else scene._samples(camera)
        fine = camera.resized(camera.width * samples, camera.height * samples) if samples > 1 else camera
        pose, intrinsics = (on_device(tensor, scene.device) for tensor in (fine.world_to_camera, fine.intrinsics))
        drawing = _Drawing(scene, replace(fine, world_to_camera=pose, intrinsics=intrinsics), output, draft)
        image, alpha, depth = drawing.shaded(), drawing.frame.alpha, drawing.frame.depth
        if samples > 1:
            image, alpha, depth = (_shrunk(planes, samples) for planes in (image, alpha, alpha * depth))
            depth = depth / alpha.clamp_min(1e-20)
        if output != "normal":
            image, alpha = drawing.over_background(image, alpha)
        return Frame((image.clamp(0, 1) if output == "display" else image).permute(1, 2, 0).contiguous(), alpha, depth)


class _Drawing:
    """The rendered values of one frame, and the steps from them to a picture `[3, H, W]`."""

    def __init__(self, scene: "Scene", camera: Camera, output: str, draft: Draft | None) -> None:
        self.scene, self.camera, self.output, self.draft = scene, camera, output, draft
        self.parts = scene._parts()
        self.lit = output in ("display", "linear") and not all(item.material.unlit for item, _ in self.parts)
        self.geometry = geometry = scene._cache.call(join, [part for _, part in self.parts])
        slot = "lit" if self.lit else "normal" if output == "normal" else "color"
        self.packed = appearance.pack([self._values(*pair) for pair in self.parts], geometry, scene._cache, slot)
        features, self.growth = self.packed.features, 1.0
        if draft and draft.points is not None and draft.points < len(features):
            self.growth = (len(features) / max(draft.points, 1)) ** 0.5
            geometry, index = scene._cache.call(thin, geometry, draft.points)
            features = scene._cache.call(torch.index_select, features, 0, index)
        self.frame = render(geometry.spheres(features), camera, scene._blend_for(camera, self.parts))

    def shaded(self) -> Tensor:
        """The objects over no background."""
        scene, frame = self.scene, self.frame
        unchanged = self.output == "color" or (self.output == "display" and not self.lit and _is_zero(scene.exposure))
        if self.lit:
            image = lit_kernel.light(self.lit_frame())
        elif unchanged and "color" in self.packed.channels:
            image = frame.image.permute(2, 0, 1)
        else:
            covered = pixels.Covered(frame.alpha)
            values = self.packed.unpack(covered.features(frame.image))
            image = covered.picture(values["color"] if unchanged else self._unlit(values, covered))
        if self.output == "display" and scene.eye_dome:
            image = image * occlusion.eye_dome(frame.depth, self.camera, scene.eye_dome, self._thickness())
        return image

    def lit_frame(self) -> LitFrame:
        display = (self._gain(), self.scene.tone_map) if self.output == "display" else (None, None)
        sources = self._lighting.sources()
        return LitFrame(self.frame, self.camera, self.packed, self.growth, sources, self._hidden(), *display)

    def over_background(self, image: Tensor, alpha: Tensor) -> tuple[Tensor, Tensor]:
        """Takes the picture at its final size, and adds the floor's shadows and the background."""
        scene, background = self.scene, self.scene.background
        clear = 1 - alpha
        grounded = scene.ground and self.output != "color"
        if grounded:
            clear = clear * self._ground_brightness(*alpha.shape)
        if background is None:
            return image, 1 - clear if grounded else alpha
        if isinstance(background, str):
            directions = self._rays(*alpha.shape)[1]
            light = self._lighting.panoramas(unit(directions)).expand(3, alpha.numel()).unflatten(1, alpha.shape)
            behind = (
                light if self.output == "linear" else linear_to_srgb(tone_map(self._exposed(light), scene.tone_map))
            )
        else:
            behind = column(background, scene.device)[..., None]
            behind = srgb_to_linear(behind) if self.output == "linear" else behind
        return torch.addcmul(image, clear, behind), alpha

    def _ground_brightness(self, height: int, width: int) -> Tensor:
        """The shadows are soft, so a small picture of them is enough."""
        step = max(1, min(height, width) // (100 if self.draft and self.scene.device.type == "cpu" else 300))
        small = (height // step, width // step)
        brightness = 1 - self._lighting.ground_shadow(*self._rays(*small)).view(1, 1, *small)
        brightness = brightness if self.output == "linear" else linear_to_srgb(brightness)
        return functional.interpolate(brightness, (height, width), mode="bilinear")[0, 0]

    def _rays(self, height: int, width: int) -> tuple[Tensor, Tensor]:
        """Of the same view at another size. `Camera.resized` would wait for a GPU's queue."""
        scale = on_device([width / self.camera.width, height / self.camera.height] * 2, self.scene.device)
        return pixels.rays(replace(self.camera, intrinsics=self.camera.intrinsics * scale, width=width, height=height))

    def _values(self, item: SceneObject, part: Geometry) -> appearance.Values:
        if self.output == "normal":
            return appearance.normal_values(item, part, len(self.geometry.positions))
        values = appearance.color_values(item, part, self.camera, self.scene.up, self.scene.origin)
        if self.lit:
            values |= appearance.material_values(item, part)
            values |= {} if item.material.unlit else appearance.normal_values(item, part, len(self.geometry.positions))
        return values

    def _unlit(self, values: dict[str, Tensor], covered: pixels.Covered) -> Tensor:
        if self.output == "normal":
            return pixels.surface_points(self.camera, self.frame.depth, covered, values)[1]
        color = srgb_to_linear(values["color"])
        return linear_to_srgb(self._exposed(color).clamp_max(1)) if self.output == "display" else color

    def _hidden(self) -> Tensor | None:
        strength = self.scene.ambient_occlusion
        if not strength:
            return None
        side, pairs = (100, 4) if self.draft and self.scene.device.type == "cpu" else (400, 8)
        hidden = occlusion.ambient_occlusion(self.frame.depth, self.camera, self._thickness(), side=side, pairs=pairs)
        return hidden.mul_(3 * strength)

    def _gain(self) -> Tensor | None:
        exposure = self.scene.exposure
        return None if _is_zero(exposure) else on_device(exposure, self.scene.device).exp2().squeeze()

    def _exposed(self, light: Tensor) -> Tensor:
        return light if (gain := self._gain()) is None else light * gain

    def _thickness(self) -> float:
        return self.growth * max(appearance.thickness(item, part) for item, part in self.parts)

    @cached_property
    def _lighting(self) -> Lighting:
        return Lighting(
            self.scene.lights, self.geometry, self.scene._bounds(self.parts), self.scene.up, self.scene._cache
        )


def _is_zero(value: float | Tensor) -> bool:
    return not isinstance(value, Tensor) and value == 0


def _shrunk(planes: Tensor, samples: int) -> Tensor:
    return functional.avg_pool2d(planes[None], samples)[0]
