"""Image-based light by the split-sum approximation (Karis, "Real Shading in Unreal Engine 4", 2013).

Directions are in a panorama's own axes: y is up, and its middle column lies along -z.
"""

import functools
import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from pulsar_app.shading.textures import look_up
from pulsar_app.shading.vectors import disc, dot, unit

ROWS = 256  # at which a panorama lights a scene
_FILTER_ROWS = (128, 128, 64, 64, 32, 32, 32)  # for each roughness after the mirror's, in even steps up to 1
_DIFFUSE_ROWS = 64
_LEVELS = 1 + len(_FILTER_ROWS)
_TABLE_SIZE = 32


class Prefiltered(NamedTuple):
    """Each is `[3, H, W]`, with a texel's channels side by side in memory."""

    diffuse: Tensor  # the cosine-weighted mean radiance about each normal
    glossy: Tensor  # the panorama blurred for each roughness, one below another


def prefilter(image: Tensor) -> Prefiltered:
    """What `diffuse_light` and `glossy_light` look up, from radiance `[H, W, 3]`."""
    sharp = resized(image.permute(2, 0, 1), ROWS)
    blurred = [_convolved(sharp, rows, level / (_LEVELS - 1)) for level, rows in enumerate(_FILTER_ROWS, 1)]
    glossy = torch.cat([with_margin(resized(level, ROWS)) for level in (sharp, *blurred)], 1)
    # At roughness 1 the lobe is the cosine itself.
    diffuse = with_margin(_convolved(sharp, _DIFFUSE_ROWS, 1))
    return Prefiltered(*(maps.permute(1, 2, 0).contiguous().permute(2, 0, 1) for maps in (diffuse, glossy)))


def prefilter_small(panorama: Tensor) -> Prefiltered:
    """As `prefilter`, from `[3, H, 2H]` and at that size. It is quick enough to repeat at each step of a fit."""
    lobes = _every_lobe_spectrum(panorama.shape[1], panorama.device)
    levels = with_margin(torch.cat([panorama, _under_lobes(panorama, lobes).flatten(0, 1)])).unflatten(0, (-1, 3))
    return Prefiltered(levels[-1], levels.permute(0, 2, 3, 1).flatten(0, 1).permute(2, 0, 1))


def diffuse_light(maps: Prefiltered, normals: Tensor) -> Tensor:
    return radiance(maps.diffuse, normals)


