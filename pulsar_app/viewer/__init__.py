"""The interactive viewer. Its window libraries load when a window opens."""

from pulsar_app.viewer.launch import show

__all__ = ["show"]
