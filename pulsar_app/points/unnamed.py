"""Naming the columns of a file that does not name them: as the user says, or else by their values."""

from collections.abc import Sequence

import numpy as np

from pulsar_app.points import names as spellings
from pulsar_app.points.table import NORMAL, RGB, XYZ, Array, Columns, sample_rows

SKIPPED = "_"
MOST_USUAL_COLUMNS = 16  # more are as likely to be points, or the pixels of a row, as the values of one point

_MAY_BE_SWAPPED = "northing and easting may be swapped"
_FARTHEST_PLACE = 1e8  # on a map, in metres or feet. Unix and GPS clocks are past it.
_LARGEST_LABEL = 31  # LAS's return numbers and usual classes are no larger


def checked_names(columns: str | Sequence[str]) -> list[str]:
    """The `columns` that a user gives: a list of names, or one string with commas or spaces between them."""
    if isinstance(columns, str):
        columns = columns.split("," if "," in columns else None)
    if not isinstance(columns, Sequence) or not all(isinstance(name, str) for name in columns):
        raise TypeError(f"columns must be a list of names or a string such as 'x,y,z,intensity', got {columns!r}")
    given = [name.strip() or SKIPPED for name in columns]
    if not spellings.find(given, spellings.POSITIONS + spellings.DEGREES):
        raise ValueError(f"columns must include x, y and z, got {', '.join(given) or 'none'}")
    if repeated := [name for name in given if name != SKIPPED and given.count(name) > 1]:
        raise ValueError(f"columns has the name {repeated[0]!r} twice")
    return given


def completed_names(given: list[str], width: int) -> list[str]:
    """The user's names, and one for each column after them."""
    if len(given) > width:
        raise ValueError(f"columns has {len(given)} names, but the file has {width} columns")
    return given + [f"column_{at + 1}" for at in range(len(given), width)]


def named_columns(matrix: Array, given: list[str]) -> Columns:
    """The matrix's columns under the given names, without those that are skipped."""
    pairs = zip(completed_names(given, matrix.shape[1]), matrix.T, strict=True)
    return {name: values for name, values in pairs if name != SKIPPED}


def guess_names(matrix: Array, suffix: str = "") -> list[str]:
    """x, y and z come first. Normals are three neighbours of unit length, and colours three that share a range."""
    width = matrix.shape[1]
    if width < 3:
        raise ValueError(f"it has {width} columns of numbers, and a point needs x, y and z")
    with np.errstate(invalid="ignore"):
        sample = sample_rows(matrix).astype(np.float64)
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
    if triple.min() < 0 or brightest.max() > 65535 or _has_labels(triple):
        return False
    if brightest.max() >= 256:
        return bool(whole.all() and ((brightest >= 256) | (brightest == 0)).all())
    return bool(brightest.max() <= 1.01 or whole.all() or (brightest > 1.01).all())


def _has_labels(triple: Array) -> bool:
    """Whether a column has a few small integers, as classes do, while the others are as dark or far more varied."""
    brightest = triple.max(axis=0)
    variety = np.array([len(np.unique(column)) for column in triple.T])
    small = (triple == triple.round()).all(axis=0) & (brightest >= 1) & (brightest <= _LARGEST_LABEL)
    labels = small & ((variety > 1) | (brightest <= 2)) & (variety <= _LARGEST_LABEL / 2)
    all_dark = 2 <= brightest.max() <= _LARGEST_LABEL and len(triple) > 2 * variety.max()
    return bool(labels.any() and brightest.max() >= 2 and (all_dark or variety.max() > 2 * variety[labels].min()))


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


def guess_coordinates(matrix: Array, has_text_ids: bool) -> tuple[tuple[int, int, int], str | None]:
    """Which columns are x, y and z, and a word of caution where surveyors' habits leave that in doubt.

    Their lists start with a point's number or name, and have the northing before the easting about as often as after.
    """
    sample = sample_rows(matrix)
    sample = sample[np.isfinite(sample[:, :3]).all(axis=1)]
    if len(sample) == 0:
        return (0, 1, 2), None
    first = int(not has_text_ids and _starts_with_point_numbers(sample))
    if not (first or has_text_ids):
        return (0, 1, 2), _doubt_about_first_three(sample)
    if not _are_map_coordinates(sample[:, first : first + 2]):
        return (first, first + 1, first + 2), "the first column seems to number the points" if first else None
    swapped = int(_has_northing_first(sample[:, first : first + 2]))
    return (first + swapped, first + 1 - swapped, first + 2), _MAY_BE_SWAPPED


def _doubt_about_first_three(sample: Array) -> str | None:
    if _has_northing_first(sample[:, :2]):
        return _MAY_BE_SWAPPED
    if len(sample) > 1 and _may_start_with_point_numbers(sample):
        return "the first column may number the points"
    if _may_start_with_times(sample):
        return "the first column may be a time"
    if sample.shape[1] > max(len(sample), MOST_USUAL_COLUMNS):
        return "it has more columns than rows, so each column may be a point"
    return None


def _has_northing_first(pair: Array) -> bool:
    one, other = np.median(pair, axis=0)
    return bool(one > 1e6 > other and _are_map_coordinates(pair))  # as in UTM, whose eastings have six digits


def _starts_with_point_numbers(sample: Array) -> bool:
    numbers, width = sample[:, 0], sample.shape[1]
    if width < 4 or (numbers != numbers.round()).any():
        return False
    pair = sample[:, 1:3]
    if _are_map_coordinates(pair) and (_are_fractional(pair) or np.abs(pair).min() > 1e5):
        return _are_mostly_distinct(numbers) or bool(np.abs(numbers).max() < 1e5 < np.abs(pair).min())
    return len(numbers) >= 5 and width in (4, 5, 7) and _may_start_with_point_numbers(sample)


def _may_start_with_point_numbers(sample: Array) -> bool:
    """Whether the first column has distinct whole numbers, and the next three have fractions."""
    numbers = sample[:, 0]
    is_count = not _are_fractional(sample[:, :1]) and numbers.min() >= 0 and _are_mostly_distinct(numbers)
    return bool(sample.shape[1] >= 4 and is_count and _are_fractional(sample[:, 1:4]))


def _may_start_with_times(sample: Array) -> bool:
    """Whether the first column only rises, and either is too large for a place or stands before a bare x, y and z."""
    if len(sample) < 5 or sample.shape[1] < 4 or (np.diff(sample[:, 0]) < 0).any():
        return False
    if sample[0, 0] > _FARTHEST_PLACE > np.abs(sample[:, 1:4]).max():
        return True
    return sample.shape[1] <= 5 and _are_mostly_distinct(sample[:, 0]) and _are_fractional(sample[:, 1:4])


def _are_fractional(columns: Array) -> bool:
    return bool((columns != columns.round()).any(axis=0).all())


def _are_mostly_distinct(numbers: Array) -> bool:
    return len(np.unique(numbers)) > 0.9 * len(numbers)


def _are_map_coordinates(pair: Array) -> bool:
    """Far from zero compared with their spread. A site's own grid often starts at 1,000 or 5,000."""
    one_sided = (pair.min(axis=0) > 0) | (pair.max(axis=0) < 0)
    return bool((np.abs(np.median(pair, axis=0)) > np.maximum(900, 2 * pair.std(axis=0))).all() and one_sided.all())