def glossy_light(maps: Prefiltered, directions: Tensor, roughness: Tensor) -> Tensor:
    """The mean radiance over the lobes of `roughness` `[1, P or 1]` about `directions` `[3, P]`."""
    columns = maps.glossy.shape[2] - 2
    x, y = _coordinates(directions, columns // 2, columns)
    level = roughness[0] * (_LEVELS - 1)
    lower = level.detach().floor().clamp(0, _LEVELS - 2)
    if len(level) == 1:  # mixing the two levels first saves a look-up
        pair = maps.glossy.unflatten(1, (_LEVELS, -1)).index_select(
            1, torch.cat([lower, lower + 1]).nan_to_num().long()
        )
        return look_up(torch.lerp(pair[:, 0], pair[:, 1], level - lower), x, y)
    y = (y + (2 * lower + 1 - _LEVELS)) / _LEVELS
    return torch.lerp(look_up(maps.glossy, x, y), look_up(maps.glossy, x, y + 2 / _LEVELS), level - lower)


def radiance(panorama: Tensor, directions: Tensor) -> Tensor:
    """Looks along unit `directions` `[3, P]` in a panorama that went through `with_margin`."""
    return look_up(panorama, *_coordinates(directions, panorama.shape[1] - 2, panorama.shape[2] - 2))


def with_margin(panorama: Tensor) -> Tensor:
    """Adds a pixel around `[3, H, W]`, so that look-ups wrap in longitude and stop at the poles."""
    wrapped = torch.cat([panorama[..., -1:], panorama, panorama[..., :1]], 2)
    return torch.cat([wrapped[:, :1], wrapped, wrapped[:, -1:]], 1)


def resized(panorama: Tensor, rows: int) -> Tensor:
    """`[3, H, W]` as `[3, rows, 2 rows]`."""
    if panorama.shape[1] >= rows:
        return functional.adaptive_avg_pool2d(panorama, (rows, 2 * rows))
    latitude, longitude = _angles(rows, panorama.device)
    height, width = panorama.shape[1:]
    x = (longitude * (width / (width + 2) / math.pi)).repeat(rows)
    y = (latitude * (-2 * height / (height + 2) / math.pi)).repeat_interleave(2 * rows)
    return look_up(with_margin(panorama), x, y).unflatten(1, (rows, -1))


def texels(rows: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """The direction `[3, P]` and the solid angle `[P]` of each texel of a panorama with so many rows."""
    latitude, longitude = _angles(rows, device)
    height, width = latitude.sin()[:, None], latitude.cos()[:, None]
    directions = torch.stack(torch.broadcast_tensors(width * longitude.sin(), height, -width * longitude.cos()))
    return directions.flatten(1), (width * (math.pi / rows) ** 2).expand(-1, 2 * rows).flatten()


def specular_albedo(f0: Tensor, facing: Tensor, roughness: Tensor) -> Tensor:
    """The integral of `pbr_bsdf`'s specular lobe over all lights, where `facing` is n·v."""
    scale, bias = look_up(albedo_table(f0.device), 2 * facing[0] - 1, 2 * roughness[0] - 1)
    return torch.addcmul(bias, f0, scale)


def studio(device: torch.device) -> Tensor:
    """A neutral room with three soft boxes, `[H, W, 3]`."""
    latitude, longitude = _angles(ROWS // 2)
    latitude, longitude = latitude.rad2deg()[:, None], longitude.rad2deg() + 180
    room = 0.12 + 0.4 * torch.sigmoid(latitude / 12) + torch.zeros_like(longitude)
    # Degrees: the bearing of a box from +z towards -x, its elevation, its half width and half height; its radiance.
    for bearing, elevation, wide, high, glow in ((40, 42, 22, 14, 5.0), (285, 15, 10, 22, 2.5), (170, 50, 35, 9, 4.0)):
        aside = ((longitude - bearing + 180) % 360 - 180).abs()
        room = room + glow * torch.sigmoid((wide - aside) / 2) * torch.sigmoid(
            (high - (latitude - elevation).abs()) / 2
        )
    return room[..., None].expand(-1, -1, 3).to(device)


def _coordinates(directions: Tensor, rows: int, columns: int) -> tuple[Tensor, Tensor]:
    x, y, z = directions
    height = y.clamp(-1 + 1e-6, 1 - 1e-6)
    if directions.requires_grad:  # at a pole the longitude means nothing, and its gradient has no bound
        x, z = (each.where(height == y, each.detach()) for each in (x, z))
    longitude, latitude = torch.atan2(x, 1e-12 - z), height.asin()
    return longitude * (columns / (columns + 2) / math.pi), latitude * (-2 * rows / (rows + 2) / math.pi)


def _angles(rows: int, device: torch.device | None = None) -> tuple[Tensor, Tensor]:
    """The latitude of each row and the longitude of each column."""
    steps = (torch.arange(2 * rows, dtype=torch.float32, device=device) + 0.5) * (math.pi / rows)
    return math.pi / 2 - steps[:rows], steps - math.pi


def _convolved(panorama: Tensor, rows: int, roughness: float) -> Tensor:
    """The mean under a GGX lobe seen head-on."""
    return _under_lobes(resized(panorama, rows), _lobe_spectra(rows, roughness, panorama.device))


def _under_lobes(panorama: Tensor, lobes: Tensor) -> Tensor:
    """A lobe is the same at every longitude, so each row pair is one FFT. `lobes` may be a batch."""
    mixed = torch.einsum("...abk,cbkz->...cakz", lobes, torch.view_as_real(torch.fft.rfft(panorama)))
    return torch.fft.irfft(torch.view_as_complex(mixed.contiguous())).clamp_min(0)


@functools.cache
@torch.inference_mode(False)
def _every_lobe_spectrum(rows: int, device: torch.device) -> Tensor:
    return torch.stack([_lobe_spectra(rows, level / (_LEVELS - 1), device) for level in range(1, _LEVELS)])


def _lobe_spectra(rows: int, roughness: float, device: torch.device) -> Tensor:
    latitude, longitude = _angles(rows, device)
    sine, cosine = latitude.sin()[:, None], latitude.cos()[:, None]
    alignment = (sine[:, None] * sine + cosine[:, None] * cosine * (longitude - longitude[0]).cos()).clamp(0, 1)
    weights = alignment * cosine / (1 + (roughness**4 - 1) * (1 + alignment) / 2) ** 2
    return torch.fft.rfft(weights / weights.sum((1, 2), keepdim=True)).real


@functools.cache
@torch.inference_mode(False)
def albedo_table(device: torch.device) -> Tensor:
    """The factor of F0 and the remainder, by roughness (rows) and n·v (columns), from samples of the GGX normals."""
    steps = (torch.arange(_TABLE_SIZE, dtype=torch.float32) + 0.5) / _TABLE_SIZE
    alpha, facing = steps.clamp_min(0.08)[:, None, None] ** 2, steps[:, None]
    x, y = disc(512)
    half = unit(torch.stack(torch.broadcast_tensors(alpha * x, alpha * y, (1 - x**2 - y**2).sqrt())))
    view = torch.stack([(1 - facing**2).sqrt(), 0 * facing, facing])[:, None]
    view_half = dot(view, half)[0].clamp_min(0)
    lit = 2 * view_half * half[2] - facing

    def masking(cosine: Tensor) -> Tensor:
        return (1 + alpha**2 * (cosine.clamp_min(1e-4) ** -2 - 1)).sqrt() / 2

    weights = (lit > 0) * view_half / ((masking(facing) + masking(lit)) * half[2] * facing)
    fresnel = (1 - view_half) ** 5
    return torch.stack([(weights * (1 - fresnel)).mean(-1), (weights * fresnel).mean(-1)]).to(device)
