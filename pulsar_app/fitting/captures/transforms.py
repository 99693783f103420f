"""The `transforms.json` of NeRF, Instant NGP and nerfstudio."""

import functools
import json
import math
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from pulsar_app.errors import FileFormatError
from pulsar_app.fitting.captures.lenses import Lens
from pulsar_app.fitting.captures.listing import Array, Listing, PhotoFinder, Shot, view_name

_PERSPECTIVE_MODELS = ("SIMPLE_PINHOLE", "PINHOLE", "SIMPLE_RADIAL", "RADIAL", "OPENCV", "FULL_OPENCV")
_FISHEYE_MODELS = ("SIMPLE_RADIAL_FISHEYE", "RADIAL_FISHEYE", "OPENCV_FISHEYE")
_COEFFICIENTS = ("k1", "k2", "k3", "k4", "p1", "p2", "k5", "k6")  # `distortion_params` lists the first six.

_Angle = Annotated[float, Field(gt=0, lt=math.pi)]
_Row = Annotated[list[float], Field(min_length=4, max_length=4)]


class _Calibration(BaseModel):
    """The keys that stand at the top of the file, in a frame, or both. Tools add others freely."""

    model_config = ConfigDict(allow_inf_nan=False)

    camera_model: str = "OPENCV"
    is_fisheye: bool = False
    w: float | None = None
    h: float | None = None
    fl_x: float | None = None
    fl_y: float | None = None
    camera_angle_x: _Angle | None = None
    camera_angle_y: _Angle | None = None
    cx: float | None = None
    cy: float | None = None
    k1: float = 0
    k2: float = 0
    k3: float = 0
    k4: float = 0
    k5: float = 0
    k6: float = 0
    p1: float = 0
    p2: float = 0
    distortion_params: list[float] = Field(default=[], max_length=6)


class _Frame(_Calibration):
    file_path: str
    transform_matrix: list[_Row] = Field(min_length=3, max_length=4)


class _Transforms(_Calibration):
    frames: list[_Frame]
    ply_file_path: str | None = None
    train_filenames: list[str] = []
    val_filenames: list[str] = []
    test_filenames: list[str] = []


def read_transforms(path: Path) -> Listing:
    """Reads one file. `transforms_train.json` brings the test (or else validation) split that lies beside it."""
    document = _parse(path)
    shots = _shots(path, document)
    test_names = {view_name(name) for name in document.test_filenames or document.val_filenames}
    train_names = {view_name(name) for name in document.train_filenames} or {shot.name for shot in shots}
    train = [shot for shot in shots if shot.name in train_names and shot.name not in test_names]
    test = [shot for shot in shots if shot.name in test_names]
    if path.stem.endswith("_train"):
        splits = (path.with_stem(path.stem.removesuffix("train") + split) for split in ("test", "val"))
        if held_out := next((split for split in splits if split.is_file()), None):
            test = _shots(held_out, _parse(held_out))
    return _with_points(Listing(path, train, test), document.ply_file_path)


def _parse(path: Path) -> _Transforms:
    try:
        return _Transforms.model_validate(json.loads(path.read_bytes(), object_hook=_without_nulls))
    except ValidationError as error:
        first = error.errors()[0]
        key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in first["loc"]).lstrip(".")
        cause = "expected an object" if first["type"] == "model_type" else first["msg"]
        raise FileFormatError(f"{path}: {key or 'top level'}: {cause}") from error
    except (ValueError, RecursionError) as error:
        raise FileFormatError(f"{path}: not valid JSON: {error}") from error


def _without_nulls(entries: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in entries.items() if value is not None}


def _shots(path: Path, document: _Transforms) -> list[Shot]:
    finder = PhotoFinder(path.parent)
    shots = []
    for index, frame in enumerate(document.frames):
        try:
            lens = functools.partial(_lens, _calibration(document, frame))
            rotation, eye = _pose(np.array(frame.transform_matrix))
        except ValueError as error:
            raise FileFormatError(f"{path}: frames[{index}] ({frame.file_path}): {error}") from error
        shots.append(Shot(view_name(frame.file_path), finder.find(frame.file_path), rotation, eye, lens))
    return shots


def _calibration(document: _Transforms, frame: _Frame) -> _Calibration:
    """The frame's own keys, and the file's where it has none."""
    shared = document.model_fields_set & _Calibration.model_fields.keys()
    focal_keys = {"fl_x", "fl_y", "camera_angle_x", "camera_angle_y"}
    if focal_keys & frame.model_fields_set:
        shared -= focal_keys
    merged = frame.model_copy(update={key: getattr(document, key) for key in shared - frame.model_fields_set})
    if merged.camera_model.upper() not in _PERSPECTIVE_MODELS + _FISHEYE_MODELS:
        supported = ", ".join(_PERSPECTIVE_MODELS + _FISHEYE_MODELS)
        raise ValueError(f"the camera model {merged.camera_model!r} is not supported, only {supported}")
    if not focal_keys & merged.model_fields_set:
        raise ValueError("no focal length: give fl_x in pixels or camera_angle_x in radians")
    return merged


def _lens(keys: _Calibration, photo_width: int, photo_height: int) -> Lens:
    def focal(pixels: float | None, angle: float | None, side: int) -> float:
        return pixels or (side / 2 / math.tan(angle / 2) if angle else 0.0)

    width, height = round(keys.w or photo_width), round(keys.h or photo_height)
    fx, fy = focal(keys.fl_x, keys.camera_angle_x, width), focal(keys.fl_y, keys.camera_angle_y, height)
    cx, cy = width / 2 if keys.cx is None else keys.cx, height / 2 if keys.cy is None else keys.cy
    coefficients = {name: getattr(keys, name) for name in _COEFFICIENTS}
    coefficients.update(zip(_COEFFICIENTS, keys.distortion_params, strict=False))
    fisheye = keys.is_fisheye or keys.camera_model.upper() in _FISHEYE_MODELS
    return Lens(width, height, fx or fy, fy or fx, cx, cy, **coefficients, fisheye=fisheye)


def _pose(camera_to_world: Array) -> tuple[Array, Array]:
    """The world-to-camera rotation and the eye, from a matrix whose camera has y up and looks along -z."""
    if camera_to_world[3:, :3].any():
        raise ValueError("the last row of transform_matrix must be [0, 0, 0, 1]: is the matrix transposed?")
    # Exporters round the entries, and leave in the scale of the camera or of its parent.
    left, scales, right = np.linalg.svd(camera_to_world[:3, :3] * [1, -1, -1])
    if not scales[2] > 0.9 * scales[0]:
        raise ValueError("transform_matrix is not a rotation and a translation")
    return (left @ right).T, camera_to_world[:3, 3]


def _with_points(listing: Listing, name: str | None) -> Listing:
    if not name:
        return listing
    from pulsar_app.points import load_points

    path = PhotoFinder(listing.source.parent).find(name)
    if path is None:
        warnings.warn(f"{listing.source}: starting without points, since {name} is missing", stacklevel=4)
        return listing
    cloud = load_points(path)
    colors = None if cloud.colors is None else cloud.colors.double().numpy()
    return replace(listing, positions=(cloud.positions.double() + cloud.origin).numpy(), colors=colors)
