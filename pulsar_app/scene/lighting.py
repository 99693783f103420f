"""A scene's lights, made ready for its surfaces, its background and its floor."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from pulsar_app.scene.cache import Cache
from pulsar_app.scene.geometry import Geometry, thin, turn_about
from pulsar_app.scene.views import Bounds
from pulsar_app.shading import environment
from pulsar_app.shading.color import srgb_to_linear
from pulsar_app.shading.fields import Scalar, Vector, column, on_device
from pulsar_app.shading.ground import Ground
from pulsar_app.shading.lights import AmbientLight, DirectionalLight, EnvironmentLight, Light, PointLight
from pulsar_app.shading.shadows import ShadowMap
from pulsar_app.shading.sources import Kind, Source
from pulsar_app.shading.vectors import dot, level_axes, turn, unit

_GROUND_WIDTH = 2.5  # in radii of the scene
_GROUND_SPHERES = 8000
_GROUND_DARKNESS = 0.85
_SPREAD_PER_SOFTNESS = 14.0  # radians


def default_lights(side: Tensor, up: Vector) -> list[Light]:
    """A key light over the left shoulder of a camera on that side, and a studio to fill in and to reflect."""
    axes = level_axes(up)
    across, _, along = axes @ side
    bearing = torch.atan2(across, along)
    direction = turn_about(axes[1], bearing) @ (torch.tensor([0.6, -1.0, -0.6]) @ axes)
    key = DirectionalLight(tuple(round(value, 3) for value in direction.tolist()), intensity=2.0)
    return [key, EnvironmentLight(intensity=0.7, rotation=round(float(bearing.rad2deg()), 1))]


@dataclass(frozen=True)
class Lighting:
    lights: Sequence[Light]
    geometry: Geometry
    bounds: Bounds
    up: Vector
    cache: Cache

    @property
    def device(self) -> torch.device:
        return self.geometry.positions.device

    def sources(self) -> list[Source]:
        return [self._source(light, slot) for slot, light in enumerate(self.lights)]

    def panoramas(self, directions: Tensor) -> Tensor:
        """The light `[3, P]` that arrives from afar against unit `directions`."""
        total = torch.zeros_like(directions)
        for slot, light in enumerate(self.lights):
            if isinstance(light, EnvironmentLight):
                panorama = self.cache.call(_sharp_panorama, light.image, self.device, slot=slot)
                seen = environment.radiance(panorama, turn(self._axes(light, slot), directions))
                total = total + seen * self._power(light, slot)
            elif isinstance(light, AmbientLight):
                total = total + self._power(light, slot)
        return total

    @torch.no_grad()
    def ground_shadow(self, origins: Tensor, directions: Tensor) -> Tensor:
        """How much darker `[1, P]` a floor under the scene is where these rays meet it."""
        keep = self.cache.constant
        ground = keep(_ground, self.bounds, self.up, self.device)
        casters = keep(thin, self.geometry, _GROUND_SPHERES, slot="ground")[0]
        shadows, shares = [], []
        for slot, light in enumerate(self.lights):
            share = self._power(light, slot).mean()
            if isinstance(light, DirectionalLight | PointLight):
                shadow, irradiance = keep(_cast_on_ground, ground, casters, *_aim(light), slot=slot)
                shadows.append(shadow * light.shadows)
                shares.append(share * irradiance / torch.pi)
            else:
                shadows.append(keep(_sky_on_ground, ground, casters))
                if isinstance(light, EnvironmentLight):
                    share = share * self._prefiltered(light, slot).diffuse[:, 0].mean()
                shares.append(share)
        if not shadows:
            return torch.zeros_like(directions[:1])
        weights = torch.stack(shares)
        weights = _GROUND_DARKNESS * weights / weights.sum().clamp_min(1e-12)
        return ground.seen((torch.stack(shadows) * weights[:, None, None, None]).sum(0), origins, directions)

    def _source(self, light: Light, slot: int) -> Source:
        power = self._power(light, slot)
        if isinstance(light, AmbientLight):
            return Source(Kind.AMBIENT, power)
        if isinstance(light, EnvironmentLight):
            return Source(Kind.ENVIRONMENT, power, self._axes(light, slot), maps=self._prefiltered(light, slot))
        distant, aim, _ = shadow_key = _aim(light)
        shadows = None
        if light.shadows:
            shadows = self.cache.constant(_shadow_map, self.geometry, self.bounds, *shadow_key, slot=slot)
        return Source(Kind.DIRECTIONAL if distant else Kind.POINT, power, column(aim, self.device), shadows)

    def _power(self, light: Light, slot: int) -> Tensor:
        return self.cache.call(_power, light.color, light.intensity, self.device, slot=slot)

    def _prefiltered(self, light: EnvironmentLight, slot: int) -> environment.Prefiltered:
        return self.cache.call(_prefiltered, light.image, self.device, slot=slot)

    def _axes(self, light: EnvironmentLight, slot: int) -> Tensor:
        return self.cache.call(_panorama_axes, self.up, light.rotation, self.device, slot=slot)


def _aim(light: DirectionalLight | PointLight) -> tuple[bool, Vector, float]:
    """All that a light's shadows depend on: whether it is distant, its direction or position, and its softness."""
    if isinstance(light, DirectionalLight):
        return True, light.direction, light.softness
    return False, light.position, light.softness


def _power(color: Vector, intensity: Scalar, device: torch.device) -> Tensor:
    return srgb_to_linear(column(color, device)) * column(intensity, device)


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


def _shadow_map(geometry: Geometry, bounds: Bounds, distant: bool, aim: Vector, softness: float) -> ShadowMap:
    draw = ShadowMap.directional if distant else ShadowMap.point
    return draw(geometry.spheres(), bounds.centre, bounds.radius, on_device(aim, torch.device("cpu")), softness)


def _ground(bounds: Bounds, up: Vector, device: torch.device) -> Ground:
    axes = level_axes(up)
    drop = ((bounds.points - bounds.centre) @ axes[1] - bounds.radii).min()
    return Ground(column(bounds.centre + drop * axes[1], device), axes.to(device), _GROUND_WIDTH * bounds.radius)


def _sky_on_ground(ground: Ground, casters: Geometry) -> Tensor:
    return ground.sky_shadow(casters.spheres())


def _cast_on_ground(
    ground: Ground, casters: Geometry, distant: bool, aim: Vector, softness: float
) -> tuple[Tensor, Tensor]:
    """A light's shadow, and the irradiance at the floor's centre for intensity 1."""
    vector, spread = column(aim, ground.axes.device), min(1, _SPREAD_PER_SOFTNESS * softness)
    to_light = -unit(vector) if distant else vector - ground.centre
    irradiance = (turn(ground.axes, unit(to_light))[1] / dot(to_light, to_light).clamp_min(1e-12)).clamp_min(0)
    cast = ground.directional_shadow if distant else ground.point_shadow
    return cast(casters.spheres(), vector, spread), irradiance.squeeze()
