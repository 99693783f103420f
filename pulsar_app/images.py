"""Images as bytes and as files."""

from pathlib import Path
from typing import Any

import numpy.typing as npt
from torch import Tensor

from pulsar_app.atomic import atomic_path


def to_bytes(values: Tensor) -> Tensor:
    """0..1 as uint8. NaN becomes 0."""
    return (values.detach().float() * 255).nan_to_num_().round_().clamp_(0, 255).byte()


def encode_image(pixels: npt.NDArray[Any], suffix: str, **options: Any) -> bytes:
    import imageio.v3 as imageio

    return imageio.imwrite("<bytes>", pixels, extension=suffix, plugin="pillow", **options)


def write_image(path: Path, pixels: npt.NDArray[Any], **options: Any) -> None:
    with atomic_path(path) as scratch:
        scratch.write_bytes(encode_image(pixels, path.suffix.lower(), **options))
