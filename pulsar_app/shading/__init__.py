"""Differentiable shading."""

from pulsar_app.shading.bsdf import pbr_bsdf
from pulsar_app.shading.harmonics import spherical_harmonics
from pulsar_app.shading.lights import AmbientLight, DirectionalLight, EnvironmentLight, PointLight
from pulsar_app.shading.panoramas import load_environment

__all__ = [
    "AmbientLight",
    "DirectionalLight",
    "EnvironmentLight",
    "PointLight",
    "load_environment",
    "pbr_bsdf",
    "spherical_harmonics",
]
