"""Depth maps, normal maps and films as files, each written whole or not at all."""

import errno
import io
import itertools
import math
import signal
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor

from pulsar_app.atomic import atomic_path
from pulsar_app.images import to_bytes, write_exr, write_image
from pulsar_app.model.frame import Frame

MAPS = (".png", ".exr", ".npy")
FILMS = (".gif", ".mp4")

_PALETTE_SAMPLES = 40_000
_SHORTEST_GIF_FRAME = 2  # hundredths of a second; browsers show a shorter one for ten


def write_depth(path: Path, frame: Frame) -> None:
    """Camera-space z, 0 where there is nothing. A PNG has 16 bits: white is nearest and black is nothing."""
    depth = frame.depth.numpy(force=True)
    if path.suffix.lower() != ".png":
        return _write(path, depth)
    seen = depth > 0
    near, far = (depth[seen].min(), depth[seen].max()) if seen.any() else (0, 1)
    return _write(
        path, (seen * (65535 - 60000 * (depth - near) * seen / ((far - near) or 1))).round().astype(np.uint16)
    )


def write_normals(path: Path, frame: Frame) -> None:
    """Unit normals in the scene's axes, 0 where there is nothing. A PNG holds (n + 1) / 2, and black for nothing."""
    normals = torch.nn.functional.normalize(frame.image, dim=-1)
    shown = (normals + 1) / 2 * (frame.alpha[..., None] > 0)
    _write(path, as_bytes(shown) if path.suffix.lower() == ".png" else normals.numpy(force=True))


def write_film(path: Path, images: Iterable[Tensor], rate: float) -> None:
    """Holds one frame at a time."""
    write = _write_gif if path.suffix.lower() == ".gif" else _write_mp4
    with atomic_path(path) as scratch:
        write(scratch, map(as_bytes, images), rate)


def _write_gif(path: Path, frames: Iterator[npt.NDArray[np.uint8]], rate: float) -> None:
    """Block by block, since Pillow's `save` would gather all the frames first. Each has a palette of its own."""
    from PIL import GifImagePlugin

    with path.open("wb") as stream:
        for index, pixels in enumerate(frames):
            picture = _with_palette(pixels)
            if index == 0:
                stream.writelines(GifImagePlugin.getheader(picture.copy(), info={"loop": 0})[0])
            # GIF counts in hundredths of a second, and the rounding must not add up.
            hundredths = max(round(100 * (index + 1) / rate) - round(100 * index / rate), _SHORTEST_GIF_FRAME)
            stream.writelines(GifImagePlugin.getdata(picture, duration=10 * hundredths, include_color_table=True))
        stream.write(b";")


def _with_palette(pixels: npt.NDArray[np.uint8]) -> Any:
    """The picture in 256 colours, with the background's exact one among them.

    Pillow's median cut keeps shadows smooth but loses the colour of a small class, and its widest coverage does the
    opposite, so each chooses a part of the palette.
    """
    from PIL import Image
    from scipy.spatial import KDTree

    step = max(1, round(math.sqrt(pixels[..., 0].size / _PALETTE_SAMPLES)))
    sample = Image.fromarray(pixels[::step, ::step])
    shares = ((160, Image.Quantize.MEDIANCUT), (95, Image.Quantize.MAXCOVERAGE))
    chosen = (np.array(sample.quantize(count, method).getpalette(), np.uint8)[: 3 * count] for count, method in shares)
    palette = np.concatenate([pixels[0, 0], *chosen]).reshape(-1, 3)
    # Pillow would look the palette up at 6 bits a channel, which turns white grey.
    codes, places = np.unique(pixels.reshape(-1, 3) @ np.array([2**16, 2**8, 1], np.int32), return_inverse=True)
    nearest = KDTree(palette).query((codes[:, None] >> [16, 8, 0]) & 255)[1]
    picture = Image.fromarray(nearest.astype(np.uint8)[places].reshape(pixels.shape[:2]))
    picture.putpalette(palette.tobytes())
    return picture


def _write_mp4(path: Path, frames: Iterator[npt.NDArray[np.uint8]], rate: float) -> None:
    """Runs ffmpeg itself, since imageio would take a film that ffmpeg could not finish for a whole one."""
    try:
        from imageio_ffmpeg import get_ffmpeg_exe
    except ImportError as error:
        raise ImportError("writing MP4 needs ffmpeg: pip install imageio-ffmpeg, or write a GIF") from error
    first = next(frames)
    source = f"-f rawvideo -pix_fmt rgb24 -s {first.shape[1]}x{first.shape[0]} -r {rate} -i -"
    encoding = "-vf pad=ceil(iw/2)*2:ceil(ih/2)*2 -c:v libx264 -pix_fmt yuv420p -crf 10"  # H.264 needs even sides
    command = [get_ffmpeg_exe(), "-v", "error", *source.split(), *encoding.split(), str(path)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as ffmpeg:
        assert ffmpeg.stdin is not None
        with suppress(BrokenPipeError):  # ffmpeg has failed, and says why below
            ffmpeg.stdin.writelines(frame.tobytes() for frame in itertools.chain([first], frames))
        complaints = ffmpeg.communicate()[1].decode(errors="replace").splitlines()
    if ffmpeg.returncode < 0:
        raise OSError(errno.EIO, f"ffmpeg was stopped: {signal.strsignal(-ffmpeg.returncode)}")
    if ffmpeg.returncode or complaints:
        raise OSError(
            errno.EIO, f"ffmpeg failed: {complaints[-1].rpartition(': ')[2] if complaints else 'no reason given'}"
        )


def as_bytes(image: Tensor) -> npt.NDArray[np.uint8]:
    return to_bytes(image).cpu().numpy()


def _write(path: Path, pixels: npt.NDArray[Any]) -> None:
    suffix = path.suffix.lower()
    if suffix not in (".exr", ".npy"):
        return write_image(path, pixels)
    with atomic_path(path) as scratch:
        if suffix == ".exr":
            return write_exr(scratch, pixels)
        encoded = io.BytesIO()  # NumPy would not tell why it cannot write a file
        np.save(encoded, pixels)
        scratch.write_bytes(encoded.getbuffer())
