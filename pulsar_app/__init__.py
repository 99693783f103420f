"""A fast, exact, differentiable sphere renderer for PyTorch."""

from pulsar_app import reference, shading
from pulsar_app.errors import FileFormatError
from pulsar_app.model.blends import AlphaBlend, NearestBlend, SoftmaxBlend
from pulsar_app.model.camera import Camera
from pulsar_app.model.frame import Frame, Hits
from pulsar_app.model.spheres import Spheres
from pulsar_app.points import PointCloud, load_points, save_points
from pulsar_app.rendering import render

__all__ = [
    "AlphaBlend",
    "Camera",
    "FileFormatError",
    "Frame",
    "Hits",
    "NearestBlend",
    "PointCloud",
    "SoftmaxBlend",
    "Spheres",
    "load_points",
    "reference",
    "render",
    "save_points",
    "shading",
]
