"""The plain-torch twins of the native operations: slow, dense, of any float dtype, and the tests' oracle."""

from pulsar_app.reference.rendering import render

__all__ = ["render"]
