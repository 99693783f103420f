"""Differentiable shading."""

from pulsar_app.shading.bsdf import pbr_bsdf
from pulsar_app.shading.harmonics import spherical_harmonics

__all__ = ["pbr_bsdf", "spherical_harmonics"]
