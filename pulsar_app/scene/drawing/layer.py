"""Draws one layer: a render of the values that shading needs, and then the shading of each pixel."""

from functools import cached_property

from torch import Tensor

from pulsar_app.model.blends import AlphaBlend
from pulsar_app.model.frame import Frame
from pulsar_app.native.operation import needs_gradient
from pulsar_app.rendering.renderer import render, render_harmonics, render_in_front
from pulsar_app.scene.drawing import lit_kernel, pixels, screen
from pulsar_app.scene.drawing.compositing import Planes
from pulsar_app.scene.drawing.lit_frame import LitFrame
from pulsar_app.scene.drawing.shot import Shot
from pulsar_app.scene.resolved.layers import Layer
from pulsar_app.shading.color import linear_to_srgb, srgb_to_linear


class LayerDrawing:
    def __init__(self, shot: Shot, layer: Layer) -> None:
        self._shot, self._layer, camera = shot, layer, shot.camera
        self._samples = samples = 1 if shot.draft else layer.samples_for(camera)
        self._camera = camera.resized(camera.width * samples, camera.height * samples) if samples > 1 else camera
        self._is_lit = shot.output in ("display", "linear") and not layer.is_unlit
        wanted = "lit" if self._is_lit else "normal" if shot.output == "normal" else "color"
        budget = round(shot.share_drawn * layer.point_count) if shot.share_drawn < 1 else None
        self._primitives, self._packed, _ = shot.gatherer.gather(layer, camera, wanted, budget)
        self._growth = shot.share_drawn**-0.5

    @cached_property
    def learns_shape(self) -> bool:
        """Whether a gradient to alpha or depth would reach anything. Neither depends on the features."""
        shape = [value for name, value in vars(self._primitives).items() if name != "features"]
        return needs_gradient(*shape, self._camera.world_to_camera, self._camera.intrinsics)

    def planes(self, depth_limit: Tensor | None = None) -> Planes:
        """The shaded layer at the picture's size, or only its part in front of `depth_limit` `[H, W]`."""
        frame = self.frame(depth_limit)
        planes = Planes(self._shaded(frame), frame.alpha, frame.depth)
        return screen.shrunk(planes, self._samples) if self._samples > 1 else planes

    def frame(self, depth_limit: Tensor | None = None) -> Frame:
        """The packed features, rendered."""
        primitives, blend = self._primitives, self._layer.blend_for(self._camera)
        if depth_limit is not None and self._samples > 1:
            depth_limit = depth_limit.repeat_interleave(self._samples, 0).repeat_interleave(self._samples, 1)
        if self._packed.holds_harmonics:
            return render_harmonics(primitives, self._camera, blend, limit=depth_limit)
        if depth_limit is None:
            return render(primitives, self._camera, blend)
        assert isinstance(blend, AlphaBlend)
        return render_in_front(primitives, self._camera, blend, depth_limit)

    def lit_frame(self, frame: Frame) -> LitFrame:
        shot = self._shot
        if frame.alpha.requires_grad and not self.learns_shape:
            frame = Frame(frame.image, frame.alpha.detach(), frame.depth.detach())
        display = (shot.gain, shot.scene.tone_map) if shot.output == "display" else (None, None)
        lights, hidden = shot.lighting.lights, self._hidden(frame)
        return LitFrame(frame, self._camera, self._packed, self._growth, lights, hidden, *display)

    def _shaded(self, frame: Frame) -> Tensor:
        scene = self._shot.scene
        image = lit_kernel.light(self.lit_frame(frame)) if self._is_lit else self._unlit(frame)
        # Only the first layer, so that a scan's eye-dome lighting does not darken the splats beside it.
        if self._shot.output == "display" and scene.eye_dome and self._layer is scene.layers[0]:
            image = image * screen.eye_dome(frame.depth, self._camera, scene.eye_dome, self._thickness())
        return image

    def _unlit(self, frame: Frame) -> Tensor:
        shot, output = self._shot, self._shot.output
        as_stored = output == "color" or (output == "display" and shot.gain is None)
        if as_stored and "color" in self._packed.channels:
            return frame.image.permute(2, 0, 1)
        covered = pixels.Covered(frame.alpha)
        values = self._packed.unpack(covered.features(frame.image))
        if output == "normal":
            return covered.picture(pixels.surface_points(self._camera, frame.depth, covered, values)[1])
        if as_stored:
            return covered.picture(values["color"])
        light = srgb_to_linear(values["color"])
        return covered.picture(linear_to_srgb(shot.exposed(light).clamp_max(1)) if output == "display" else light)

    def _hidden(self, frame: Frame) -> Tensor | None:
        strength = self._shot.scene.ambient_occlusion
        if not strength or not any(light.kind in ("ambient", "environment") for light in self._shot.lighting.lights):
            return None
        side, pairs = (100, 4) if self._shot.is_coarse else (400, 8)
        thickness = self._thickness()
        return screen.ambient_occlusion(frame.depth, self._camera, 3 * strength, thickness, side=side, pairs=pairs)

    def _thickness(self) -> float:
        return self._growth * self._layer.thickness
