"""From linear light to the display, and back."""

import torch
from torch import Tensor

TONE_MAPS = ("neutral", "aces", "none")


def srgb_to_linear(values: Tensor) -> Tensor:
    return torch.where(values > 0.04045, ((values.clamp_min(0.04045) + 0.055) / 1.055) ** 2.4, values / 12.92)


def linear_to_srgb(values: Tensor) -> Tensor:
    curve = (values.clamp_min(0.0031308).log() / 2.4).exp()  # several times quicker than pow on a CPU
    return torch.where(values > 0.0031308, 1.055 * curve - 0.055, values * 12.92)


def tone_map(light: Tensor, name: str) -> Tensor:
    """Linear light `[3, ...]` brought into 0..1."""
    light = light.clamp_min(0)
    if name == "neutral":
        return _khronos_neutral(light)
    if name == "aces":  # Krzysztof Narkowicz's fit
        light = 0.6 * light
        light = light * (2.51 * light + 0.03) / (light * (2.43 * light + 0.59) + 0.14)
    return light.clamp_max(1)


def _khronos_neutral(light: Tensor) -> Tensor:
    """Khronos PBR Neutral: it keeps a material's colour up to the knee, and whitens highlights above it."""
    knee, headroom, whitening = 0.76, 0.24, 0.15
    darkest = light.amin(0).clamp_max(0.08)
    light = light - darkest * (1 - 6.25 * darkest)
    peak = light.amax(0).clamp_min(knee)
    shown = 1 - headroom**2 / (peak + (headroom - knee))
    return torch.lerp(shown, light * (shown / peak), 1 / (whitening * (peak - shown) + 1))
