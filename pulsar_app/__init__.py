"""A fast, exact, differentiable sphere renderer for PyTorch."""

from pulsar_app import reference
from pulsar_app.errors import FileFormatError
from pulsar_app.model.blends import AlphaBlend, NearestBlend, SoftmaxBlend
from pulsar_app.model.camera import Camera
from pulsar_app.model.frame import Frame, Hits
from pulsar_app.model.spheres import Spheres

__all__ = [
    "AlphaBlend",
    "Camera",
    "FileFormatError",
    "Frame",
    "Hits",
    "NearestBlend",
    "SoftmaxBlend",
    "Spheres",
    "reference",
]
