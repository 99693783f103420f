"""The program that `reconstruction` starts: `run_colmap.py FOLDER MODEL`. It imports nothing from this package.

FOLDER holds `images`, `masks` and `job.json`. The largest model goes into MODEL.
"""

import itertools
import json
import math
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

# The starts of the lines that it prints among COLMAP's log.
STAGE = "stage: "
PLACED = "placed: "

_MOST_THREADS = 16  # Each takes most of a gigabyte while it finds features.
_LEAST_CONTRAST = 0.004  # Of a feature. COLMAP's own 0.0067 finds few indoors, and it caps their number anyway.

_NEIGHBOURS, _SPREAD = 15, 100  # An image is compared with the next ones in order, and with others spread over the set.
_LARGEST_FEATURES = 400
_RATIO = 0.8  # Of the distance to a feature's best match and to its second best.
_ADJACENT, _PARTNERS, _DISTANT_PARTNERS = 2, 12, 4  # Those that come much earlier or later close loops.

Descriptors = npt.NDArray[np.float32]  # [features, 128], each of length 1


def main(folder: Path, model: Path) -> None:
    import pycolmap

    if hasattr(signal, "SIGPIPE"):
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # If the parent is killed, the next line logged ends this.
    pycolmap.logging.logtostderr = True  # It would otherwise leave log files behind.
    job = json.loads((folder / "job.json").read_bytes())
    database, images = folder / "database.db", folder / "images"
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    threads = min(cores, _MOST_THREADS)

    _say(STAGE + "Finding features")
    pycolmap.Database.open(database).close()
    for camera in job["cameras"]:
        guess = pycolmap.ImageReaderOptions(camera_model=camera["model"], camera_params=camera["parameters"])
        pycolmap.import_images(database, images, pycolmap.CameraMode.SINGLE, camera["images"], guess)
    masks = pycolmap.ImageReaderOptions(mask_path=folder / "masks")
    extraction = pycolmap.FeatureExtractionOptions(num_threads=threads)
    extraction.sift.peak_threshold = _LEAST_CONTRAST
    pycolmap.extract_features(database, images, reader_options=masks, extraction_options=extraction)

    _say(STAGE + "Matching them")
    names = sorted(job["names"])
    with pycolmap.Database.open(database) as features:
        pairs = pairs_to_match([_largest_features(features, name) for name in names])
    (folder / "pairs.txt").write_text("".join(f"{names[a]} {names[b]}\n" for a, b in pairs), encoding="ascii")
    verification = pycolmap.TwoViewGeometryOptions()
    verification.ransac.random_seed = 0
    pycolmap.match_image_pairs(
        database,
        pycolmap.FeatureMatchingOptions(num_threads=threads),
        pycolmap.ImportedPairingOptions(match_list_path=folder / "pairs.txt", block_size=200),
        verification,
    )

    _say(STAGE + "Placing the cameras")
    total, counts = len(job["names"]), itertools.count(3)  # The first two are placed together.
    models = pycolmap.incremental_mapping(
        database,
        images,
        folder,
        pycolmap.IncrementalPipelineOptions(num_threads=threads, random_seed=0),
        next_image_callback=lambda: _say(f"[{min(next(counts), total)}/{total}]"),
    )
    largest = max(models.values(), key=lambda found: found.num_reg_images(), default=pycolmap.Reconstruction())
    for image in largest.images.values():
        image.name = os.fsencode(job["names"][image.name])
    largest.write_binary(model)
    _say(f"{PLACED}{largest.num_reg_images()}")


def pairs_to_match(images: Sequence[Descriptors]) -> list[tuple[int, int]]:
    """Matching all features is slow, so a few large ones first show which images overlap most (Wu 2013)."""
    count, stride = len(images), math.ceil(len(images) / _SPREAD)
    gaps = [gap for gap in range(1, count) if gap <= _NEIGHBOURS or gap % stride == 0]
    shared: list[dict[int, int]] = [{} for _ in images]
    for first, second in ((first, first + gap) for gap in gaps for first in range(count - gap)):
        shared[first][second] = shared[second][first] = _match_count(images[first], images[second])
    pairs = set()
    for number, counts in enumerate(shared):
        ranked = sorted(counts, key=counts.__getitem__, reverse=True)
        adjacent = [other for other in ranked if abs(other - number) <= _ADJACENT]
        distant = [other for other in ranked if abs(other - number) > _NEIGHBOURS]
        for other in adjacent + ranked[:_PARTNERS] + distant[:_DISTANT_PARTNERS]:
            pairs.add((min(number, other), max(number, other)))
    return sorted(pairs)


def _match_count(first: Descriptors, second: Descriptors) -> int:
    if min(len(first), len(second)) < 2:
        return 0
    distances = 1 - first @ second.T  # halves of their squares
    rows, nearest = np.arange(len(first)), distances.argmin(1)
    best = distances[rows, nearest]
    distances[rows, nearest] = np.inf
    return len(np.unique(nearest[best < _RATIO**2 * distances.min(1)]))


def _largest_features(database: Any, name: str) -> Descriptors:
    number = database.read_image_with_name(name).image_id
    keypoints, descriptors = database.read_keypoints(number), database.read_descriptors(number).data
    sizes = np.linalg.norm(keypoints[:, 2:], axis=1)  # of the affine shape that follows x and y
    largest = descriptors[np.argsort(-sizes, kind="stable")[:_LARGEST_FEATURES]].astype(np.float32)
    unit: Descriptors = largest / np.linalg.norm(largest, axis=1, keepdims=True).clip(min=1)
    return unit


def _say(line: str) -> None:
    print(line, flush=True)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
