"""Looking up and blurring `[C, H, W]` images."""

import torch
from torch import Tensor
from torch.nn import functional

_SAMPLES_PER_THREAD = 10_000


def look_up(texture: Tensor, x: Tensor, y: Tensor, *, outside: str = "border") -> Tensor:
    """Bilinear samples `[C, P]` at coordinates `[P]`, which run from -1 to 1 between the texture's outer edges."""
    grid = torch.stack(torch.broadcast_tensors(x, y), -1)
    count = len(grid)
    # On a CPU, grid_sample shares only the images of a batch among its threads.
    shares = min(torch.get_num_threads(), count // _SAMPLES_PER_THREAD) if grid.is_cpu else 1
    if shares <= 1:
        samples = functional.grid_sample(texture[None], grid[None, None], padding_mode=outside, align_corners=False)
        return samples[0, :, 0]
    grid = functional.pad(grid, (0, 0, 0, -count % shares)).view(shares, 1, -1, 2)
    samples = functional.grid_sample(
        texture.expand(shares, -1, -1, -1), grid, padding_mode=outside, align_corners=False
    )
    return samples.transpose(0, 1).flatten(1)[:, :count]


def enlarged(plane: Tensor, size: tuple[int, ...]) -> Tensor:
    """`[H, W]` at a larger size, bilinearly."""
    if plane.shape == size:
        return plane
    return functional.interpolate(plane.view(1, 1, *plane.shape), size, mode="bilinear").view(size)


def blur(texture: Tensor, passes: int) -> Tensor:
    """Nearly a Gaussian blur, whose variance is `passes / 2` square pixels."""
    for _ in range(passes):
        texture = functional.pad(texture, (1, 1, 1, 1), mode="replicate")
        texture = (texture[:, :-2] + texture[:, 2:]).add_(texture[:, 1:-1], alpha=2)
        texture = (texture[..., :-2] + texture[..., 2:]).add_(texture[..., 1:-1], alpha=2).div_(16)
    return texture
