"""From a path to a capture: tells the layout, decodes the photographs and holds some out."""

import errno
import os
import shlex
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F

from pulsar_app.checks import check_number
from pulsar_app.errors import FileFormatError
from pulsar_app.fitting.captures.capture import Capture, View
from pulsar_app.fitting.captures.lenses import Lens, undistort
from pulsar_app.fitting.captures.listing import Listing, Shot
from pulsar_app.fitting.captures.photos import PHOTO_SUFFIXES, read_photo, upright
from pulsar_app.fitting.captures.placement import Placement, find_up
from pulsar_app.model.camera import MAX_IMAGE_SIDE, Camera
from pulsar_app.points.cloud import PointCloud

HOLD_OUT_EVERY = 8
_DECODING_THREADS = 8  # Each may hold a full-size photograph in float32.


def load_capture(path: str | os.PathLike[str], *, downscale: float = 1, device: torch.device | str = "cpu") -> Capture:
    """Reads a capture's folder, a transforms file, a COLMAP model, or one photograph with no pose.

    Images come undistorted, with their sides divided by `downscale`. The test split is held out if there is one,
    and otherwise every eighth view.
    """
    check_number("downscale", downscale, 1, MAX_IMAGE_SIDE)
    path = Path(path)
    if not path.exists():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
    # "cuda" means this thread's current GPU, which the decoding threads do not inherit.
    device = torch.empty(0, device=device).device
    if listing := _read_listing(path):
        return _posed_capture(listing, downscale, device)
    view = _unposed_view(_only_photo(path) if path.is_dir() else path, device)
    return Capture(_with_same_channels([_shrunk(view, downscale)]))


def _read_listing(path: Path) -> Listing | None:
    # The readers bring in pydantic and scipy.
    from pulsar_app.fitting.captures.colmap import find_model, read_colmap
    from pulsar_app.fitting.captures.transforms import read_transforms

    if path.is_dir():
        for name in ("transforms_train.json", "transforms.json"):
            if (path / name).is_file():
                return read_transforms(path / name)
        model = find_model(path)
        return read_colmap(model) if model else None
    if path.suffix.lower() == ".json":
        return read_transforms(path)
    if path.stem in ("cameras", "images", "points3D") and path.suffix in (".txt", ".bin"):
        return read_colmap(path.parent)
    return None


def _posed_capture(listing: Listing, downscale: float, device: torch.device) -> Capture:
    train, test = _split(listing)
    finite = np.isfinite(listing.positions).all(1)
    placement = Placement.of(train, listing.positions[finite])
    rescaled: list[str] = []

    def load(shot: Shot) -> View:
        assert shot.path is not None
        image, orientation = read_photo(shot.path)
        height, width = image.shape[:2]
        try:
            lens = shot.lens(width, height)
            if (lens.width, lens.height) != (width, height):
                _check_same_shape(lens, width, height, orientation)
                rescaled.append(f"{shot.name} is {width}x{height} and its camera {lens.width}x{lens.height}")
            image, pinhole = undistort(image.to(device), lens.resized(width, height))
        except ValueError as error:
            raise FileFormatError(f"{listing.source}: {shot.name}: {error}") from error
        return _shrunk(View(shot.name, placement.camera(shot, pinhole).to(device), image), downscale)

    with ThreadPoolExecutor(min(torch.get_num_threads(), _DECODING_THREADS)) as pool:
        views = list(pool.map(load, train + test))
    if rescaled:
        message = f"scaled the cameras of {len(rescaled)} of {len(views)} images to fit them: {min(rescaled)}"
        warnings.warn(f"{listing.source}: {message}", stacklevel=3)

    origin = torch.tensor(placement.origin)
    points = None
    if finite.any():
        positions = torch.tensor(listing.positions[finite] - placement.origin, dtype=torch.float32, device=device)
        colors = torch.full_like(positions, 0.5) if listing.colors is None else torch.tensor(listing.colors[finite])
        points = PointCloud(positions, colors=colors.to(positions), origin=origin)
    fitted, held_out = map(_with_same_channels, (views[: len(train)], views[len(train) :]))
    return Capture(fitted, held_out, points, find_up(train + test), origin=origin)


