"""Environment maps on disk."""

import io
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
from pulsar_app.native import core

MAX_PIXELS = 16384 * 8192
_MAX_HEADER_BYTES = 2**20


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
        pixels = read(file, start)
    except ValueError as error:
        raise FileFormatError(f"cannot read {path}: {error}") from error
    # Half floats overflow to infinity in the sun.
    return torch.from_numpy(np.ascontiguousarray(pixels, np.float32)).nan_to_num(posinf=65504).clamp_min(0)


def _read_radiance(file: Path, start: bytes) -> npt.NDArray[Any]:
    """Takes the values as they are stored, whatever exposure the header says was applied to them."""
    if not start.startswith(b"#?"):
        raise ValueError("it is not a Radiance picture")
    content = file.read_bytes()
    if (size := re.search(rb"\n([-+][XY]) (\d{1,9}) ([-+][XY]) (\d{1,9})\r?\n", content[:_MAX_HEADER_BYTES])) is None:
        raise ValueError("its header gives no size, so it is truncated or damaged")
    if (size[1], size[3]) != (b"-Y", b"+X"):
        raise ValueError(f"its pixels are in the order {size[1].decode()} {size[3].decode()}; only -Y +X is read")
    if b"FORMAT=32-bit_rle_xyze" in content[: size.start()]:
        raise ValueError("its colours are XYZ; only RGB is read")
    height, width = int(size[2]), int(size[4])
    _check_size(width, height)
    pixels = torch.empty(height, width, 3, dtype=torch.float32, device="cpu")
    core.imaging.decode_radiance(encoded=content[size.end() :], rgb=pixels)
    return pixels.numpy()


@contextmanager
def _openexr_errors() -> Iterator[None]:
    """OpenEXR prints from C about a damaged file and raises RuntimeError. This makes it one ValueError."""
    kept = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        with redirect_stdout(io.StringIO()):
            yield
    except RuntimeError as error:
        raise ValueError(str(error)) from error
    finally:
        os.dup2(kept, 2)
        os.close(kept)


@_openexr_errors()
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


def _check_size(width: int, height: int) -> None:
    if not 0 < width * height <= MAX_PIXELS:
        raise ValueError(f"it is {width}x{height}; the limit is {MAX_PIXELS:,} pixels")
