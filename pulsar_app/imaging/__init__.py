"""Differentiable operations on batches of images."""

from pulsar_app.imaging.rotation import rotate90
from pulsar_app.imaging.warping import warp_affine

__all__ = ["rotate90", "warp_affine"]
