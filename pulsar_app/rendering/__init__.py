"""The native renderer."""

from pulsar_app.rendering.renderer import render

__all__ = ["render"]
