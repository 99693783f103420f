"""Puts layers together, so that nearer things hide farther ones in each pixel."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

_NOTHING = 1e-20


class Planes(NamedTuple):
    """A picture over no background."""

    image: Tensor  # [3, H, W], times alpha
    alpha: Tensor  # [H, W]
    depth: Tensor  # [H, W], 0 where alpha is

    def shrunk(self, samples: int) -> "Planes":
        """Each square of so many pixels a side as one."""
        return _unweighted(*(functional.avg_pool2d(planes[None], samples)[0] for planes in _weighted(self)))

    def finished(self, behind: Tensor | None, *, clamped: bool) -> Tensor:
        """The image `[H, W, 3]` over `behind` `[3, H or 1, W or 1]`, or over nothing. `clamped` holds it to 0..1."""
        image = self.image if behind is None else torch.addcmul(self.image, 1 - self.alpha, behind)
        return (image.clamp(0, 1) if clamped else image).permute(1, 2, 0).contiguous()

    def depth_limit(self) -> Tensor:
        """The depth beyond which another layer is behind this picture."""
        return torch.where(self.alpha > 0, self.depth, torch.inf).detach()


def interleaved(surface: Planes, front: Planes, whole: Planes) -> Planes:
    """Slides `surface` into a translucent layer, given all of that layer and the part that is in front of the surface.

    The front dims the surface, and the surface dims the rest, which adds `whole - front` where nothing hides it.
    """
    through_front, through_surface = 1 - front.alpha, 1 - surface.alpha
    triples = zip(_weighted(surface), _weighted(front), _weighted(whole), strict=True)
    return _unweighted(*(near + through_front * at + through_surface * (every - near) for at, near, every in triples))


def _weighted(planes: Planes) -> tuple[Tensor, Tensor, Tensor]:
    """Times alpha, in which form all three can be added."""
    return planes.image, planes.alpha, planes.alpha * planes.depth


def _unweighted(image: Tensor, alpha: Tensor, depth: Tensor) -> Planes:
    return Planes(image, alpha, depth / alpha.clamp_min(_NOTHING))
