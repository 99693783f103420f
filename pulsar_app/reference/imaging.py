"""The twins of pulsar_app.imaging's operations, for batches."""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor


def rotate90(images: Tensor, *, clockwise: bool = True, layout: str = "NHWC") -> Tensor:
    return images.rot90(-1 if clockwise else 1, (layout.index("H"), layout.index("W"))).contiguous()


def warp_affine(
    images: Tensor,
    matrix: Tensor,
    size: Sequence[int],
    *,
    border: str = "replicate",
    border_value: float = 0.0,
    layout: str = "NHWC",
) -> Tensor:
    pixels = images.movedim(layout.index("C"), -1).to(matrix.dtype)
    count, height, width, _ = pixels.shape
    rows, columns = torch.meshgrid(*(torch.arange(side).to(matrix) for side in size), indexing="ij")
    grid = torch.stack([columns, rows, torch.ones_like(rows)])
    x, y = torch.einsum("nij,jhw->inhw", matrix.expand(count, 2, 3), grid)
    image = torch.arange(count, device=images.device)[:, None, None]

    warped = pixels.new_zeros(())
    for down, right in itertools.product((0, 1), repeat=2):
        row, column = y.floor().long() + down, x.floor().long() + right
        tap = pixels[image, _fold(row, height, border), _fold(column, width, border)]
        if border == "constant":
            inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
            tap = tap.where(inside[..., None], border_value)
        weight = (y % 1 if down else 1 - y % 1) * (x % 1 if right else 1 - x % 1)
        warped = warped + weight[..., None] * tap
    warped = warped.movedim(-1, layout.index("C"))
    return warped if images.is_floating_point() else (warped + 0.5).to(images.dtype)


def _fold(index: Tensor, size: int, border: str) -> Tensor:
    if border in ("replicate", "constant"):
        return index.clamp(0, size - 1)
    there = torch.arange(size, device=index.device)
    back = {"wrap": there[:0], "reflect": there.flip(0), "reflect_101": there.flip(0)[1:-1]}[border]
    period = torch.cat([there, back])
    return period[index % len(period)]
