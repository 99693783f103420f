"""Fitting spheres to photographs."""

from pulsar_app.fitting.captures import Capture, View, load_capture
from pulsar_app.fitting.progress import Progress
from pulsar_app.fitting.running import Result, fit

__all__ = ["Capture", "Progress", "Result", "View", "fit", "load_capture"]
