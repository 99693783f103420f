"""Draws a resolved scene: each layer, then the layers together, then the legend and the background."""

import itertools
from dataclasses import replace

import torch

from pulsar_app.model.camera import Camera
from pulsar_app.model.frame import Frame
from pulsar_app.scene.drawing.annotations import legend_stickers, with_stickers
from pulsar_app.scene.drawing.background import over_background
from pulsar_app.scene.drawing.compositing import interleaved
from pulsar_app.scene.drawing.gathering import Gatherer
from pulsar_app.scene.drawing.layer import LayerDrawing
from pulsar_app.scene.drawing.lighting import Lighting
from pulsar_app.scene.drawing.shot import Draft, Shot
from pulsar_app.scene.resolved.scene import ResolvedScene
from pulsar_app.shading.vectors import on_device

OUTPUTS = ("display", "linear", "color", "normal")


class Renderer:
    """Holds what is costly to derive, such as shadow maps. Keep one for as long as only the camera changes."""

    def __init__(self, scene: ResolvedScene) -> None:
        self.scene = scene
        self._lighting = Lighting(scene)
        self._gatherer = Gatherer(scene, self._lighting)

    def begin_graph(self) -> None:
        """Lets later frames have a backward pass of their own, to colours, materials, normals and lights' powers."""
        self._lighting.forget_powers()

    def draw(self, camera: Camera, output: str = "display", draft: Draft | None = None) -> Frame:
        """One camera's picture. `output` is one of `OUTPUTS`."""
        if torch.is_autocast_enabled(self.scene.device.type):
            with torch.autocast(self.scene.device.type, enabled=False):
                return self.draw(camera, output, draft)
        shot = self.shot(camera, output, draft)
        first, *translucent = layers = [LayerDrawing(shot, layer) for layer in self.scene.layers]
        planes = first.planes()
        for layer in translucent:
            planes = interleaved(planes, layer.planes(planes.depth_limit()), layer.planes())
        if self.scene.legend and output in ("display", "linear"):
            stickers = legend_stickers(self.scene, camera, camera.width, camera.height)
            on_paper = isinstance(self.scene.background, str)  # a panorama may be too busy to read against
            planes = with_stickers(planes, stickers, linear=output == "linear", on_paper=on_paper)
        return over_background(planes, shot, learns_shape=any(layer.learns_shape for layer in layers))

    def draw_views(self, camera: Camera | None, output: str) -> Frame:
        """As `draw`, for a camera that may be a batch. None frames the objects."""
        camera = camera or self.scene.default_camera
        if not (batch := camera.batch_shape):
            return self.draw(camera, output)
        if 0 in batch:
            raise ValueError(f"camera must hold at least one view, got a batch of shape {list(batch)}")
        frames = [self.draw(camera[index], output) for index in itertools.product(*map(range, batch))]
        pictures = zip(*((frame.image, frame.alpha, frame.depth) for frame in frames), strict=True)
        image, alpha, depth = (torch.stack(each).unflatten(0, batch) for each in pictures)
        behind = [frame.background for frame in frames if frame.background is not None]
        return Frame(image, alpha, depth, background=torch.stack(behind).unflatten(0, batch) if behind else None)

    def shot(self, camera: Camera, output: str, draft: Draft | None) -> Shot:
        device, pose, intrinsics = self.scene.device, camera.world_to_camera, camera.intrinsics
        if not (pose.device == intrinsics.device == device and pose.dtype == intrinsics.dtype == torch.float32):
            camera = replace(camera, world_to_camera=on_device(pose, device), intrinsics=on_device(intrinsics, device))
        return Shot(self.scene, self._lighting, self._gatherer, camera, output, draft)