def _split(listing: Listing) -> tuple[list[Shot], list[Shot]]:
    """The photographs to fit and to hold out, of those that exist."""
    listed = listing.train + listing.test
    train, test = ([shot for shot in shots if shot.path] for shots in (listing.train, listing.test))
    missing = [shot.name for shot in listed if not shot.path]
    examples = ", ".join(missing[:3]) + (", ..." if len(missing) > 3 else "")
    if not train:
        cause = f"found none of the images to fit ({examples})" if listing.train else "lists no image to fit"
        raise FileFormatError(f"{listing.source}: {cause}")
    if missing:
        message = f"skipped {len(missing)} of {len(listed)} listed images, which are missing: {examples}"
        warnings.warn(f"{listing.source}: {message}", stacklevel=4)
    # Some exporters write every view into each split. Those would measure the fit on what it was shown.
    fitted = {shot.path for shot in train}
    test = [shot for shot in test if shot.path not in fitted]
    if test or len(fitted) == 1:
        return train, test
    held_out = list(dict.fromkeys(shot.path for shot in train))[::HOLD_OUT_EVERY]  # a photograph may be listed twice
    return [shot for shot in train if shot.path not in held_out], [shot for shot in train if shot.path in held_out]


def _check_same_shape(lens: Lens, width: int, height: int, orientation: int) -> None:
    """Requires that the photograph be a scaled copy of what the lens saw, to within a pixel of rounding."""
    if abs(width * lens.height - height * lens.width) <= max(lens.width, lens.height, width, height):
        return
    message = f"the image is {width}x{height}, but its camera is {lens.width}x{lens.height}"
    if (width > height) != (lens.width > lens.height) and orientation in (5, 6, 7, 8):
        message += "; posed images are not turned by their EXIF tag, so store its pixels upright"
    raise ValueError(message)


def _only_photo(folder: Path) -> Path:
    for images in (folder / "images", folder):
        photos = [path for path in images.glob("[!.]*") if path.suffix.lower() in PHOTO_SUFFIXES]
        if len(photos) == 1:
            return photos[0]
        if photos:
            database, sparse, source = (shlex.quote(str(p)) for p in (folder / "colmap.db", folder / "sparse", images))
            raise FileFormatError(
                f"{folder}: {len(photos)} photographs but no camera poses. COLMAP makes them: "
                f"colmap feature_extractor --database_path {database} --image_path {source} && "
                f"colmap exhaustive_matcher --database_path {database} && mkdir -p {sparse} && "
                f"colmap mapper --database_path {database} --image_path {source} --output_path {sparse}"
            )
    raise FileFormatError(f"{folder}: found no transforms.json, transforms_train.json, COLMAP model or photograph")


def _unposed_view(path: Path, device: torch.device) -> View:
    """The photograph, seen from 1 along +z by a camera that faces the origin."""
    image, orientation = read_photo(path)
    image = upright(image.to(device), orientation)
    height, width = image.shape[:2]
    camera = Camera.look_at((0, 0, 1), (0, 0, 0), width=width, height=height, near=0.01, far=100)
    return View(path.name, camera.to(device), image)


def _shrunk(view: View, factor: float) -> View:
    """Crops off what would not fill a new pixel, so that a whole factor averages whole pixels and blurs no more."""
    width, height = (max(1, int(side / factor)) for side in (view.camera.width, view.camera.height))
    window = (0, 0, min(width * factor, view.camera.width), min(height * factor, view.camera.height))
    return view.resized(width, height, window=window)


def _with_same_channels(views: list[View]) -> list[View]:
    """All RGBA if any pixel is transparent, else all RGB: an alpha channel that hides nothing is not a mask."""
    channels = 4 if any(bool((view.image[..., 3:] < 255).any()) for view in views) else 3
    padding = [(0, channels - view.image.shape[-1]) for view in views]
    return [View(v.name, v.camera, F.pad(v.image, pad, value=255)) for v, pad in zip(views, padding, strict=True)]
