"""Masks: images that are white where a photograph shows the scene, and black where it does not."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from pulsar_app.errors import FileFormatError
from pulsar_app.fitting.captures.finding import FileFinder, reduced_copies
from pulsar_app.fitting.captures.photos import (
    SIDEWAYS,
    Photo,
    inverse_orientation,
    is_scaled_copy,
    open_photo,
    turned,
)


def mask_folders(root: Path) -> list[Path]:
    """Those that exist of `masks`, `mask`, `masks_2`, `masks_4`, ..."""
    folders = (root / "masks", root / "mask", *reduced_copies(root / "masks").values())
    return [folder for folder in folders if folder.is_dir()]


def find_masks(root: Path, photos: Sequence[Path]) -> list[Path | None]:
    """The mask of each photograph, from the mask folders in `root`.

    For `images/left/a.jpg` that is `masks/left/a.jpg.png` as COLMAP names it, or `masks/left/a.png` as most other
    tools do. The path may also keep its first folder.
    """
    finders = [FileFinder(folder) for folder in mask_folders(root)]

    def find(photo: Path) -> Path | None:
        parts = [part for part in Path(os.path.relpath(photo, root)).parts if part != ".."]
        found = (finder.find("/".join(name)) for finder in finders for name in (parts, parts[1:]))
        return next(filter(None, found), None)

    return [find(photo) if finders else None for photo in photos]


def read_mask(path: Path, photo: Photo) -> Image.Image:
    """The mask at the photograph's size, with its brightest level scaled to 255, since some tools write 0 and 1."""
    with open_photo(path, upright=photo.upright) as file:
        mask = file.grey_levels()
    if not is_scaled_copy(mask.size, photo.size) and photo.orientation in SIDEWAYS:
        # Some tools that make masks follow the photograph's EXIF tag, and some do not.
        mask = turned(mask, photo.orientation if photo.upright else inverse_orientation(photo.orientation))
    if not is_scaled_copy(mask.size, photo.size):
        sizes = "the mask is {}x{}, but its photograph is {}x{}".format(*file.size, *photo.size)
        raise FileFormatError(f"{path}: {sizes}; --masks off does without masks")
    if mask.mode != "L" or mask.getextrema()[1] != 255:
        levels = np.nan_to_num(np.asarray(mask, np.float32)).clip(min=0)
        mask = Image.fromarray((levels / (levels.max() or 1) * 255).round().astype(np.uint8))
    return mask.resize(photo.size, Image.Resampling.BILINEAR)
