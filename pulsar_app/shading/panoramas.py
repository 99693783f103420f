"""Environment maps on disk."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor

from pulsar_app.errors import FileFormatError

MAX_PIXELS = 16384 * 8192


def load_environment(path: str | os.PathLike[str]) -> Tensor:
    """Reads a Radiance (.hdr) or OpenEXR (.exr) panorama as linear float32 `[H, W, 3]` on the CPU.

    Raises:
        FileFormatError: the file is damaged, too large or not what its suffix says.
    """
    file = Path(path)
    with file.open("rb") as stream:
        start = stream.read(4096)
    try:
        if (read := {".hdr": _read_radiance, ".exr": _read_exr}.get(file.suffix.lower())) is None:
            raise ValueError("an environment map must be an .hdr or .exr file")
        with _without_stderr(), redirect_stdout(None):
            pixels = read(file, start)
    except (ValueError, RuntimeError) as error:
        raise FileFormatError(f"cannot read {path}: {error}") from error
    # Half floats overflow to infinity in the sun.
    return torch.from_numpy(np.ascontiguousarray(pixels, np.float32)).nan_to_num(posinf=65504).clamp_min(0)


def write_exr(path: Path, pixels: npt.NDArray[np.float32]) -> None:
    """Writes `[H, W]`, `[H, W, 3]` or `[H, W, 4]` without loss."""
    import OpenEXR

    name = "Y" if pixels.ndim == 2 else "RGBA"[: pixels.shape[2]]
    header = {"compression": OpenEXR.ZIP_COMPRESSION, "type": OpenEXR.scanlineimage}
    OpenEXR.File(header, {name: np.ascontiguousarray(pixels)}).write(str(path))


def _read_radiance(file: Path, start: bytes) -> npt.NDArray[Any]:
    import cv2

    size = re.search(rb"\n-Y (\d+) \+X (\d+)\n", start)
    if not start.startswith(b"#?") or size is None:
        raise ValueError("it is not a Radiance picture with rows from the top")
    _check_size(int(size[2]), int(size[1]))
    pixels = cv2.imdecode(np.fromfile(file, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise ValueError("it is truncated or damaged")
    return pixels[..., ::-1]


def _read_exr(file: Path, start: bytes) -> npt.NDArray[Any]:
    import OpenEXR

    if not start.startswith(b"\x76\x2f\x31\x01"):
        raise ValueError("it is not an OpenEXR file")
    first, last = OpenEXR.File(str(file), header_only=True).header()["dataWindow"]
    _check_size(*(int(b) - int(a) + 1 for a, b in zip(first, last, strict=True)))
    picture = OpenEXR.File(str(file), separate_channels=True)
    if not picture.parts:
        raise ValueError("it is truncated or damaged")
    channels = picture.channels()
    for names in ("RGB", "YYY"):
        if all(name in channels for name in names):
            return np.stack([channels[name].pixels for name in names], -1)
    raise ValueError(f"it has no R, G and B channels, only {', '.join(channels)}")


@contextmanager
def _without_stderr() -> Iterator[None]:
    """Both decoders print from C about a damaged file, which the exception already reports."""
    kept = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(kept, 2)
        os.close(kept)


def _check_size(width: int, height: int) -> None:
    if not 0 < width * height <= MAX_PIXELS:
        raise ValueError(f"it is {width}x{height}; the limit is {MAX_PIXELS:,} pixels")
