"""Decoding of photographs."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from pulsar_app.errors import FileFormatError
from pulsar_app.imaging import rotate90

PHOTO_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".tif", ".tiff", ".bmp", ".gif", ".ppm", ".pgm", ".avif")
_FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "AVIF")

# By EXIF orientation. The mirroring, left to right, comes first.
_MIRRORED = (2, 4, 5, 7)
_CLOCKWISE_TURNS = {3: 2, 4: 2, 5: -1, 6: 1, 7: 1, 8: -1}


def read_photo(path: Path) -> tuple[Tensor, int]:
    """The pixels as stored, uint8 `[H, W, 3 or 4]`, and the EXIF orientation (1 is upright)."""
    from PIL import ExifTags, Image, UnidentifiedImageError

    with path.open("rb") as file:
        try:
            photo = Image.open(file, formats=_FORMATS)
            orientation: int = photo.getexif().get(ExifTags.Base.Orientation, 1)
            if photo.mode.startswith(("I", "F")):
                # Pillow would clip deep greys to 255 and not scale them.
                levels = np.asarray(photo) * (255.0 if photo.mode == "F" else 255 / 65535)
                pixels = np.nan_to_num(levels).round().clip(0, 255).astype(np.uint8)[..., None].repeat(3, -1)
            else:
                pixels = np.array(photo.convert("RGBA" if photo.has_transparency_data else "RGB"))
        except UnidentifiedImageError as error:
            raise FileFormatError(f"{path}: not an image in one of the formats {', '.join(_FORMATS)}") from error
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            raise FileFormatError(f"{path}: {error}") from error
    image = torch.from_numpy(pixels)
    if photo.format == "TIFF":
        # Pillow applies the tag of this format alone. Undo that: all but the two quarter turns undo themselves.
        image = upright(image, {6: 8, 8: 6}.get(orientation, orientation))
    return image, orientation


def upright(image: Tensor, orientation: int) -> Tensor:
    """The image as its EXIF orientation says to show it."""
    if orientation in _MIRRORED:
        image = image.flip(1)
    turns = _CLOCKWISE_TURNS.get(orientation, 0)
    for _ in range(abs(turns)):
        image = rotate90(image[None], clockwise=turns > 0)[0]
    return image
