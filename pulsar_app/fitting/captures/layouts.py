"""Tells what kind of capture a path holds."""

from pathlib import Path

import numpy as np

from pulsar_app.fitting.captures import colmap
from pulsar_app.fitting.captures.finding import project_of
from pulsar_app.fitting.captures.lenses import Lens
from pulsar_app.fitting.captures.listing import ListedPhoto, Listing
from pulsar_app.fitting.captures.llff import read_llff
from pulsar_app.fitting.captures.photos import photos_in
from pulsar_app.fitting.captures.transforms import read_transforms
from pulsar_app.fitting.captures.video import VIDEO_SUFFIXES
from pulsar_app.fitting.folder import ANIMATION, CHECKPOINT, PLOT
from pulsar_app.model import pinhole

_MADE_UP_FIELD_OF_VIEW = 45


def read_listing(path: Path) -> Listing | None:
    """None if the path holds no cameras, and is not one photograph, whose camera can be made up."""
    if path.is_dir():
        for name in ("transforms_train.json", "transforms.json"):
            if (path / name).is_file():
                return read_transforms(path / name)
        if listing := colmap.read_project(path):
            return listing
        if (path / "poses_bounds.npy").is_file():
            return read_llff(path / "poses_bounds.npy")
        photos = bare_photos(path)
        return _lone_photo(photos[0]) if len(photos) == 1 else None
    suffix = path.suffix.lower()
    if suffix == ".json":
        return read_transforms(path)
    if suffix == ".npy":
        return read_llff(path)
    if path.stem in ("cameras", "images", "points3D") and suffix in (".txt", ".bin"):
        return colmap.read_model(path.parent)
    return None if suffix in VIDEO_SUFFIXES else _lone_photo(path)


def bare_photos(folder: Path) -> list[Path]:
    """The photographs of a folder that has no cameras."""
    of_a_fit = (PLOT, ANIMATION) if (folder / CHECKPOINT).exists() else ()
    loose = [photo for photo in photos_in(folder) if photo.name not in of_a_fit]
    return photos_in(folder / "images") or loose or photos_in(folder / "input")


def _lone_photo(path: Path) -> Listing:
    """The photograph, seen from 1 along +z by a camera that faces the origin."""

    def lens(width: int, height: int) -> Lens:
        focal = pinhole.focal_length(_MADE_UP_FIELD_OF_VIEW, height)
        return Lens(width, height, focal, focal, width / 2, height / 2)

    entry = ListedPhoto(path.name, path, np.diag([1.0, -1, -1]), np.array([0.0, 0, 1]), lens, upright=True)
    return Listing(path, project_of(path.parent), [entry])
