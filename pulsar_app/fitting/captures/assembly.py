"""From a listing to a capture: holds some photographs out, finds their masks, and decodes them side by side."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F

from pulsar_app.errors import FileFormatError
from pulsar_app.fitting.captures.capture import HOLD_OUT_EVERY, Capture, View
from pulsar_app.fitting.captures.decoding import Decoder
from pulsar_app.fitting.captures.extent import CaptureExtent, find_up
from pulsar_app.fitting.captures.listing import ListedPhoto, Listing, first_few
from pulsar_app.fitting.captures.masks import find_masks, mask_folders
from pulsar_app.fitting.captures.photos import decoding_threads
from pulsar_app.points.cloud import PointCloud


def assemble(listing: Listing, downscale: float, masks: str, device: torch.device) -> tuple[Capture, list[str]]:
    """The capture, and what to warn its user of."""
    warnings: list[str] = []
    train, test = _split(listing, warnings)
    if masks == "off":
        entries = [replace(entry, mask_path=None) for entry in train + test]
    else:
        entries = _with_masks(listing, train + test, warnings)

    finite = np.isfinite(listing.positions).all(1)
    extent = CaptureExtent.of(train, listing.positions[finite], listing.depth_range)
    if strays := [entry.name for entry in entries if extent.is_stray(entry)]:
        warnings.append(f"these cameras stand far from all the others, so check their poses: {first_few(strays)}")

    views = _decode(listing, entries, Decoder(extent, downscale, masks == "empty", device), warnings)
    if masks == "empty" and not any(entry.mask_path for entry in entries):
        warnings.append("there are no masks to treat as empty space; put them in a folder named masks")
    if hidden := [view.name for view in views if not _shows_something(view)]:
        warnings.append(f"skipped {len(hidden)} images whose masks hide every pixel: {first_few(hidden)}")
    fitted, held_out = (list(filter(_shows_something, split)) for split in (views[: len(train)], views[len(train) :]))
    if not fitted:
        raise FileFormatError(f"{listing.source}: the masks hide every pixel to fit; a mask is white where it counts")
    del views  # So that each image is freed as it is given alpha.
    _give_all_alpha_or_none(fitted)
    _give_all_alpha_or_none(held_out)

    origin = torch.tensor(extent.origin)
    points = None
    if finite.any():
        positions = torch.tensor(listing.positions[finite] - extent.origin, dtype=torch.float32, device=device)
        colors = torch.full_like(positions, 0.5) if listing.colors is None else torch.tensor(listing.colors[finite])
        points = PointCloud(positions, colors=colors.to(positions), origin=origin)
    return Capture(fitted, held_out, points, find_up(entries), origin=origin), warnings


def _split(listing: Listing, warnings: list[str]) -> tuple[list[ListedPhoto], list[ListedPhoto]]:
    """The photographs to fit and to hold out, of those that exist."""
    listed = listing.train + listing.test
    train, test = ([entry for entry in entries if entry.path] for entries in (listing.train, listing.test))
    missing = [entry.name for entry in listed if not entry.path]
    if not train:
        cause = f"found none of the images to fit ({first_few(missing)})" if listing.train else "lists no image to fit"
        raise FileFormatError(f"{listing.source}: {cause}")
    if missing:
        warnings.append(
            f"skipped {len(missing)} of {len(listed)} listed images, which are missing: {first_few(missing)}"
        )
    # Some exporters write every view into each split. Those would measure the fit on what it was shown.
    fitted = {entry.path for entry in train}
    test = [entry for entry in test if entry.path not in fitted]
    if test or len(fitted) == 1:
        return train, test
    held_out = list(dict.fromkeys(entry.path for entry in train))[::HOLD_OUT_EVERY]  # A photograph may be listed twice.
    test = [entry for entry in train if entry.path in held_out]
    return [entry for entry in train if entry.path not in held_out], test


def _with_masks(listing: Listing, entries: list[ListedPhoto], warnings: list[str]) -> list[ListedPhoto]:
    """Takes masks from a `masks` folder, unless the camera file has said which photographs have one."""
    folders = mask_folders(listing.root)
    if not folders or any(entry.mask_path for entry in entries):
        return entries
    masks = find_masks(listing.root, [entry.path for entry in entries if entry.path])
    if unmasked := [entry.name for entry, mask in zip(entries, masks, strict=True) if mask is None]:
        warnings.append(f"{folders[0]} has no mask for {len(unmasked)} of {len(entries)} images: {first_few(unmasked)}")
    return [replace(entry, mask_path=mask) for entry, mask in zip(entries, masks, strict=True)]


def _decode(listing: Listing, entries: list[ListedPhoto], decoder: Decoder, warnings: list[str]) -> list[View]:
    def decode(entry: ListedPhoto) -> tuple[View, str | None]:
        try:
            return decoder.decode(entry)
        except FileFormatError:
            raise
        except ValueError as error:
            raise FileFormatError(f"{listing.source}: {entry.name}: {error}") from error

    with ThreadPoolExecutor(decoding_threads()) as pool:
        decoded = list(pool.map(decode, entries))
    if rescaled := [remark for _, remark in decoded if remark]:
        warnings.append(f"scaled the cameras of {len(rescaled)} of {len(entries)} images to fit them: {min(rescaled)}")
    return [view for view, _ in decoded]


def _shows_something(view: View) -> bool:
    return view.mask is None or bool(view.mask.any())


def _give_all_alpha_or_none(views: list[View]) -> None:
    if any(view.image.shape[2] == 4 for view in views):
        for index, view in enumerate(views):
            if view.image.shape[2] == 3:
                views[index] = replace(view, image=F.pad(view.image, (0, 1), value=255))
