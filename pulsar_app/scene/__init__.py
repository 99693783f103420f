"""Scenes: point clouds with materials, lights and cameras, and the files that hold them."""

from pulsar_app.scene.files import load_scene, save_scene
from pulsar_app.scene.materials import ColorBy, Material
from pulsar_app.scene.model import Scene
from pulsar_app.scene.objects import SceneObject

__all__ = ["ColorBy", "Material", "Scene", "SceneObject", "load_scene", "save_scene"]
