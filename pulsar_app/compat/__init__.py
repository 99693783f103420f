"""A stand-in for PyTorch3D's Pulsar renderer."""

from pulsar_app.compat.renderer import Renderer

__all__ = ["Renderer"]
