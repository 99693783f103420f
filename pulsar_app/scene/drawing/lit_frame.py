"""From a rendered frame of the spheres' values to a lit picture, in plain torch. It is the lighting kernel's twin."""

from dataclasses import dataclass

import torch
from torch import Tensor

from pulsar_app.model.camera import Camera
from pulsar_app.model.frame import Frame
from pulsar_app.scene.drawing import pixels
from pulsar_app.scene.drawing.features import Packed
from pulsar_app.shading.color import linear_to_srgb, srgb_to_linear, tone_map
from pulsar_app.shading.prepared_lights import PreparedLight
from pulsar_app.shading.surface import Surface
from pulsar_app.shading.textures import enlarged
from pulsar_app.shading.vectors import dot


@dataclass(frozen=True)
class LitFrame:
    frame: Frame
    camera: Camera
    packed: Packed
    growth: float  # of the spheres, where only some are drawn
    lights: list[PreparedLight]
    hidden: Tensor | None  # [h, w], stretched over the frame: exp(-hidden) dims ambient and environment light
    gain: Tensor | None  # of the exposure
    tone_map: str | None  # None for linear light, which is not exposed either


def light_in_torch(lit: LitFrame) -> Tensor:
    """`[3, H, W]` over no background."""
    covered = pixels.Covered(lit.frame.alpha)
    values = lit.packed.unpack(covered.features(lit.frame.image))
    color = srgb_to_linear(values["color"])
    points = pixels.surface_points(lit.camera, lit.frame.depth, covered, values)
    surface = Surface(*points, color, values["roughness"].clamp(0, 1), values["metallic"].clamp(0, 1))
    thickness = values["thickness"] * lit.growth
    openness = 1 if lit.hidden is None else (-covered.take(enlarged(lit.hidden, lit.frame.alpha.shape)[None])).exp()
    light = torch.zeros_like(surface.position)
    for prepared in lit.lights:
        reflected = _reflected(prepared, surface, thickness, openness, values.get("baked"))
        light = torch.addcmul(light, *reflected)

    if lit.tone_map is not None:
        if lit.gain is not None:
            color, light = color * lit.gain, light * lit.gain
        light = tone_map(light, lit.tone_map)
    if "unlit" in lit.packed.channels:
        light = torch.lerp(light, color.clamp_max(1), values["unlit"])
    return covered.picture(light if lit.tone_map is None else linear_to_srgb(light))


def _reflected(
    light: PreparedLight, surface: Surface, thickness: Tensor, openness: Tensor | float, baked: Tensor | None
) -> tuple[Tensor, Tensor]:
    """What the surface sends to the eye for a power of 1, and the power that reaches it."""
    kind, power, aim, shadows, maps = light
    if aim is None:
        return surface.lit_evenly(), power * openness
    if maps is not None:
        if kind == "sky":
            return surface.lit_by(maps, aim, baked), power
        return surface.lit_by(maps, aim), power * openness
    to_light = -aim
    if kind == "point":
        to_light = aim - surface.position
        power = power / dot(to_light, to_light).clamp_min(1e-12)
    if shadows is not None:
        power = power * shadows.visibility(surface.position, surface.normal, thickness)
    return surface.lit_from(to_light), power
