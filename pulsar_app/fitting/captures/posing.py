"""Finds the cameras of bare photographs or of a video, and keeps them for the next run."""

import glob
import hashlib
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from pulsar_app.errors import FileFormatError
from pulsar_app.fitting.captures import colmap, reconstruction
from pulsar_app.fitting.captures.finding import project_of
from pulsar_app.fitting.captures.layouts import bare_photos
from pulsar_app.fitting.captures.listing import ListedPhoto, Listing, first_few
from pulsar_app.fitting.captures.masks import find_masks
from pulsar_app.fitting.captures.photos import photos_in
from pulsar_app.fitting.captures.video import VIDEO_SUFFIXES, extract_frames
from pulsar_app.fitting.folder import CHECKPOINT

_FEWEST_PLACED = 3
_HASHED_BYTES = 2**20
_ADVICE = (
    "Walk around the subject rather than turning on the spot, and take 50 or more sharp pictures that each share "
    "about three quarters of the last one's view. Keep the subject, the light and the zoom unchanged, and have "
    "something with a pattern in view, since plain or shiny surfaces give nothing to match"
)


def find_poses(path: Path, output: Path, *, use_masks: bool, progress: bool) -> Listing:
    """The photographs in a folder, or frames of a video, with the cameras of those that could be placed.

    The COLMAP model is kept in a folder under `output`, and a video's frames with it.
    """
    photos = bare_photos(path) if path.is_dir() else []
    if photos:
        root = project_of(photos[0].parent)
        masks: list[Path | None] = find_masks(root, photos) if use_masks else [None] * len(photos)

        def search(folder: Path) -> None:
            _search(path, photos, masks, folder, progress)

        kept = _kept(output, [*photos, *filter(None, masks)], search)
    else:
        video = _only_video(path) if path.is_dir() else path

        def search(folder: Path) -> None:
            frames = extract_frames(video, folder / "images", progress)
            _search(video, frames, [None] * len(frames), folder, progress)

        root = kept = _kept(output, [video], search)
        photos = photos_in(kept / "images")

    listing = colmap.read_model(kept / "sparse", photos[0].parent)
    placed = {entry.path for entry in listing.train}
    summary = f"placed {len(placed)} of {len(photos)} images"
    warnings = []
    if others := [photo.name for photo in photos if photo not in placed]:
        advice = f". {_ADVICE}" if len(others) > len(photos) / 5 else ""
        warnings.append(f"{summary}; these could not be joined to them, and are left out: {', '.join(others)}{advice}")
    elif progress:
        print(f"{path}: {summary}", file=sys.stderr)
    return replace(listing, source=path, root=root, train=list(map(_for_original, listing.train)), warnings=warnings)


def _only_video(folder: Path) -> Path:
    videos = sorted(path for path in folder.glob("[!.]*") if path.suffix.lower() in VIDEO_SUFFIXES)
    if not videos and (folder / CHECKPOINT).exists():
        raise FileFormatError(f"{folder} is a fit's folder, not a capture; to go on with it, give it after -o")
    if not videos:
        wanted = "transforms.json, transforms_train.json, COLMAP model, poses_bounds.npy, photograph or video"
        raise FileFormatError(f"{folder}: found no {wanted}")
    if len(videos) > 1:
        raise FileFormatError(f"{folder}: name one of its videos: {first_few([video.name for video in videos])}")
    return videos[0]


def _search(source: Path, photos: list[Path], masks: list[Path | None], folder: Path, progress: bool) -> None:
    """Writes a model into `folder`, or says why there is none."""
    if len(photos) < _FEWEST_PLACED:
        raise FileFormatError(f"{source}: {len(photos)} different views are too few to find poses from. {_ADVICE}")
    placed = reconstruction.reconstruct(photos, masks, folder / "sparse", progress)
    if placed < _FEWEST_PLACED:
        raise FileFormatError(f"{source}: placed {placed} of {len(photos)} images, too few to fit. {_ADVICE}")


def _kept(output: Path, sources: list[Path], search: Callable[[Path], None]) -> Path:
    """The folder that `search` fills for these files, unless an earlier run has.

    It is named by a digest of the files, so it is never out of date and no other search has to replace it.
    """
    kept = output / "poses" / _digest(sources)
    if kept.is_dir():
        return kept
    # Fits of one capture go to NAME, NAME-2, ...
    name = re.sub(r"-[0-9]+$", "", output.name)
    siblings = [output.parent / name, *output.parent.glob(f"{glob.escape(name)}-[0-9]*")]
    earlier = next(filter(os.path.isdir, (sibling / "poses" / kept.name for sibling in siblings)), None)
    if earlier:
        _copy_whole(earlier, kept)
        return kept
    reconstruction.require_pycolmap()
    # In a scratch folder, so that a search which fails or is killed leaves nothing in the output.
    with tempfile.TemporaryDirectory() as scratch:
        search(Path(scratch))
        _copy_whole(Path(scratch), kept)
    return kept


def _copy_whole(source: Path, target: Path) -> None:
    """The target folder appears with all its files or not at all."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=target.parent) as scratch:
        copy = Path(scratch, "copy")
        copy.mkdir()
        for part in filter(Path.is_dir, source.iterdir()):
            shutil.copytree(part, copy / part.name)
        if not target.is_dir():  # Another process may have got there first.
            copy.rename(target)


def _digest(files: list[Path]) -> str:
    """Of each file's name, size and start, which is enough to tell photographs apart and quick for long videos."""
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            digest.update(b"%s\0%d\0%s" % (os.fsencode(path.name), path.stat().st_size, file.read(_HASHED_BYTES)))
    return digest.hexdigest()[:16]


def _for_original(entry: ListedPhoto) -> ListedPhoto:
    """The model describes upright, reduced copies of the photographs."""
    return replace(entry, lens=lambda width, height: entry.lens(width, height).resized(width, height), upright=True)
