"""A fit from beginning to end: its arguments, its loop, its checkpoints and its result."""

import math
import os
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import torch

from pulsar_app import native
from pulsar_app.checks import check_number
from pulsar_app.fitting import outputs
from pulsar_app.fitting.batches import shrunk
from pulsar_app.fitting.captures import Capture, load_capture
from pulsar_app.fitting.checkpoints import (
    Checkpoint,
    describe_cameras,
    load_checkpoint,
    save_checkpoint,
    share_checkpoint,
)
from pulsar_app.fitting.evaluation import compare_with_view
from pulsar_app.fitting.interrupts import deferred_interrupts
from pulsar_app.fitting.kernels import SSIM_WINDOW
from pulsar_app.fitting.progress import Progress
from pulsar_app.fitting.settings import chosen_settings
from pulsar_app.fitting.team import Team
from pulsar_app.fitting.training import Trainer, first_state
from pulsar_app.scene import Scene

METRICS_VERSION = 1
_FRAMES = 30
_FRAME_SIDE = 320


@dataclass(frozen=True, eq=False)
class Result:
    """What a fit ends with.

    Attributes:
        scene: the spheres, with the cameras of the training views and then of the held-out ones.
        metrics: the contents of metrics.json, among them "psnr", "ssim", "spheres" and "seconds".
    """

    scene: Scene
    metrics: dict[str, Any]


def fit(
    capture: Capture | str | os.PathLike[str],
    *,
    steps: int | None = None,
    device: torch.device | str | None = None,
    on_step: Callable[[Progress], object] | None = None,
    preset: str | None = None,
    max_spheres: int | None = None,
    degree: int | None = None,
    background: Sequence[float] | None = None,
    refine_poses: bool | None = None,
    seed: int | None = None,
    output: str | os.PathLike[str] | None = None,
    resume: bool = False,
    overwrite: bool = False,
    checkpoint_seconds: float = 30,
) -> Result:
    """Fits spheres to a capture's training views, and measures them on its held-out ones.

    If torch.distributed is initialised, every rank makes the same call, and rank 0 alone uses `output`.

    Args:
        capture: a Capture, or a path that `load_capture` reads.
        steps, max_spheres: the length of the fit and its budget, in place of the preset's.
        device: by default CUDA where it is usable.
        on_step: called after each step. It may raise KeyboardInterrupt to stop as Ctrl-C does.
        preset: "quick" (the default on a CPU), "standard" (on a GPU) or "long".
        degree: of the spherical harmonics, 0 to 3 (the default).
        background: sRGB in 0..1. By default white behind transparent images, else the colour of the images' borders.
        refine_poses: also correct the training views' poses. Off by default.
        seed: makes the run repeat bit for bit, which is slower on a GPU.
        output: a folder for the scene, metrics, pictures and checkpoints. Without it nothing is written.
        resume: go on from the checkpoint in `output`, with its settings. Only `steps` may change.
        overwrite: replace an earlier result in `output`.
        checkpoint_seconds: the time between checkpoints.
    """
    if on_step is not None and not callable(on_step):
        raise TypeError(f"on_step must be callable, got {type(on_step).__name__}")
    check_number("checkpoint_seconds", checkpoint_seconds, 0)
    if resume and output is None:
        raise ValueError("resume=True needs the output folder of the fit to go on with, got output=None")
    team, device = Team.current(), _usable(device)
    folder = Path(output) if output is not None and team.leads else None
    if folder and not (resume or overwrite) and (found := outputs.earlier_files(folder)):
        raise FileExistsError(f"{found[0]} is there already; choose another folder, or ask to resume or overwrite")
    capture = _checked(capture)

    began = time.perf_counter()
    choices = {"steps": steps, "max_spheres": max_spheres, "degree": degree, "background": background}
    choices |= {"refine_poses": refine_poses, "seed": seed}
    choices = {name: value for name, value in choices.items() if value is not None}
    settings = chosen_settings(capture, device, preset, choices)
    with _plain_autograd(device):
        checkpoint = None
        if folder and resume:
            stated = [*choices, "steps", "views_per_step"] if preset else choices
            checkpoint = _resumed(folder / outputs.CHECKPOINT, capture, {n: getattr(settings, n) for n in stated})
        elif team.leads:
            state = first_state(capture, settings, device)
            checkpoint = Checkpoint(settings, state, describe_cameras(capture.train), frames=[])
        run = _Run(capture, share_checkpoint(checkpoint, team, device), team, folder, began)
        interrupted = run.train(on_step, checkpoint_seconds)
    result = run.finish()
    if interrupted:
        raise KeyboardInterrupt
    return result


