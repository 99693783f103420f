"""The shadows that spheres cast on a floor, as small pictures of it. They carry no gradients.

Each is the mean of many hard shadows, so it is sharp where an object touches the floor and soft further away.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from pulsar_app.model.blends import NearestBlend
from pulsar_app.model.camera import Camera
from pulsar_app.model.rays import through_pixels
from pulsar_app.model.spheres import Spheres
from pulsar_app.rendering import render
from pulsar_app.shading.color import linear_to_srgb
from pulsar_app.shading.suns import SkySamples
from pulsar_app.shading.textures import blur, look_up
from pulsar_app.shading.vectors import disc, dot, level_axes, turn, unit

_SIZE = 192
_SKY_SAMPLES = 96
_LIGHT_SAMPLES = 24


@dataclass(frozen=True)
class Ground:
    """A square of floor. Its own coordinates are x and z from -1 to 1, and y for the height above it."""

    centre: Tensor  # [3, 1]
    axes: Tensor  # from the scene's directions to its own, [3, 3]
    half_width: float

    def local(self, positions: Tensor) -> Tensor:
        return turn(self.axes, positions - self.centre) / self.half_width

    def sky_shadow(self, spheres: Spheres) -> Tensor:
        """The share of an even sky that is hidden, `[1, S, S]`."""
        x, z = disc(_SKY_SAMPLES).to(self.axes.device)
        return self._shadow(spheres, torch.stack([x, (1 - x * x - z * z).sqrt(), z])[..., None], 4)

    def panorama_shadow(self, spheres: Spheres, samples: SkySamples) -> tuple[Tensor, Tensor]:
        """The share of a sky's light that is hidden, `[1, S, S]`, and the irradiance of the open floor."""
        toward = turn(self.axes, samples.toward.T.to(self.axes))
        light = samples.irradiance.to(self.axes).mean(1) * toward[1] * (samples.solid_angles > 0).to(self.axes)
        if not (lit := light > 0).any():
            return self.axes.new_zeros(1, _SIZE, _SIZE), self.axes.new_zeros(())
        return self._shadow(spheres, toward[:, lit, None], 4, weights=light[lit]), light[lit].sum()

    def directional_shadow(self, spheres: Spheres, direction: Tensor, spread: float) -> Tensor:
        """For light that travels along `direction` `[3, 1]`, from a disc `spread` radians in radius."""
        return self._shadow(spheres, self._around(unit(turn(self.axes, -direction)), spread), 2)

    def point_shadow(self, spheres: Spheres, position: Tensor, spread: float) -> Tensor:
        lamps = self._around(self.local(position), spread)
        return self._shadow(spheres, lamps - self.local(spheres.positions.T)[:, None], 2, finite=True)

    @torch.no_grad()
    def brightness(
        self, shadow: Tensor, camera: Camera, size: tuple[int, int], fade: Tensor | None, *, linear: bool
    ) -> Tensor:
        """A camera's picture `[H, W]` of a white floor, linear or in sRGB. `fade` `[H, W]` multiplies the shadow."""
        rays = through_pixels(camera.resized(size[1], size[0]))
        seen = self.seen(shadow, *(each.flatten(1) for each in rays)).view(size)
        light = 1 - (seen if fade is None else seen * fade)
        return light if linear else linear_to_srgb(light)

    def seen(self, shadow: Tensor, origins: Tensor, directions: Tensor) -> Tensor:
        """What rays see of a shadow, `[1, P]`: nothing from below, or beyond the square."""
        origins, directions = self.local(origins), turn(self.axes, directions)
        descends = (directions[1] < 0) & (origins[1] > 0)
        travel = origins[1] / directions[1].clamp_max(-1e-12)
        x, z = (origins[::2] - travel * directions[::2]).clamp(-2, 2)
        return look_up(shadow, x, z, outside="zeros") * descends

    def _around(self, middle: Tensor, spread: float) -> Tensor:
        """Points `[3, K, 1]` on a disc about `middle` that faces the floor's centre."""
        across = level_axes(middle[:, 0])[::2].T @ disc(_LIGHT_SAMPLES)
        return (middle + across.to(middle.device) * (spread * dot(middle, middle).sqrt()))[..., None]

    def _shadow(
        self, spheres: Spheres, to_light: Tensor, passes: int, *, finite: bool = False, weights: Tensor | None = None
    ) -> Tensor:
        """Slides each sphere down to the floor along `to_light` `[3, K, N or 1]`, and draws them from above."""
        local = self.local(spheres.positions.T)
        slide = local[1] / to_light[1].clamp_min(1e-6)
        x, z = local[::2, None] - slide * to_light[::2]
        radii = torch.as_tensor(spheres.radii) / self.half_width * (to_light[1] > 1e-6) * (1 + slide if finite else 1)
        flat = Spheres(torch.stack([x, z, torch.full_like(x, 4)], -1), radii.clamp_max(2), spheres.features)
        above = Camera(
            torch.eye(4), torch.full((4,), _SIZE / 2), _SIZE, _SIZE, near=1, far=5, projection="orthographic"
        )
        hard = render(flat, above, NearestBlend()).alpha
        mean = hard.mean(0) if weights is None else (hard * weights[:, None, None]).sum(0) / weights.sum()
        shadow = blur(mean[None], passes)
        steps = torch.linspace(-1, 1, _SIZE, dtype=shadow.dtype, device=shadow.device)
        fade = ((1 - torch.hypot(steps, steps[:, None])) / 0.6).clamp(0, 1)
        return shadow * fade * fade * (3 - 2 * fade)
