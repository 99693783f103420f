"""A fast, exact, differentiable sphere renderer for PyTorch."""

import importlib
from typing import TYPE_CHECKING

from pulsar_app import compat, fitting, imaging, reference, shading
from pulsar_app.errors import FileFormatError
from pulsar_app.model.blends import AlphaBlend, NearestBlend, SoftmaxBlend
from pulsar_app.model.camera import Camera
from pulsar_app.model.frame import Frame, Hits
from pulsar_app.model.gaussians import Gaussians
from pulsar_app.model.spheres import Spheres
from pulsar_app.points import PointCloud, load_points, save_points
from pulsar_app.rendering import render
from pulsar_app.scene import (
    AmbientLight,
    ColorBy,
    DirectionalLight,
    EnvironmentLight,
    Material,
    PointLight,
    Scene,
    SceneObject,
    load_scene,
    save_scene,
)
from pulsar_app.shading.panoramas import load_environment

__version__ = "0.2.0"

if TYPE_CHECKING:
    from pulsar_app import viewer
else:

    def __getattr__(name: str) -> object:
        if name != "viewer":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return importlib.import_module("pulsar_app.viewer")


__all__ = [
    "AlphaBlend",
    "AmbientLight",
    "Camera",
    "ColorBy",
    "DirectionalLight",
    "EnvironmentLight",
    "FileFormatError",
    "Frame",
    "Gaussians",
    "Hits",
    "Material",
    "NearestBlend",
    "PointCloud",
    "PointLight",
    "Scene",
    "SceneObject",
    "SoftmaxBlend",
    "Spheres",
    "compat",
    "fitting",
    "imaging",
    "load_environment",
    "load_points",
    "load_scene",
    "reference",
    "render",
    "save_points",
    "save_scene",
    "shading",
    "viewer",
]
