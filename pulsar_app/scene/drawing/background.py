"""What is seen past the objects: the floor's shadows, and a colour or the panoramas."""

import torch
from torch import Tensor

from pulsar_app.model.camera import Camera
from pulsar_app.model.frame import Frame
from pulsar_app.scene.drawing import pixels, screen
from pulsar_app.scene.drawing.compositing import Planes
from pulsar_app.scene.drawing.lighting import Lighting
from pulsar_app.scene.drawing.shot import Shot
from pulsar_app.shading.color import linear_to_srgb, srgb_to_linear, tone_map
from pulsar_app.shading.textures import enlarged
from pulsar_app.shading.vectors import Vector, on_device, unit

_FADE_WIDTH = 0.2  # of the picture's width or height


def over_background(planes: Planes, shot: Shot, *, learns_shape: bool) -> Frame:
    """The whole picture. Where nothing lies behind the objects, the floor's shadows add to its alpha.

    Without `learns_shape`, a gradient to the planes' alpha would reach nothing, so the image sends none.
    """
    alpha, behind = planes.alpha, _behind(shot)
    if shot.scene.ground and shot.output in ("display", "linear"):
        brightness = _ground_brightness(shot)
        alpha, behind = (1 - (1 - alpha) * brightness, None) if behind is None else (alpha, behind * brightness)
    if planes.alpha.requires_grad and not learns_shape:
        planes = planes._replace(alpha=planes.alpha.detach())
    image = screen.finished(planes, behind, clamped=shot.output == "display")
    return Frame(image, alpha, planes.depth, background=None if behind is None else behind.permute(1, 2, 0))


def _behind(shot: Shot) -> Tensor | None:
    """`[3, H or 1, W or 1]`. None is transparent."""
    scene, background, is_linear = shot.scene, shot.scene.background, shot.output == "linear"
    if background is None or shot.output == "normal":
        return None
    if isinstance(background, str):
        light = _panoramas(shot.lighting, shot.camera)
        return light if is_linear else linear_to_srgb(tone_map(shot.exposed(light), scene.tone_map))
    color = scene.memo.differentiable(_plain_color, background, scene.device, is_linear)
    return color if scene.ground and shot.output != "color" else color.clone()  # a frame must not hold what is kept


def _plain_color(background: Vector, device: torch.device, is_linear: bool) -> Tensor:
    color = on_device(background, device).reshape(3, 1, 1)
    return srgb_to_linear(color) if is_linear else color


def _panoramas(lighting: Lighting, camera: Camera) -> Tensor:
    light = lighting.panoramas(unit(pixels.rays(camera)[1]))
    return light.expand(3, camera.height * camera.width).unflatten(1, (camera.height, camera.width))


def _ground_brightness(shot: Shot) -> Tensor:
    """The shadows are soft, so a small picture of them is enough."""
    width, height = shot.camera.width, shot.camera.height
    step = max(1, min(height, width) // (100 if shot.is_coarse else 300))
    rows, columns, device = height // step, width // step, shot.scene.device
    if (floor := shot.lighting.floor) is None:
        return torch.ones(height, width, dtype=torch.float32, device=device)
    fades = shot.scene.ground_fade and not isinstance(shot.scene.background, str)  # a panorama is a box in any case
    fade = shot.scene.memo.constant(_fade, rows, columns, device) if fades else None
    small = screen.floor_brightness(*floor, shot.camera, (rows, columns), fade, linear=shot.output == "linear")
    return enlarged(small, (height, width))


def _fade(height: int, width: int, device: torch.device) -> Tensor:
    """`[H, W]`: 0 in the pixels at the border, rising smoothly to 1."""

    def along(count: int) -> Tensor:
        from_middle = torch.linspace(-1, 1, count, dtype=torch.float32, device=device).abs()
        rise = ((1 - from_middle) / (2 * _FADE_WIDTH)).clamp(0, 1)
        return rise * rise * (3 - 2 * rise)

    return along(height)[:, None] * along(width)
