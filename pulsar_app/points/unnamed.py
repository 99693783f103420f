"""Telling what columns are from their values, where a file does not name them."""

import numpy as np

from pulsar_app.points.table import NORMAL, RGB, XYZ, Array, some_rows


def guess_names(matrix: Array, suffix: str = "") -> list[str]:
    """x, y and z come first. Normals are three neighbours of unit length, and colours three that share a range."""
    width = matrix.shape[1]
    if width < 3:
        raise ValueError(f"it has {width} columns of numbers, and a point needs x, y and z")
    with np.errstate(invalid="ignore"):
        sample = some_rows(matrix).astype(np.float64)
    sample = np.nan_to_num(sample[np.isfinite(sample[:, :3]).all(axis=1)]).clip(-1e30, 1e30)
    names = [*XYZ, *[""] * (width - 3)]

    def free_triples() -> list[int]:
        return [start for start in range(3, width - 2) if len(sample) and not any(names[start : start + 3])]

    def name_triple(start: int | None, triple: tuple[str, str, str]) -> None:
        if start is not None:
            names[start : start + 3] = triple

    if width == 6 and suffix in (".xyzn", ".xyzrgb"):
        return [*XYZ, *(NORMAL if suffix == ".xyzn" else RGB)]
    unit = [start for start in free_triples() if _are_unit(sample[:, start : start + 3])]
    name_triple(unit[-1] if unit else None, NORMAL)
    name_triple(_choose_colors(sample, free_triples(), intensity_first=suffix == ".pts"), RGB)
    if not unit and width in (6, 9):  # normals that nobody normalised
        name_triple(next((at for at in free_triples() if np.abs(sample[:, at : at + 3]).max() <= 1.01), None), NORMAL)

    if names.count("") == 1:
        at = names.index("")
        names[at] = "alpha" if names[at - 1] == "blue" and _is_opaque(sample[:, at]) else "intensity"
    return [name or f"column_{at + 1}" for at, name in enumerate(names)]


def _are_unit(triple: Array) -> bool:
    lengths = np.linalg.norm(triple, axis=1)
    known = lengths[lengths > 0]
    primaries = np.isin(triple, (0, 1)).all() and len(np.unique(triple, axis=0)) > 1  # pure red, green and blue
    return bool(len(known) and (np.abs(known - 1) < 0.02).mean() > 0.95 and not primaries)


def _could_be_colors(triple: Array) -> bool:
    brightest, whole = triple.max(axis=0), (triple == triple.round()).all(axis=0)
    if triple.min() < 0 or brightest.max() > 65535:
        return False
    if brightest.max() >= 256:
        return bool(whole.all() and ((brightest >= 256) | (brightest == 0)).all())
    return bool(brightest.max() <= 1.01 or whole.all() or (brightest > 1.01).all())


def _choose_colors(sample: Array, starts: list[int], intensity_first: bool) -> int | None:
    starts = [start for start in starts if _could_be_colors(sample[:, start : start + 3])]
    if len(starts) < 2:
        return starts[0] if starts else None
    if intensity_first and 4 in starts:
        return 4
    first = starts[0]
    if _is_opaque(sample[:, first + 3]):
        return first
    # Red, green and blue lie closer to each other than to a neighbouring column.
    spread = {start: np.ptp(sample[:, start : start + 3], axis=1).mean() for start in starts}
    closest = min(starts, key=spread.__getitem__)
    return closest if spread[closest] < 0.8 * spread[first] else first


def _is_opaque(column: Array) -> bool:
    return any((column == white).all() for white in (1, 255, 65535))
