"""Structure from motion: prepares copies of the photographs for COLMAP, and follows its progress."""

import importlib.util
import json
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image, ImageChops
from tqdm import tqdm

from pulsar_app.fitting.captures import run_colmap
from pulsar_app.fitting.captures.extras import missing_extra
from pulsar_app.fitting.captures.masks import read_mask
from pulsar_app.fitting.captures.photos import decoding_threads, open_photo

_LONGEST_SIDE = 1600  # Larger images take longer, and hardly improve the poses.
_FEWEST_FOR_TWO_TERMS = 10  # Fewer images of one camera cannot settle a second term of distortion.
_COUNT = re.compile(r"\[(\d+)/(\d+)\]")  # As COLMAP logs its progress.


class _Camera(NamedTuple):
    """Copies that agree in all of this share one calibration."""

    name: str
    width: int
    height: int
    focal_length: float | None


def require_pycolmap() -> None:
    if importlib.util.find_spec("pycolmap") is None:
        raise missing_extra("finding the poses of photographs", "pycolmap")


def reconstruct(photos: list[Path], masks: list[Path | None], model: Path, progress: bool) -> int:
    """Writes the largest model that COLMAP can make into a new folder, and returns how many photographs it places.

    COLMAP only sees upright copies with no tags. Given the originals, it would copy their GPS positions into its files.
    """
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "images").mkdir()
        (folder / "masks").mkdir()
        copies = [f"{number:06}.jpg" for number in range(len(photos))]
        by_camera = defaultdict(list)
        with ThreadPoolExecutor(decoding_threads()) as pool:
            cameras = pool.map(_write_copy, photos, masks, [folder] * len(photos), copies)
            for camera, copy in zip(_bar("Reading photographs", progress, cameras, len(photos)), copies, strict=True):
                by_camera[camera].append(copy)
        job = {
            "cameras": [_first_guess(camera, images) for camera, images in by_camera.items()],
            "names": {copy: photo.name for copy, photo in zip(copies, photos, strict=True)},
        }
        (folder / "job.json").write_text(json.dumps(job), encoding="ascii")
        model.mkdir()
        return _run(folder, model, progress)


def _write_copy(path: Path, mask_path: Path | None, folder: Path, name: str) -> _Camera:
    """Writes a reduced copy, and a mask that keeps COLMAP off its masked and its transparent pixels."""
    with open_photo(path, upright=True) as photo:
        scale = min(1, _LONGEST_SIDE / max(photo.size))
        width, height = (max(1, round(side * scale)) for side in photo.size)
        reduction = int(1 / scale)
        whole = (0, 0, photo.size[0] / reduction, photo.size[1] / reduction)
        copy = Image.fromarray(photo.pixels(reduction).numpy()).resize((width, height), Image.Resampling.LANCZOS, whole)
        mask = copy.getchannel("A") if copy.mode == "RGBA" else Image.new("L", copy.size, 255)
        if mask_path:
            mask = ImageChops.darker(mask, read_mask(mask_path, photo).resize(copy.size, Image.Resampling.BOX))
        camera = _Camera(photo.camera_name, width, height, photo.focal_length and photo.focal_length * scale)
    copy.convert("RGB").save(folder / "images" / name, quality=95, subsampling=0)
    mask.point([0] * 128 + [255] * 128).save(folder / "masks" / f"{name}.png", compress_level=1)
    return camera


def _first_guess(camera: _Camera, images: list[str]) -> dict[str, Any]:
    """The calibration that COLMAP starts from. With no parameters, it guesses the focal length and trusts that less."""
    model, distortion = ("RADIAL", [0, 0]) if len(images) >= _FEWEST_FOR_TWO_TERMS else ("SIMPLE_RADIAL", [0])
    parameters = [camera.focal_length, camera.width / 2, camera.height / 2, *distortion] if camera.focal_length else []
    return {"images": images, "model": model, "parameters": ",".join(map(str, parameters))}


def _run(folder: Path, model: Path, progress: bool) -> int:
    """Runs COLMAP in a process of its own.

    It installs signal handlers, brings a second OpenMP runtime and aborts on some errors, none of which a fit should
    suffer. This way Ctrl-C also stops it at once.
    """
    command = [sys.executable, "-P", run_colmap.__file__, str(folder), str(model)]  # -P keeps our modules off its path
    placed, last_line, bar = None, "", _bar("", False)
    pipes: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, **pipes, encoding="utf-8", errors="replace") as process:
        assert process.stdout is not None
        try:
            for line in map(str.strip, process.stdout):
                if line.startswith(run_colmap.STAGE):
                    bar.close()
                    bar = _bar(line.removeprefix(run_colmap.STAGE), progress)
                elif line.startswith(run_colmap.PLACED):
                    placed = int(line.removeprefix(run_colmap.PLACED))
                elif count := _COUNT.search(line):
                    bar.total = int(count[2])
                    bar.update(int(count[1]) - bar.n)
                elif line and not line.startswith("@"):  # The frames of a stack trace start with @.
                    last_line = line
        except BaseException:
            process.kill()
            raise
        finally:
            bar.close()
    if placed is None:
        if last_line.startswith(("ImportError", "ModuleNotFoundError")):
            raise missing_extra(f"{last_line}; finding the poses of photographs", "pycolmap")
        raise RuntimeError(f"COLMAP stopped with status {process.returncode} while finding poses: {last_line}")
    return placed


def _bar(title: str, shown: bool, items: Any = None, total: int | None = None) -> Any:
    return tqdm(items, title, total, mininterval=0.1 if sys.stderr.isatty() else 5, disable=not shown)
