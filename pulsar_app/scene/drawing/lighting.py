"""A scene's lights, made ready for its surfaces, its background and its floor."""

import functools
from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor

from pulsar_app.model.poses import turn_about
from pulsar_app.scene.description.lights import AmbientLight, DirectionalLight, EnvironmentLight, Light, PointLight
from pulsar_app.scene.drawing.baking import bake
from pulsar_app.scene.drawing.floor import SPREAD_PER_SOFTNESS, Floor
from pulsar_app.scene.resolved.bounds import Bounds, find_bounds
from pulsar_app.scene.resolved.geometry import Geometry, joined
from pulsar_app.scene.resolved.objects import ResolvedObject
from pulsar_app.scene.resolved.scene import ResolvedScene
from pulsar_app.shading import environment
from pulsar_app.shading.color import srgb_to_linear
from pulsar_app.shading.ground import Ground
from pulsar_app.shading.prepared_lights import Lamp, PreparedLight
from pulsar_app.shading.shadows import ShadowMap
from pulsar_app.shading.suns import Daylight, SkySamples, Sun, sample_skies, split_suns
from pulsar_app.shading.vectors import Scalar, Vector, column, level_axes, on_device, turn

_SUN_SOFTNESS = 0.004  # at the least


class Lighting:
    def __init__(self, scene: ResolvedScene) -> None:
        self._scene, self._memo, self._device = scene, scene.memo, scene.device
        self._aimed: dict[tuple[int, int], PreparedLight] = {}
        self._panoramas: dict[int, tuple[Tensor, environment.Prefiltered]] = {}  # with their axes first

    @functools.cached_property
    def lights(self) -> list[PreparedLight]:
        prepared = []
        for slot, light in enumerate(self._scene.lights):
            power = self._power(light, slot)
            for index, lamp in enumerate(self._lamps(light, slot, power)):
                if (key := (slot, index)) not in self._aimed:
                    self._aimed[key] = self._prepared(lamp, key)
                prepared.append(self._aimed[key]._replace(power=lamp.power))
            if isinstance(light, AmbientLight):
                prepared.append(PreparedLight("ambient", power))
            elif isinstance(light, EnvironmentLight):
                if slot not in self._panoramas:
                    self._panoramas[slot] = self._axes(light, slot), self._prefiltered(light, slot)
                axes, maps = self._panoramas[slot]
                prepared.append(PreparedLight("sky" if light.shadows else "environment", power, axes, maps=maps))
        return prepared

    def forget_powers(self) -> None:
        """`lights` will work them out again, and keep its shadow maps and panoramas."""
        vars(self).pop("lights", None)

    @functools.cached_property
    def baked(self) -> dict[ResolvedObject, Tensor]:
        """For each lit object, what its primitives see of the skies. It is empty if no panorama casts shadows."""
        return bake(self._scene, *self._casters, self._sky_samples) if self._skies else {}

    def panoramas(self, directions: Tensor) -> Tensor:
        """The light `[3, P]` that arrives from afar against unit `directions`."""
        total = torch.zeros_like(directions)
        for slot, light in enumerate(self._scene.lights):
            if isinstance(light, EnvironmentLight):
                panorama = self._memo.differentiable(_sharp_panorama, light.image, self._device, slot=slot)
                seen = environment.radiance(panorama, turn(self._axes(light, slot), directions))
                total = total + seen * self._power(light, slot)
            elif isinstance(light, AmbientLight):
                total = total + self._power(light, slot)
        return total

    @functools.cached_property
    @torch.no_grad()
    def floor(self) -> tuple[Ground, Tensor] | None:
        """The floor and the shadow on it, or None if no light casts one."""
        floor = Floor(self._scene)
        for slot, light in enumerate(self._scene.lights):
            power = self._power(light, slot)
            for index, lamp in enumerate(self._lamps(light, slot, power)):
                floor.add_lamp(lamp, (slot, index))
            if isinstance(light, AmbientLight):
                floor.add_even_light(power, None, slot)
            elif isinstance(light, EnvironmentLight) and not light.shadows:
                floor.add_even_light(power, self._prefiltered(light, slot), slot)
        if self._skies:
            floor.add_skies(self._sky_powers.sum(0), self._sky_samples)
        shadow = floor.shadow()
        return None if shadow is None else (floor.ground, shadow)

    @functools.cached_property
    def _casters(self) -> tuple[list[ResolvedObject], Bounds]:
        """What shadows the objects. Unlit Gaussians do not: a captured room or sky would leave them in the dark."""
        scene = self._scene
        objects = [item for item in scene.drawn if item.primitive == "spheres" or not item.unlit]
        if len(objects) == len(scene.drawn):
            return objects, scene.bounds
        return objects, self._memo.constant(find_bounds, [item.geometry for item in objects], slot="casters")

    @functools.cached_property
    def _skies(self) -> dict[int, EnvironmentLight]:
        """The panoramas that cast shadows, by their places among the lights."""
        lights = enumerate(self._scene.lights)
        return {slot: light for slot, light in lights if isinstance(light, EnvironmentLight) and light.shadows}

    @functools.cached_property
    def _sky_powers(self) -> Tensor:
        return torch.stack([self._power(light, slot).detach() for slot, light in self._skies.items()])

    @functools.cached_property
    def _sky_samples(self) -> SkySamples:
        """All the skies as one, for a total power of 1, so that a lone sky's intensity and colour are free to edit."""
        total = self._sky_powers.sum(0)
        shares = torch.where(total > 0, self._sky_powers / total, 1 / len(self._skies))
        daylights = [self._daylight(light, slot) for slot, light in self._skies.items()]
        axes = [self._axes(light, slot) for slot, light in self._skies.items()]
        return self._memo.constant(sample_skies, daylights, axes, shares)

    def _lamps(self, light: Light, slot: int, power: Tensor) -> list[Lamp]:
        if isinstance(light, DirectionalLight):
            return [Lamp(power, light.shadows, True, light.direction, light.softness)]
        if isinstance(light, PointLight):
            return [Lamp(power, light.shadows, False, light.position, light.softness)]
        if isinstance(light, AmbientLight) or not light.shadows:
            return []
        suns = self._daylight(light, slot).suns
        return self._memo.differentiable(_sun_lamps, suns, self._axes(light, slot), power, slot=slot)

    def _prepared(self, lamp: Lamp, slot: tuple[int, int]) -> PreparedLight:
        shadows = None
        if lamp.shadows:
            objects, bounds = self._casters
            parts = [item.geometry for item in objects]
            shadows = self._memo.constant(_shadow_map, parts, bounds, *lamp.shadow_key, slot=slot)
        kind: Literal["directional", "point"] = "directional" if lamp.distant else "point"
        return PreparedLight(kind, lamp.power, column(lamp.aim, self._device), shadows)

    def _power(self, light: Light, slot: int) -> Tensor:
        color = self._memo.differentiable(_linear_color, light.color, self._device, slot=slot)
        return self._memo.differentiable(_power, color, light.intensity, slot=slot)

    def _prefiltered(self, light: EnvironmentLight, slot: int) -> environment.Prefiltered:
        image = self._daylight(light, slot).sky if light.shadows else light.image
        return self._memo.differentiable(_prefiltered, image, self._device, slot=slot)

    def _daylight(self, light: EnvironmentLight, slot: int) -> Daylight:
        return self._memo.differentiable(_daylight, light.image, self._device, slot=slot)

    def _axes(self, light: EnvironmentLight, slot: int) -> Tensor:
        return self._memo.differentiable(_panorama_axes, self._scene.up, light.rotation, self._device, slot=slot)


