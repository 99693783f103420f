"""The files that a fit writes beside its checkpoint."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from enum import Enum, auto
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import numpy.typing as npt
import torch

from pulsar_app.atomic import atomic_path
from pulsar_app.fitting import refinement
from pulsar_app.fitting.appearance import BLEND
from pulsar_app.fitting.batches import plain_camera
from pulsar_app.fitting.captures import Capture
from pulsar_app.fitting.evaluation import Comparison
from pulsar_app.fitting.folder import ANIMATION, METRICS, PICTURES, PLOT, SCENE
from pulsar_app.fitting.settings import Settings
from pulsar_app.fitting.state import State
from pulsar_app.images import encode_image, to_bytes, write_image
from pulsar_app.model.camera import Camera
from pulsar_app.points.splats.matching import with_pixel_sizes
from pulsar_app.scene import EnvironmentLight, Material, Scene, SceneObject, save_scene

_ERROR_GAIN = 4


class Use(Enum):
    """What a scene of the fit is made for."""

    SNAPSHOT = auto()
    RESULT = auto()
    FILE = auto()


def training_cameras(capture: Capture, settings: Settings, state: State) -> list[Camera]:
    """With their poses as refined."""
    cameras = [view.camera for view in capture.train]
    if not settings.refine_poses:
        return cameras
    pairs = zip(cameras, state.corrections[0].cpu(), strict=True)
    return [refinement.corrected(camera.to("cpu"), twist, state.scene_depth) for camera, twist in pairs]


def fitted_scene(capture: Capture, settings: Settings, state: State, use: Use) -> Scene:
    """The primitives as they are now, in memory of their own."""
    cloud = settings.kind.to_cloud(state.parameters[0], capture.origin)
    cameras = training_cameras(capture, settings, state)
    if cloud.scales is None and use is not Use.SNAPSHOT:
        cloud = with_pixel_sizes(cloud, list(map(plain_camera, cameras)))  # for other viewers, should it be saved
    material, lighting = _material_and_lighting(state, use)
    item = SceneObject(cloud, material=material)
    if use is Use.FILE and capture.origin.any():
        # A cloud far from zero would be saved as doubles, which splat viewers do not read. The scene file places it.
        local = replace(cloud, origin=torch.zeros_like(cloud.origin))
        item = SceneObject(local, material=material, translation=tuple(capture.origin.tolist()))
    cameras += [view.camera for view in capture.test]
    return Scene(
        [item],
        camera=cameras[0],
        cameras=cameras,
        background=settings.background,
        blend=BLEND,
        up=capture.up,
        origin=capture.origin,
        **lighting,
    )


def _material_and_lighting(state: State, use: Use) -> tuple[Material, dict[str, Any]]:
    """The second is some fields of a scene. A snapshot does without shadows, which take long to work out."""
    if state.panorama is None:
        return Material(unlit=True), {}
    light = EnvironmentLight(state.panorama[0].permute(1, 2, 0).exp().contiguous(), shadows=use is not Use.SNAPSHOT)
    return Material(roughness="roughness", metallic="metallic"), {"lights": [light], "tone_map": "none"}


def import_writers() -> None:
    """Several threads would otherwise import Pillow at once, and one could find it half made."""
    encode_image(np.zeros((1, 1, 3), np.uint8), ".png")


def write_scene(folder: Path, capture: Capture, settings: Settings, state: State) -> None:
    save_scene(folder / SCENE, fitted_scene(capture, settings, state, Use.FILE))


def side_by_side(comparison: Comparison) -> npt.NDArray[np.uint8]:
    """The target, the render and their difference."""
    return to_bytes(torch.cat([comparison.target, comparison.image, comparison.error * _ERROR_GAIN], 1)).cpu().numpy()


def write_comparison(folder: Path, camera: int, name: str, picture: npt.NDArray[np.uint8]) -> None:
    stem = re.sub(r"[^\w.-]", "_", PurePosixPath(name).stem)[:40]
    (folder / PICTURES).mkdir(exist_ok=True)
    write_image(folder / PICTURES / f"camera-{camera:03}-{stem}.png", picture, compress_level=1)


def write_metrics(folder: Path, metrics: dict[str, Any]) -> None:
    with atomic_path(folder / METRICS) as scratch:
        scratch.write_text(json.dumps(metrics, indent=2) + "\n", encoding="utf-8")


def write_plot(folder: Path, history: Sequence[tuple[float, ...]], primitive: str) -> None:
    from matplotlib.figure import Figure

    steps, *curves = np.array(history).reshape(-1, 4).T
    figure = Figure(figsize=(7, 7), layout="constrained")
    panels = figure.subplots(3, sharex=True)
    for panel, curve, label in zip(panels, curves, ("loss", "training PSNR (dB)", primitive), strict=True):
        panel.plot(steps, curve, linewidth=1)
        panel.set_ylabel(label)
        panel.grid(alpha=0.3)
    if (curves[0] > 0).any():
        panels[0].set_yscale("log")
    panels[-1].set_xlabel("step")
    with atomic_path(folder / PLOT) as scratch:
        figure.savefig(scratch)


def write_animation(folder: Path, frames: Sequence[npt.NDArray[np.uint8]]) -> None:
    from PIL import Image

    # Finding a palette is slow, so the last frame's serves for all.
    palette = Image.fromarray(frames[-1]).quantize()
    first, *others = (Image.fromarray(frame).quantize(palette=palette) for frame in frames)
    with atomic_path(folder / ANIMATION) as scratch:
        first.save(scratch, save_all=True, append_images=others, duration=[120] * len(others) + [2000], loop=0)
