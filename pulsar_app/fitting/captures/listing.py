"""What the readers of camera files return: photographs not yet decoded, and poses still in float64."""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

import numpy as np
import numpy.typing as npt

from pulsar_app.fitting.captures.lenses import Lens
from pulsar_app.fitting.captures.photos import PHOTO_SUFFIXES

Array = npt.NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Shot:
    """A listed photograph. `path` is None if it is missing."""

    name: str
    path: Path | None
    rotation: Array  # [3, 3], world to camera
    eye: Array  # [3]
    lens: Callable[[int, int], Lens]  # Of the photograph's width and height, which not every format states.


@dataclass(frozen=True, eq=False)
class Listing:
    source: Path
    train: list[Shot]
    test: list[Shot] = field(default_factory=list)
    positions: Array = field(default_factory=lambda: np.zeros((0, 3)))
    colors: Array | None = None


class PhotoFinder:
    """Finds the photographs that a camera file lists, though it was written on another system.

    Names may have backslashes, lack their suffix, or differ from the disk's in case or Unicode normal form.
    """

    def __init__(self, root: Path) -> None:
        self._root = root
        self._folders: dict[Path, dict[str, Path]] = {}

    def find(self, name: str) -> Path | None:
        listed = PureWindowsPath(name)
        if not listed.anchor:
            return self._follow(listed.parts)
        if (absolute := Path(listed.as_posix())).is_file():
            return absolute
        # The capture has moved since: take the longest end of the path that exists here.
        ends = (self._follow(listed.parts[start:]) for start in range(1, len(listed.parts)))
        return next(filter(None, ends), None)

    def _follow(self, parts: tuple[str, ...]) -> Path | None:
        if not parts:
            return None
        folder = self._root
        for part in parts[:-1]:
            folder = self._entry(folder, part)
        files = (self._entry(folder, parts[-1] + suffix) for suffix in ("", *PHOTO_SUFFIXES))
        return next((file for file in files if file.is_file()), None)

    def _entry(self, folder: Path, name: str) -> Path:
        if (folder / name).exists() or not folder.is_dir():
            return folder / name
        if folder not in self._folders:
            self._folders[folder] = {_folded(entry.name): entry for entry in sorted(folder.iterdir())}
        return self._folders[folder].get(_folded(name), folder / name)


def view_name(listed: str) -> str:
    """A listed path with forward slashes and no leading `./`."""
    return PureWindowsPath(listed).as_posix()


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
