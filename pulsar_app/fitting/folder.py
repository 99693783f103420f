"""A fit's output folder: one fit at a time holds it, and the files of two fits are never mixed in it."""

import errno
import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

CHECKPOINT, SCENE, METRICS, PLOT, ANIMATION = "checkpoint.npz", "scene.json", "metrics.json", "loss.png", "progress.gif"
PICTURES = "views"
_BESIDE_SCENE = ("scene.spheres.ply", "scene.gaussians.ply", "scene.environment.exr")
_LOCK = ".lock"
_REPLACED = ".replaced-checkpoint.npz"


class OutputFolder(os.PathLike[str]):
    """A folder that this fit holds, as `claimed` yields it."""

    def __init__(self, path: Path, resumes: bool) -> None:
        self.path = path
        self.is_of_this_fit = resumes  # whether the files in it are

    def __fspath__(self) -> str:
        return str(self.path)

    def check_room(self, size: int) -> None:
        """Raises now the error that writing this many bytes would raise later."""
        for file, needed in ((self.path / CHECKPOINT, size), (self.path / PICTURES / "*.png", 1)):
            if file.parent.exists():
                with _naming(file), tempfile.TemporaryFile(dir=file.parent) as probe:
                    os.truncate(probe.fileno(), needed)  # takes no room, but meets any limit on a file's size
                    if shutil.disk_usage(file.parent).free < needed:
                        raise OSError(errno.ENOSPC, f"{os.strerror(errno.ENOSPC)} for {needed / 1e6:,.1f} MB")

    def take_over(self) -> None:
        """Removes what an earlier fit left. This waits for the first save, so that a fit that fails costs nothing."""
        if not self.is_of_this_fit:
            for path in [*earlier_files(self.path), self.path / _REPLACED]:
                path.unlink(missing_ok=True)
            self.is_of_this_fit = True
        elif not (self.path / SCENE).exists():  # save_scene replaces only a file that the scene file names
            for name in _BESIDE_SCENE:
                (self.path / name).unlink(missing_ok=True)


def earlier_files(path: Path) -> list[Path]:
    """Those that a fit into this folder would replace."""
    named = [path / name for name in (SCENE, *_BESIDE_SCENE, CHECKPOINT, METRICS, PLOT, ANIMATION)]
    return [file for file in named if file.exists()] + sorted((path / PICTURES).glob("camera-[0-9][0-9][0-9]*-*.png"))


@contextmanager
def claimed(path: Path, resume: bool, overwrite: bool) -> Iterator[OutputFolder]:
    """Holds the folder for one fit. If nothing is saved, it is left as it was found."""
    with _created(path), _locked(path):
        if resume and not (path / CHECKPOINT).exists():
            raise FileNotFoundError(f"there is no checkpoint to resume from: {path / CHECKPOINT} does not exist")
        if not (resume or overwrite) and (found := earlier_files(path)):
            raise FileExistsError(
                f"{found[0]} is there already; choose another folder, or give --resume or --overwrite"
            )
        folder = OutputFolder(path, resume)
        folder.check_room(1)
        for leftover in (*path.glob(".partial-*"), *path.glob(f"{PICTURES}/.partial-*")):  # of a fit that was killed
            leftover.unlink()
        # Should this fit be killed before its first save, resuming must not go on with the one that it replaces.
        replaces = not resume and (path / CHECKPOINT).exists()
        if replaces:
            (path / CHECKPOINT).replace(path / _REPLACED)
        try:
            yield folder
        finally:
            if replaces and not folder.is_of_this_fit:
                (path / _REPLACED).replace(path / CHECKPOINT)


@contextmanager
def _created(path: Path) -> Iterator[None]:
    """Makes the folder and its parents, and afterwards removes those of them that are still empty."""
    missing = [folder for folder in (path, *path.parents) if not folder.exists()]
    with _naming(path / CHECKPOINT):
        path.mkdir(parents=True, exist_ok=True)
    try:
        yield
    finally:
        with suppress(OSError):
            for folder in missing:
                folder.rmdir()


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """The system drops the lock when its process ends, however that happens."""
    lock = path / _LOCK
    with ExitStack() as stack:
        with _naming(path / CHECKPOINT):
            file = stack.enter_context(lock.open("ab"))
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_held = os.path.samestat(os.fstat(file.fileno()), lock.stat())  # its last holder may just have removed it
        except (BlockingIOError, FileNotFoundError):
            is_held = False
        except OSError:  # a file system that has no locks
            is_held = True
        if not is_held:
            raise FileExistsError(f"another fit is writing to {path}; wait for it, or choose another folder")
        try:
            yield
        finally:
            with suppress(OSError):
                lock.unlink()


@contextmanager
def _naming(file: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if isinstance(error, FileExistsError):
            raise NotADirectoryError(f"cannot write {file}: {error.filename} is not a folder") from error
        raise type(error)(f"cannot write {file}: {error.strerror}") from error
