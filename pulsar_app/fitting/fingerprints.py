"""Telling whether a checkpoint is of the same training views."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import torch
import torch.nn.functional as F

from pulsar_app.fitting.captures import View

CAMERA_NUMBERS = 22
SAMPLES_SHAPE = (32, 32, 5)  # a grid of pixels, each with its colour, alpha and mask
# JPEG decoders differ a little between machines, so a hash of the pixels would refuse a fit that has only been moved.
_MEAN_DIFFERENCE = 2.0  # levels of 255


class Fingerprint(NamedTuple):
    cameras: npt.NDArray[np.float32]  # [views, CAMERA_NUMBERS]
    samples: npt.NDArray[np.uint8] | None  # [views, *SAMPLES_SHAPE]; None in a checkpoint of version 1


def fingerprint_of(views: Sequence[View]) -> Fingerprint:
    cameras = (view.camera for view in views)
    rows = [[*c.world_to_camera.flatten().tolist(), *c.intrinsics.tolist(), c.width, c.height] for c in cameras]
    return Fingerprint(np.array(rows, np.float32), np.stack([_samples(view) for view in views]))


def difference(saved: Fingerprint, given: Fingerprint, views: Sequence[View]) -> str | None:
    """What the saved fingerprint is of, if not of `views`, whose own is `given`."""
    if saved.cameras.shape != given.cameras.shape or not np.allclose(given.cameras, saved.cameras, 1e-4, 1e-5):
        views_then = "{} of them, the first at {:.0f}x{:.0f}".format(len(saved.cameras), *saved.cameras[0, -2:])
        return f"other training views ({views_then}); resume with the same capture and the same downscale"
    if saved.samples is None or given.samples is None:
        return None
    changes = np.abs(saved.samples.astype(np.int16) - given.samples).mean((1, 2)).max(1)
    if changes.max() > _MEAN_DIFFERENCE:
        return f"other photographs: {views[changes.argmax()].name} or its mask differs; resume with the same ones"
    return None


def _samples(view: View) -> npt.NDArray[np.uint8]:
    sides = zip(view.image.shape[:2], SAMPLES_SHAPE, strict=False)
    rows, columns = ((2 * torch.arange(count) + 1) * side // (2 * count) for side, count in sides)
    samples = view.image[rows[:, None], columns]
    samples = F.pad(samples, (0, SAMPLES_SHAPE[2] - samples.shape[2]), value=255)
    if view.mask is not None:
        samples *= view.mask[rows[:, None], columns, None]
    return samples.cpu().numpy()
