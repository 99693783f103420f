"""Decoding of photographs."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from pulsar_app.errors import FileFormatError

PHOTO_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".tif", ".tiff", ".bmp", ".gif", ".ppm", ".pgm", ".avif")
_FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "AVIF")


def read_photo(path: Path) -> tuple[Tensor, int]:
    """The pixels as stored, uint8 `[H, W, 3 or 4]`, and the EXIF orientation (1 is upright)."""
    from PIL import ExifTags, Image

    with path.open("rb") as file:
        try:
            photo = Image.open(file, formats=_FORMATS)
            if photo.mode.startswith(("I", "F")):
                # Pillow would clip deep greys to 255 and not scale them.
                levels = np.asarray(photo) * (255.0 if photo.mode == "F" else 255 / 65535)
                pixels = np.nan_to_num(levels).round().clip(0, 255).astype(np.uint8)[..., None].repeat(3, -1)
            else:
                pixels = np.array(photo.convert("RGBA" if photo.has_transparency_data else "RGB"))
            orientation = photo.getexif().get(ExifTags.Base.Orientation, 1)
        except Image.UnidentifiedImageError as error:
            raise FileFormatError(f"{path}: not an image in one of the formats {', '.join(_FORMATS)}") from error
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            raise FileFormatError(f"{path}: {error}") from error
    return torch.from_numpy(pixels), orientation
