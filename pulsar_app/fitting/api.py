"""`fit`: checks its arguments, finds a start or a checkpoint, and runs from there."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch

from pulsar_app import native
from pulsar_app.checks import check_number
from pulsar_app.colors import as_rgb
from pulsar_app.fitting.captures import Capture, load_capture
from pulsar_app.fitting.checkpoints import Checkpoint, broadcast_checkpoint, resumed
from pulsar_app.fitting.evaluation import can_be_scored
from pulsar_app.fitting.fingerprints import difference, fingerprint_of
from pulsar_app.fitting.folder import CHECKPOINT, OutputFolder, claimed
from pulsar_app.fitting.kernels import SSIM_WINDOW
from pulsar_app.fitting.progress import Progress
from pulsar_app.fitting.ranks import Ranks
from pulsar_app.fitting.running import Result, Run, is_out_of_memory
from pulsar_app.fitting.settings import resolved_settings, stated_settings
from pulsar_app.fitting.training import first_state


def fit(
    capture: Capture | str | os.PathLike[str],
    *,
    steps: int | None = None,
    device: torch.device | str | None = None,
    on_step: Callable[[Progress], object] | None = None,
    preset: str | None = None,
    max_spheres: int | None = None,
    degree: int | None = None,
    background: Sequence[float] | str | None = None,
    refine_poses: bool | None = None,
    seed: int | None = None,
    output: str | os.PathLike[str] | None = None,
    resume: bool = False,
    overwrite: bool = False,
    checkpoint_seconds: float = 30,
    primitive: str | None = None,
    materials: bool | None = None,
) -> Result:
    """Fits spheres or Gaussians to a capture's training views, and measures them on its held-out ones.

    If torch.distributed is initialised, every rank makes the same call, and rank 0 alone uses `output`.

    Args:
        capture: a Capture, or a path that `load_capture` reads.
        steps, max_spheres: the length of the fit and its budget of primitives, in place of the preset's.
        device: by default CUDA where it is usable.
        on_step: called after each step. It may raise KeyboardInterrupt to stop as Ctrl-C does.
        preset: "quick" (the default on a CPU), "standard" (on a GPU) or "long".
        degree: of the spherical harmonics, 0 to 3 (the default).
        background: sRGB in 0..1, or a colour string. By default white behind transparent images, else the colour of
            the images' borders.
        refine_poses: also correct the training views' poses. Off by default.
        seed: makes the run repeat bit for bit, which is slower on a GPU.
        output: a folder for the scene, metrics, pictures and checkpoints. Without it nothing is written.
        resume: go on from the checkpoint in `output`, with its settings. Only `steps` and `max_spheres` may change.
        overwrite: replace an earlier result in `output`.
        checkpoint_seconds: the time between checkpoints.
        primitive: "spheres" (the default) or "gaussians".
        materials: fit a surface of Gaussians with normals, colour, roughness and metalness, and the panorama that lit
            it, so that the scene can be lit anew. Off by default.
    """
    if on_step is not None and not callable(on_step):
        raise TypeError(f"on_step must be callable, got {type(on_step).__name__}")
    check_number("checkpoint_seconds", checkpoint_seconds, 0)
    if resume and output is None:
        raise ValueError("resume=True needs the output folder of the fit to go on with, got output=None")
    stated = stated_settings(
        preset,
        steps=steps,
        max_spheres=max_spheres,
        degree=degree,
        background=as_rgb("background", background),
        refine_poses=refine_poses,
        seed=seed,
        primitive=primitive,
        materials=materials,
    )
    ranks, device = Ranks.current(), _usable(device)
    with _held(output if ranks.is_main else None, resume, overwrite) as folder, _plain_autograd(device):
        if isinstance(capture, str | os.PathLike):
            capture = load_on_every_rank(capture, ranks, folder)
        _check(capture)
        began, checkpoint = time.perf_counter(), None
        with _advice_if_out_of_memory():
            if folder and resume:
                checkpoint = resumed(folder.path / CHECKPOINT, capture.train, stated)
            elif ranks.is_main:
                settings = resolved_settings(capture, device, preset, stated)
                checkpoint = Checkpoint(
                    settings, first_state(capture, settings, device), fingerprint_of(capture.train), []
                )
            checkpoint = broadcast_checkpoint(checkpoint, ranks, device)
        if not ranks.is_main and difference(checkpoint.fingerprint, fingerprint_of(capture.train), capture.train):
            raise ValueError(
                f"rank {ranks.rank} has other training views than rank 0; give every rank the same capture"
            )
        return Run(capture, checkpoint, ranks, folder).to_the_end(on_step, checkpoint_seconds, began)


def load_on_every_rank(
    path: str | os.PathLike[str], ranks: Ranks, folder: OutputFolder | None, **options: Any
) -> Capture:
    """The main rank goes first, so that if it has to find the poses, the others read them from its folder."""
    if not ranks.is_main:
        return load_capture(path, output=ranks.broadcast_object(None), **options)
    capture = load_capture(path, output=folder, **options)
    ranks.broadcast_object(folder and folder.path.absolute())
    return capture


def _held(
    output: str | os.PathLike[str] | None, resume: bool, overwrite: bool
) -> AbstractContextManager[OutputFolder | None]:
    """The command claims its folder itself, before it reads the capture."""
    if output is None or isinstance(output, OutputFolder):
        return nullcontext(output)
    return claimed(Path(output), resume, overwrite)


@contextmanager
def _advice_if_out_of_memory() -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        raise torch.OutOfMemoryError("out of memory before the first step; try a lower --max-spheres") from error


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
    if device.type == "cuda" and (
        problem := native.cuda_problem(native.default_gpu() if device.index is None else device.index)
    ):
        raise RuntimeError(f"cannot run on {device}: {problem}")
    return device


def _check(capture: Capture) -> None:
    if not isinstance(capture, Capture):
        raise TypeError(f"capture must be a Capture or a path, got {type(capture).__name__}")
    for view in (*capture.train, *capture.test):
        if min(view.camera.width, view.camera.height) < SSIM_WINDOW:
            size = f"{view.camera.width}x{view.camera.height}"
            raise ValueError(f"images must be at least {SSIM_WINDOW} pixels each way, got {size} for {view.name}")
    if not any(map(can_be_scored, capture.train)):
        raise ValueError("there is nothing to fit: masks hide every training image")
