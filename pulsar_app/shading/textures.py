"""Looking up and blurring `[C, H, W]` images."""

import torch
from torch import Tensor
from torch.nn import functional


def look_up(texture: Tensor, x: Tensor, y: Tensor, *, outside: str = "border") -> Tensor:
    """Bilinear samples `[C, P]` at coordinates `[P]`, which run from -1 to 1 between the texture's outer edges."""
    grid = torch.stack(torch.broadcast_tensors(x, y), -1)[None, None]
    return functional.grid_sample(texture[None], grid, padding_mode=outside, align_corners=False)[0, :, 0]


def blur(texture: Tensor, passes: int) -> Tensor:
    """Nearly a Gaussian blur, whose variance is `passes / 2` square pixels."""
    for _ in range(passes):
        texture = functional.pad(texture, (1, 1, 1, 1), mode="replicate")
        texture = (texture[:, :-2] + texture[:, 2:]).add_(texture[:, 1:-1], alpha=2)
        texture = (texture[..., :-2] + texture[..., 2:]).add_(texture[..., 1:-1], alpha=2).div_(16)
    return texture
