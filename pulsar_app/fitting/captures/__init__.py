"""Photographs and their cameras, read from the layouts that reconstruction tools write."""

from pulsar_app.fitting.captures.capture import Capture, View
from pulsar_app.fitting.captures.loading import load_capture

__all__ = ["Capture", "View", "load_capture"]
