"""Draws surfels as a scene would light them: their values are blended first, and then each pixel is shaded."""

from dataclasses import replace

import torch
from torch import Tensor

from pulsar_app.fitting.appearance import BLEND
from pulsar_app.fitting.kernels import Activated
from pulsar_app.fitting.materials.priors import Surfaces
from pulsar_app.fitting.materials.surfels import SURFELS, normals_of
from pulsar_app.fitting.materials.transport import DirectLight, Transport
from pulsar_app.model.camera import Camera
from pulsar_app.model.frame import Frame
from pulsar_app.rendering import render
from pulsar_app.scene.drawing.appearance import OPEN_BACK_FACE
from pulsar_app.scene.drawing.features import Packed
from pulsar_app.scene.drawing.lit_frame import LitFrame
from pulsar_app.scene.drawing.lit_kernel import light_in_kernel
from pulsar_app.shading import baked_light
from pulsar_app.shading.color import linear_to_srgb, srgb_to_linear
from pulsar_app.shading.environment import prefilter_small
from pulsar_app.shading.prepared_lights import PreparedLight

# The features: colour, roughness and metalness, normal, baked light, direct light, and the square of the depth.
_WIDTHS = [3, 2, 3, baked_light.WIDTH, 3, 1]
_CHANNELS = {
    "color": slice(0, 3),
    "roughness": slice(3, 4),
    "metallic": slice(4, 5),
    "normal": slice(5, 8),
    "baked": slice(8, 8 + baked_light.WIDTH),
}
_FAINT = 1e-3


class Shader:
    """For as long as one transport holds. `depth` is a usual one, about which the others are squared precisely."""

    def __init__(self, transport: Transport, axes: Tensor, depth: float) -> None:
        self.transport, self._axes, self._depth = transport, axes, depth
        self._direct_light, self._power = DirectLight(transport, axes), axes.new_ones(3, 1)
        self._uniform = {"thickness": axes.new_zeros(1, 1), "back_face": axes.new_full((1, 1), OPEN_BACK_FACE)}

    def draw(
        self, surfels: Activated, finishes: Tensor, panorama: Tensor, camera: Camera, backgrounds: Tensor
    ) -> tuple[Frame, Surfaces]:
        """`finishes` are `[2, N]`, `panorama` is radiance `[3, H, W]`, and `backgrounds` are `[B, 3]`."""
        features = self._features(surfels, finishes, panorama, camera)
        frame = render(SURFELS.drawable(surfels._replace(colors=features)), camera, BLEND)
        alpha, depth = frame.alpha[..., None], frame.depth[..., None]
        inverse_alpha = 1 / alpha.clamp_min(_FAINT)
        color, finish, normal, _, direct, square = (frame.image * inverse_alpha).split(_WIDTHS, -1)

        reflected = self._highlights_and_bounce(frame, features, panorama, without_gradient(camera)) * inverse_alpha
        shown = linear_to_srgb(torch.addcmul(reflected, srgb_to_linear(color) * (1 - finish[..., 1:]), direct))
        image = torch.lerp(backgrounds[:, None, None], shown.clamp_max(1), alpha).contiguous()
        surfaces = Surfaces(alpha.detach(), depth, square - (depth - self._depth) ** 2, normal, color, finish)
        return Frame(image, frame.alpha, frame.depth), surfaces

    def _features(self, surfels: Activated, finishes: Tensor, panorama: Tensor, camera: Camera) -> Tensor:
        assert surfels.rotations is not None
        normals, (ahead, shift) = normals_of(surfels.rotations), camera.world_to_camera[:, None, 2].split([3, 1], 2)
        depths = (surfels.positions * ahead).sum(2, keepdim=True) + (shift - self._depth)
        shared = torch.cat([finishes.T, normals, self.transport.baked, self._direct_light(panorama, normals)], 1)
        return torch.cat([surfels.colors, shared.expand(len(depths), -1, -1), depths.square()], 2)

    def _highlights_and_bounce(self, frame: Frame, features: Tensor, panorama: Tensor, camera: Camera) -> Tensor:
        """Linear light `[B, H, W, 3]`, times alpha."""
        packed = Packed(features, _CHANNELS, self._uniform)
        lights = [PreparedLight("sky", self._power, self._axes, maps=prefilter_small(panorama))]
        views = enumerate(map(Frame, frame.image.unbind(), frame.alpha.unbind(), frame.depth.unbind()))
        lit = (LitFrame(view, camera[index], packed, 1.0, lights, None, None, None) for index, view in views)
        return torch.stack(list(map(light_in_kernel, lit))).permute(0, 2, 3, 1)


def without_gradient(camera: Camera) -> Camera:
    """Poses are refined by where surfaces land, and not by how they are lit."""
    pose = camera.world_to_camera
    return replace(camera, world_to_camera=pose.detach()) if pose.requires_grad else camera
