"""Columns of numbers as text: XYZ, PTS, CSV and the like."""

import io
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

import numpy as np

from pulsar_app.points import names
from pulsar_app.points.formats.text_layout import COORDINATES, TextLayout, find_layout
from pulsar_app.points.formats.text_rows import RowParser
from pulsar_app.points.selection import Selection
from pulsar_app.points.table import NORMAL, RGB, XYZ, Array, Columns, Table, split_columns
from pulsar_app.points.unnamed import SKIPPED, completed_names, guess_coordinates, guess_names

_LONGEST_LINE = 1 << 16
_FIRST_LINES = 1000  # the points must start within these
_LINES_PER_BLOCK = 1 << 14
_SAMPLED_ROWS = 4096
_ESRI_GRID = re.compile(r"\s*ncols\s+\d+\s+nrows\s", re.I)


def stream(path: Path, selection: Selection, given: list[str] | None = None) -> Table:
    """`given` are the user's names for the columns, which replace any header."""
    with path.open("rb") as raw, io.TextIOWrapper(raw, encoding="utf-8-sig", errors="replace") as file:
        lines = _lines(file)
        first_lines = list(itertools.islice(lines, _FIRST_LINES))
        if _ESRI_GRID.match("".join(first_lines[:2])):
            raise ValueError("it is an Esri grid of heights, not a list of points; export it as XYZ")
        layout = find_layout(first_lines, names_given=given is not None)
        header = layout.header if given is None else completed_names(given, max(layout.width, len(layout.header)))
        is_named = bool(names.find(header, COORDINATES))
        rows = RowParser(layout, header, first_lines[: layout.start])
        body = itertools.chain(first_lines[layout.start :], lines)
        sample = Selection(_SAMPLED_ROWS)  # of the whole file, so that a guess does not depend on what is selected
        keys = _distinct(header) if is_named else []
        while block := list(itertools.islice(body, _LINES_PER_BLOCK)):
            matrix = rows.parse(block)
            keys = keys or _provisional_names(matrix, layout)
            columns = split_columns(keys, matrix)
            selection.add({key: values.copy() for key, values in columns.items()}, raw.tell() / path.stat().st_size)
            if not is_named:
                sample.add(columns)
    rows.finish()

    columns = selection.take()
    for at, key in enumerate(keys):
        if not rows.holds_numbers(at) or header[at : at + 1] == [SKIPPED]:
            del columns[key]
    if not is_named:
        columns = _with_guessed_names(
            columns, sample.take(), dict(zip(keys, header, strict=False)), path.suffix.lower()
        )
    return Table(columns, warnings=layout.warnings)


def _lines(file: TextIO) -> Iterator[str]:
    while line := file.readline(_LONGEST_LINE):
        if "\0" in line:
            raise ValueError("it is not UTF-8 text: it is binary, or was saved as UTF-16")
        if len(line) == _LONGEST_LINE:
            raise ValueError(f"it has a line of {_LONGEST_LINE:,} characters or more")
        yield line


def _provisional_names(matrix: Array, layout: TextLayout) -> list[str]:
    """x, y and z for a file that does not name them. They are needed first, for selecting points."""
    header, numeric = layout.header, layout.numeric
    if any(names.find(header, (axis,)) for axis in XYZ):
        listed = ", ".join(header[at] for at in numeric)
        raise ValueError(f"it has no x, y and z; its columns of numbers are {listed}. Name them with `columns`")
    chosen, doubt = guess_coordinates(matrix[:, numeric], has_text_ids=0 in layout.textual)
    places = [numeric[at] for at in chosen]
    if header or doubt:
        x, y, z = (header[at] if header else at + 1 for at in places)
        taken = f"took {'' if header else 'columns '}{x}, {y} and {z} as x, y and z"
        layout.warnings.append(f"{taken}{f' ({doubt})' if doubt else ''}; a header or `columns` can name others")
    keys = {numeric[0]: "id"} | dict(zip(places, XYZ, strict=True))
    return [keys.get(at, f"column_{at + 1}") for at in range(matrix.shape[1])]


def _with_guessed_names(columns: Columns, sample: Columns, own_names: dict[str, str], suffix: str) -> Columns:
    """Names the columns besides x, y and z by their values. The file's own names stay on plain attributes."""
    keys = [*XYZ, *(key for key in columns if key not in (*XYZ, "id"))]
    guessed = dict(zip(keys, guess_names(np.column_stack([sample[key] for key in keys]), suffix), strict=True))
    chosen = []
    for key in columns:
        guess = guessed.get(key, key)
        chosen.append(guess if guess in XYZ + RGB + NORMAL else own_names.get(key) or guess)
    return dict(zip(_distinct(chosen), columns.values(), strict=True))


def _distinct(header: list[str]) -> list[str]:
    for name in names.find(header, COORDINATES):
        if header.count(name) > 1:
            raise ValueError(f"its header names the column {name!r} twice")
    first = {name: at for at, name in reversed(list(enumerate(header)))}
    return [name if name and first[name] == at else f"{name or 'column'}_{at + 1}" for at, name in enumerate(header)]
