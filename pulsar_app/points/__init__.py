"""Point clouds and the files that hold them."""

from pulsar_app.points.cloud import PointCloud
from pulsar_app.points.files import SUFFIXES, load_points, save_points

__all__ = ["SUFFIXES", "PointCloud", "load_points", "save_points"]