def _daylight(image: Tensor | None, device: torch.device) -> Daylight:
    return split_suns(environment.studio(device) if image is None else on_device(image, device))


def _sun_lamps(suns: Sequence[Sun], axes: Tensor, power: Tensor) -> list[Lamp]:
    lamps = []
    for toward, irradiance, spread in suns:
        softness = max(_SUN_SOFTNESS, round(spread / SPREAD_PER_SOFTNESS, 3))
        lamps.append(Lamp(power * irradiance, True, True, -turn(axes.T, toward)[:, 0], softness))
    return lamps


def _linear_color(color: Vector, device: torch.device) -> Tensor:
    return srgb_to_linear(column(color, device))


def _power(color: Tensor, intensity: Scalar) -> Tensor:
    factor = on_device(intensity, color.device)
    return color * (factor.reshape(-1, 1) if factor.ndim else factor)


def _prefiltered(image: Tensor | None, device: torch.device) -> environment.Prefiltered:
    return _prefiltered_studio(device) if image is None else environment.prefilter(on_device(image, device))


@functools.cache
def _prefiltered_studio(device: torch.device) -> environment.Prefiltered:
    return environment.prefilter(environment.studio(device))


def _sharp_panorama(image: Tensor | None, device: torch.device) -> Tensor:
    image = environment.studio(device) if image is None else on_device(image, device)
    return environment.with_margin(image.permute(2, 0, 1))


def _panorama_axes(up: Vector, rotation: Scalar, device: torch.device) -> Tensor:
    axes = level_axes(up)
    return on_device(axes @ turn_about(axes[1], -on_device(rotation, axes.device).deg2rad()), device)


def _shadow_map(parts: Sequence[Geometry], bounds: Bounds, distant: bool, aim: Vector, softness: float) -> ShadowMap:
    draw = ShadowMap.directional if distant else ShadowMap.point
    blockers = joined([part.as_blockers() for part in parts]).as_spheres()
    spheres = blockers.with_features(blockers.positions)  # any that are at hand, since only depth is wanted
    return draw(spheres, bounds.centre, bounds.radius, on_device(aim, torch.device("cpu")), softness)
