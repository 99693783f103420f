"""What a render returns."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True, eq=False)
class Hits:
    """The first `top_k` spheres on each pixel's ray, nearest first. Each is `[..., H, W, top_k]`, without gradients.

    Attributes:
        index: the sphere, int64, padded with -1.
        weight: its share of the pixel, padded with 0.
        depth: camera-space z of the hit, padded with 0.
    """

    index: Tensor
    weight: Tensor
    depth: Tensor


@dataclass(frozen=True, eq=False)
class Frame:
    """A rendered picture, or a batch of them.

    Attributes:
        image: `[..., H, W, C]`.
        alpha: how much of each pixel the spheres cover, `[..., H, W]`.
        depth: camera-space z, 0 where alpha is 0, `[..., H, W]`.
        hits: None unless `top_k` was given.
    """

    image: Tensor
    alpha: Tensor
    depth: Tensor
    hits: Hits | None = None
