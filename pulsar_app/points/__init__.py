"""Point clouds and the files that hold them."""

from pulsar_app.points.cloud import PointCloud
from pulsar_app.points.files import SUFFIXES, load_points, save_points
from pulsar_app.points.sampling import sample_surface

__all__ = ["SUFFIXES", "PointCloud", "load_points", "sample_surface", "save_points"]
