"""A fit between two steps, as one NumPy archive of plain arrays with a JSON header."""

import io
import json
import zipfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import numpy.typing as npt
import torch

from pulsar_app.atomic import atomic_path
from pulsar_app.checks import check_integer, check_number
from pulsar_app.errors import FileFormatError
from pulsar_app.fitting.captures import View
from pulsar_app.fitting.settings import Settings
from pulsar_app.fitting.table import row_count
from pulsar_app.fitting.team import Team
from pulsar_app.fitting.training import State

VERSION = 1
_CAMERA_NUMBERS = 22


@dataclass
class Checkpoint:
    settings: Settings
    state: State
    cameras: npt.NDArray[np.float32]  # as describe_cameras gives them, to tell whether a capture is the same one
    frames: list[npt.NDArray[np.uint8]]  # of the progress animation


def describe_cameras(views: Sequence[View]) -> npt.NDArray[np.float32]:
    cameras = (view.camera for view in views)
    rows = [[*c.world_to_camera.flatten().tolist(), *c.intrinsics.tolist(), c.width, c.height] for c in cameras]
    return np.array(rows, np.float32)


def save_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    with atomic_path(path) as scratch, scratch.open("wb") as file:
        _write(file, checkpoint)


def _write(file: BinaryIO, checkpoint: Checkpoint) -> None:
    state = checkpoint.state
    header = {"version": VERSION, "settings": asdict(checkpoint.settings)}
    header |= {"step": state.step, "seconds": state.seconds, "reach": state.reach}
    np.savez(
        file,
        header=np.frombuffer(json.dumps(header).encode(), np.uint8),
        spheres=state.spheres.cpu().numpy(),
        corrections=state.corrections.cpu().numpy(),
        history=np.array(state.history, np.float64).reshape(-1, 4),
        cameras=checkpoint.cameras,
        frames=np.stack(checkpoint.frames) if checkpoint.frames else np.zeros((0, 1, 1, 3), np.uint8),
    )


def load_checkpoint(path: Path) -> Checkpoint:
    """Its tensors are on the CPU."""
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                return _read(archive, path.stat().st_size)
        except (zipfile.BadZipFile, EOFError, KeyError, OSError, MemoryError, RuntimeError) as error:
            raise FileFormatError(f"{path}: not a whole checkpoint: {error}") from error
        except (ValueError, TypeError) as error:
            raise FileFormatError(f"{path}: {error}") from error


def _read(archive: zipfile.ZipFile, size: int) -> Checkpoint:
    def array(name: str, dtype: type, *shape: int | None) -> npt.NDArray[Any]:
        """A size of None stands for any."""
        if archive.getinfo(f"{name}.npy").file_size > size:
            raise ValueError(f"{name} is larger than the file, and a checkpoint is never compressed")
        with archive.open(f"{name}.npy") as member:
            found = np.lib.format.read_array(member, allow_pickle=False)
        fits = found.ndim == len(shape) and all(a in (None, b) for a, b in zip(shape, found.shape, strict=True))
        if found.dtype != dtype or not fits:
            wanted = ", ".join(str(side or "any") for side in shape)
            raise ValueError(f"{name} must be {np.dtype(dtype)} [{wanted}], got {found.dtype} {list(found.shape)}")
        return found

    header = json.loads(array("header", np.uint8, None).tobytes())
    check_integer("version", header["version"], 1, 2**31)
    if header["version"] > VERSION:
        raise ValueError(f"this checkpoint has version {header['version']}, newer than {VERSION}; upgrade pulsar_app")
    settings = Settings(**header["settings"])
    check_integer("step", header["step"], 0, settings.steps)
    check_number("seconds", header["seconds"], 0)
    check_number("reach", header["reach"], 0)

    cameras = array("cameras", np.float32, None, _CAMERA_NUMBERS)
    spheres = torch.from_numpy(array("spheres", np.float32, 3, row_count(settings.degree), None)).contiguous()
    check_integer("the number of spheres", spheres.shape[2], 1, settings.max_spheres)
    corrections = torch.from_numpy(array("corrections", np.float32, 3, len(cameras), 6))
    history = [tuple(row) for row in array("history", np.float64, None, 4).tolist()]
    state = State(spheres, corrections, header["reach"], header["step"], header["seconds"], history)
    return Checkpoint(settings, state, cameras, list(array("frames", np.uint8, None, None, None, 3)))


def share_checkpoint(checkpoint: Checkpoint | None, team: Team, device: torch.device) -> Checkpoint:
    """The leader's checkpoint on every member's device, so that only the leader needs the file."""
    if team.size > 1:
        written = io.BytesIO()
        if checkpoint:
            _write(written, checkpoint)
        data = team.leaders(torch.from_numpy(np.frombuffer(written.getbuffer(), np.uint8)).to(device))
        with zipfile.ZipFile(io.BytesIO(data.cpu().numpy().tobytes())) as archive:
            checkpoint = _read(archive, len(data))
    assert checkpoint is not None
    state = checkpoint.state
    state.spheres, state.corrections = state.spheres.to(device), state.corrections.to(device)
    return checkpoint
