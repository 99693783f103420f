"""A fit between two steps, as one NumPy archive of plain arrays with a JSON header.

Version 1 held only spheres. It had neither gains nor samples of the photographs, and other names for two entries.
"""

import io
import json
import zipfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import numpy.typing as npt
import torch
import torch.nn.functional as F

from pulsar_app.atomic import atomic_path
from pulsar_app.checks import check_integer, check_number
from pulsar_app.errors import FileFormatError
from pulsar_app.fitting import fingerprints
from pulsar_app.fitting.captures import View
from pulsar_app.fitting.densification import most_opaque
from pulsar_app.fitting.materials.transport import ROWS, Transport
from pulsar_app.fitting.ranks import Ranks
from pulsar_app.fitting.settings import Settings
from pulsar_app.fitting.state import State
from pulsar_app.shading import baked_light

VERSION = 2


@dataclass
class Checkpoint:
    settings: Settings
    state: State
    fingerprint: fingerprints.Fingerprint  # of the training views
    frames: list[npt.NDArray[np.uint8]]  # of the progress animation


def save_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    with atomic_path(path) as scratch, scratch.open("wb") as file:
        _write(file, checkpoint)


def _write(file: BinaryIO, checkpoint: Checkpoint) -> None:
    # Adam's moments are two thirds of the file. A finished fit that is made longer soon finds them again.
    state, has_moments = checkpoint.state, checkpoint.state.step < checkpoint.settings.steps
    state = replace(state, parameters=state.parameters[: 3 if has_moments else 1]).to("cpu")
    header = {"version": VERSION, "settings": asdict(checkpoint.settings), "has_moments": has_moments}
    header |= {"step": state.step, "seconds": state.seconds, "scene_depth": state.scene_depth}
    light: dict[str, Any] = {} if state.panorama is None else {"panorama": state.panorama.numpy()}
    if transport := state.transport:
        header["transport_step"] = transport.step
        light |= {"baked": transport.baked.numpy(), "patches": transport.patches.numpy()}
        light["is_open"] = np.packbits(transport.is_open.numpy(), 1)
    np.savez(
        file,
        header=np.frombuffer(json.dumps(header).encode(), np.uint8),
        parameters=state.parameters.numpy(),
        corrections=state.corrections.numpy(),
        gains=state.gains.numpy(),
        history=np.array(state.history, np.float64).reshape(-1, 4),
        cameras=checkpoint.fingerprint.cameras,
        samples=np.asarray(checkpoint.fingerprint.samples),
        frames=np.stack(checkpoint.frames) if checkpoint.frames else np.zeros((0, 1, 1, 3), np.uint8),
        **light,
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

    def tensor(name: str, *shape: int | None) -> torch.Tensor:
        return torch.from_numpy(array(name, np.float32, *shape)).contiguous()

    header = json.loads(array("header", np.uint8, None).tobytes())
    check_integer("version", header["version"], 1, 2**31)
    if header["version"] > VERSION:
        raise ValueError(f"this checkpoint has version {header['version']}, newer than {VERSION}; upgrade pulsar_app")
    is_first = header["version"] == 1
    settings, scene_depth = Settings(**header["settings"]), header["reach" if is_first else "scene_depth"]
    check_integer("step", header["step"], 0, settings.steps)
    check_number("seconds", header["seconds"], 0)
    check_number("scene_depth", scene_depth, 0)

    cameras = array("cameras", np.float32, None, fingerprints.CAMERA_NUMBERS)
    views, rows = len(cameras), settings.kind.row_count(settings.degree)
    has_moments = header.get("has_moments", True)
    parameters = tensor("spheres" if is_first else "parameters", 3 if has_moments else 1, rows, None)
    check_integer(f"the number of {settings.primitive}", parameters.shape[2], 1, settings.max_spheres)
    parameters = parameters if has_moments else F.pad(parameters, (0, 0, 0, 0, 0, 2))
    gains = parameters.new_ones(views, 3) if is_first else tensor("gains", views, 3)
    samples = None if is_first else array("samples", np.uint8, views, *fingerprints.SAMPLES_SHAPE)
    history = [tuple(row) for row in array("history", np.float64, None, 4).tolist()]
    corrections = tensor("corrections", 3, views, 6)
    state = State(parameters, corrections, gains, scene_depth, header["step"], header["seconds"], history)
    if settings.materials:
        state.panorama = tensor("panorama", 3, 3, ROWS, 2 * ROWS)
    if "transport_step" in header:
        check_integer("transport_step", header["transport_step"], 0, state.step)
        patches = torch.from_numpy(array("patches", np.int64, 2 * ROWS**2))
        for end in patches.aminmax():
            check_integer("a patch", int(end), 0, len(patches))
        count = int(patches.max()) + 1
        is_open = np.unpackbits(array("is_open", np.uint8, state.count, -(-count // 8)), 1, count).astype(bool)
        baked = tensor("baked", state.count, baked_light.WIDTH)
        state.transport = Transport(baked, torch.from_numpy(is_open), patches, header["transport_step"])
    frames = list(array("frames", np.uint8, None, None, None, 3))
    return Checkpoint(settings, state, fingerprints.Fingerprint(cameras, samples), frames)


def resumed(path: Path, views: Sequence[View], stated: dict[str, Any]) -> Checkpoint:
    """The checkpoint at `path`, if it is of these views, with the `stated` settings that may change."""
    checkpoint, fingerprint = load_checkpoint(path), fingerprints.fingerprint_of(views)
    if difference := fingerprints.difference(checkpoint.fingerprint, fingerprint, views):
        raise ValueError(f"{path} is of {difference}")
    for name in sorted(stated, key=lambda name: name != "materials"):  # first, since it decides others
        if name not in ("steps", "max_spheres") and stated[name] != (saved := getattr(checkpoint.settings, name)):
            what = "the preset, which sets views_per_step," if name == "views_per_step" else name
            raise ValueError(f"{what} cannot change on resuming: {path} has {saved}, got {stated[name]}")
    settings, state = replace(checkpoint.settings, **stated), checkpoint.state
    if settings.steps < state.step:
        raise ValueError(f"steps must be at least the {state.step} that {path} has done, got {settings.steps}")
    state.set_parameters(most_opaque(settings.kind, state.parameters, settings.max_spheres))
    return Checkpoint(settings, state, fingerprint, checkpoint.frames)


def broadcast_checkpoint(checkpoint: Checkpoint | None, ranks: Ranks, device: torch.device) -> Checkpoint:
    """The main rank's checkpoint on every rank's device, so that only the main rank needs the file."""
    if ranks.count > 1:
        written = io.BytesIO()
        if checkpoint:
            _write(written, checkpoint)
        data = ranks.broadcast(torch.from_numpy(np.frombuffer(written.getbuffer(), np.uint8)).to(device))
        with zipfile.ZipFile(io.BytesIO(data.cpu().numpy().tobytes())) as archive:
            checkpoint = _read(archive, len(data))
    assert checkpoint is not None
    return replace(checkpoint, state=checkpoint.state.to(device))
