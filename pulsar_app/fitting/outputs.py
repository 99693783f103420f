"""The folder that a fit writes."""

import json
import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import numpy.typing as npt
import torch

from pulsar_app.atomic import atomic_path
from pulsar_app.fitting.evaluation import Comparison
from pulsar_app.images import to_bytes, write_image
from pulsar_app.scene import Scene, save_scene

CHECKPOINT, SCENE, METRICS, PLOT, ANIMATION = "checkpoint.npz", "scene.json", "metrics.json", "loss.png", "progress.gif"
_SPHERES = "scene.spheres.ply"
_PICTURES = "views"
_ERROR_GAIN = 4


def earlier_files(folder: Path) -> list[Path]:
    """Those that a fit into this folder would replace."""
    named = [folder / name for name in (SCENE, _SPHERES, CHECKPOINT, METRICS, PLOT, ANIMATION)]
    return [path for path in named if path.exists()] + _pictures(folder)


def prepare_folder(folder: Path) -> None:
    (folder / _PICTURES).mkdir(parents=True, exist_ok=True)
    for leftover in folder.glob(".partial-*.npz"):  # of a fit that was killed while it saved
        leftover.unlink()


def write_scene(folder: Path, scene: Scene) -> None:
    save_scene(folder / SCENE, scene)
    for outdated in _pictures(folder):
        outdated.unlink()


def write_comparison(folder: Path, camera: int, name: str, comparison: Comparison) -> None:
    """The target, the render and their difference, side by side."""
    error = (comparison.image - comparison.target).abs() * _ERROR_GAIN
    picture = to_bytes(torch.cat([comparison.target, comparison.image, error], 1)).cpu().numpy()
    stem = re.sub(r"[^\w.-]", "_", PurePosixPath(name).stem)[:40]
    write_image(folder / _PICTURES / f"camera-{camera:03}-{stem}.png", picture, compress_level=1)


def write_metrics(folder: Path, metrics: dict[str, Any]) -> None:
    with atomic_path(folder / METRICS) as scratch:
        scratch.write_text(json.dumps(metrics, indent=2) + "\n", encoding="utf-8")


def write_plot(folder: Path, history: Sequence[tuple[float, ...]]) -> None:
    from matplotlib.figure import Figure

    steps, *curves = np.array(history).reshape(-1, 4).T
    figure = Figure(figsize=(7, 7), layout="constrained")
    panels = figure.subplots(3, sharex=True)
    for panel, curve, label in zip(panels, curves, ("loss", "training PSNR (dB)", "spheres"), strict=True):
        panel.plot(steps, curve, linewidth=1)
        panel.set_ylabel(label)
        panel.grid(alpha=0.3)
    if (curves[0] > 0).any():
        panels[0].set_yscale("log")
    panels[-1].set_xlabel("step")
    with atomic_path(folder / PLOT) as scratch:
        figure.savefig(scratch)


def write_animation(folder: Path, frames: Sequence[npt.NDArray[np.uint8]]) -> None:
    milliseconds = [120] * (len(frames) - 1) + [2000]
    write_image(folder / ANIMATION, np.stack(frames), duration=milliseconds if len(frames) > 1 else 0, loop=0)


def _pictures(folder: Path) -> list[Path]:
    return sorted((folder / _PICTURES).glob("camera-[0-9][0-9][0-9]*-*.png"))