class _Run:
    def __init__(self, capture: Capture, checkpoint: Checkpoint, team: Team, folder: Path | None, began: float) -> None:
        self._checkpoint, self._folder = checkpoint, folder
        self._trainer = Trainer(capture, checkpoint.settings, checkpoint.state, team)
        self._zero_time = began - checkpoint.state.seconds

    def train(self, on_step: Callable[[Progress], object] | None, checkpoint_seconds: float) -> bool:
        """Takes the remaining steps, and returns whether it was interrupted."""
        trainer, state, steps = self._trainer, self._trainer.state, self._trainer.settings.steps
        # Most of what the eye can see happens early.
        filmed = {math.ceil(steps * (frame / _FRAMES) ** 3) for frame in range(1, _FRAMES)}
        if self._folder:
            outputs.prepare_folder(self._folder)
        saved = time.perf_counter()
        with deferred_interrupts() as interrupt:
            while state.step < steps and not trainer.team.any(interrupt.is_set(), state.spheres.device):
                trainer.step()
                state.seconds = (now := time.perf_counter()) - self._zero_time
                if self._folder and state.step in filmed:
                    self._checkpoint.frames.append(self._frame())
                if self._folder and now - saved >= checkpoint_seconds:
                    save_checkpoint(self._folder / outputs.CHECKPOINT, self._checkpoint)
                    saved = time.perf_counter()
                try:
                    if on_step:
                        _, loss, psnr, _ = state.history[-1]
                        count = state.spheres.shape[2]
                        on_step(Progress(state.step, steps, loss, psnr, count, state.seconds, trainer.scene))
                except KeyboardInterrupt:
                    interrupt.set()
            if self._folder:
                save_checkpoint(self._folder / outputs.CHECKPOINT, self._checkpoint)
        return state.step < steps

    def finish(self) -> Result:
        trainer, folder = self._trainer, self._folder
        capture, state, scene = trainer.capture, trainer.state, trainer.scene()
        if folder:
            outputs.write_scene(folder, scene)
        first, views = (len(capture.train), capture.test) if capture.test else (0, trainer.training_views())
        scores: list[dict[str, Any]] = []
        for camera, view in enumerate(views, first):
            comparison = compare_with_view(scene, view, trainer.settings.background)
            scores.append({"name": view.name, "camera": camera, "psnr": comparison.psnr, "ssim": comparison.ssim})
            if folder:
                outputs.write_comparison(folder, camera, view.name, comparison)
        metrics = {
            "version": METRICS_VERSION,
            "psnr": statistics.fmean(score["psnr"] for score in scores),
            "ssim": statistics.fmean(score["ssim"] for score in scores),
            "held_out": bool(capture.test),
            "spheres": state.spheres.shape[2],
            "seconds": state.seconds,
            "steps": state.step,
            "settings": asdict(trainer.settings) | {"background": list(trainer.settings.background)},
            "views": scores,
        }
        if folder:
            outputs.write_metrics(folder, metrics)
            outputs.write_plot(folder, state.history)
            outputs.write_animation(folder, [*self._checkpoint.frames, self._frame()])
        return Result(scene, metrics)

    @torch.no_grad()
    def _frame(self) -> npt.NDArray[np.uint8]:
        view = self._trainer.capture.train[0]
        image = self._trainer.scene().render(view.camera).image
        return shrunk(replace(view, image=image), max(image.shape[:2]) / _FRAME_SIDE).image.cpu().numpy()


@contextmanager
def _plain_autograd(device: torch.device) -> Iterator[None]:
    """Undoes the caller's modes. A step's backward pass is also too short to gain from autograd's own thread."""
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast(device.type, enabled=False),
        torch.autograd.set_multithreading_enabled(False),
    ):
        yield


def _usable(device: torch.device | str | None) -> torch.device:
    device = native.default_device() if device is None else torch.device(device)
    if device.type not in ("cpu", "cuda"):
        raise ValueError(f"device must be the CPU or a CUDA device, got {device}")
    if device.type == "cuda" and (problem := native.cuda_problem(device.index or 0)):
        raise RuntimeError(f"cannot run on {device}: {problem}")
    return device


def _checked(capture: Capture | str | os.PathLike[str]) -> Capture:
    if isinstance(capture, str | os.PathLike):
        capture = load_capture(capture)
    if not isinstance(capture, Capture):
        raise TypeError(f"capture must be a Capture or a path, got {type(capture).__name__}")
    for view in (*capture.train, *capture.test):
        if min(view.camera.width, view.camera.height) < SSIM_WINDOW:
            size = f"{view.camera.width}x{view.camera.height}"
            raise ValueError(f"images must be at least {SSIM_WINDOW} pixels each way, got {size} for {view.name}")
    return capture


def _resumed(path: Path, capture: Capture, given: dict[str, Any]) -> Checkpoint:
    if not path.exists():
        raise FileNotFoundError(f"there is no checkpoint to resume from: {path} does not exist")
    checkpoint = load_checkpoint(path)
    cameras = describe_cameras(capture.train)
    if cameras.shape != checkpoint.cameras.shape or not np.allclose(cameras, checkpoint.cameras, 1e-4, 1e-5):
        raise ValueError(f"{path} is of other training views; resume with the same capture and the same downscale")
    steps = given.pop("steps", checkpoint.settings.steps)
    if steps < checkpoint.state.step:
        raise ValueError(f"steps must be at least the {checkpoint.state.step} that {path} has done, got {steps}")
    for name, value in given.items():
        if value != (saved := getattr(checkpoint.settings, name)):
            raise ValueError(f"{name} cannot change on resuming: {path} has {saved}, got {value}")
    return replace(checkpoint, settings=replace(checkpoint.settings, steps=steps))
