"""Columns of numbers as text: XYZ, PTS, CSV and the like."""

import collections
import itertools
import math
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TextIO

import numpy as np

from pulsar_app.points import names
from pulsar_app.points.formats.dialect import (
    SEPARATORS,
    Dialect,
    find_decimal_mark,
    find_separator,
    is_missing,
    is_number,
    split_cells,
)
from pulsar_app.points.table import NORMAL, RGB, XYZ, Array, Table, split
from pulsar_app.points.unnamed import guess_names

_LONGEST_LINE = 1 << 16
_FIRST_LINES = 1000  # the points must start within these
_SAMPLED_ROWS = 200
_LINES_PER_BLOCK = 1 << 14
_COMMENT = re.compile(r"\s*(//|%|#(?!N/A|[A-Z/0]+[!?]))")  # but not a spreadsheet's #DIV/0!
_COORDINATES = names.POSITIONS + names.DEGREES
_SUMMARY = re.compile(r"((grand |sub)?totals?|sum|average|mean):?", re.I)


def read(path: Path) -> Table:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = _lines(file)
        first_lines = list(itertools.islice(lines, _FIRST_LINES))
        rows = _Rows(first_lines)
        body = itertools.chain(first_lines[rows.start :], lines)
        blocks = iter(lambda: list(itertools.islice(body, _LINES_PER_BLOCK)), [])
        matrix = np.concatenate([rows.parse(block) for block in blocks])
    if (count := len(matrix)) < rows.promised:
        raise ValueError(f"it is truncated: its count line promises {rows.promised:,} points, but it has {count:,}")
    header = [rows.header[at] for at in rows.numeric] if rows.header else []
    if not names.find(header, _COORDINATES):
        header = _guess_header(matrix, header, path.suffix.lower(), rows.warnings)
    return Table(split(_distinct(header), matrix), warnings=rows.warnings)


def _lines(file: TextIO) -> Iterator[str]:
    while line := file.readline(_LONGEST_LINE):
        if "\0" in line:
            raise ValueError("it is not UTF-8 text: it is binary, or was saved as UTF-16")
        if len(line) == _LONGEST_LINE:
            raise ValueError(f"it has a line of {_LONGEST_LINE:,} characters or more")
        yield line


class _Rows:
    """Parses a file's rows, by the layout that its first lines show."""

    def __init__(self, lines: list[str]) -> None:
        content = [line for line in lines if line.strip() and not _is_comment(line)][-_SAMPLED_ROWS:]
        separator = find_separator(content)
        sample = [cells for line in content if sum(map(is_number, cells := split_cells(line, separator))) >= 3]
        if not sample:
            raise ValueError(f"it has no line of three or more numbers{_example(lines)}")
        self.width = collections.Counter(map(len, sample)).most_common(1)[0][0]
        columns = [list(column) for column in zip(*(row for row in sample if len(row) == self.width), strict=True)]
        self.numeric = [at for at, column in enumerate(columns) if _is_numeric(column)]
        if len(self.numeric) < 3:
            raise ValueError(f"it has no three columns of numbers{_example(lines)}")
        self.dialect = Dialect(separator, find_decimal_mark(columns[at] for at in self.numeric))
        self.start = next((at for at, line in enumerate(lines) if self._is_point(line)), 0)
        self.lines_read = self.start
        self.remark: tuple[int, str] | None = None  # the first line of words below the points
        self.warnings: list[str] = []
        self.header = self._find_header(lines[: self.start])
        self.promised = 0
        for number, line in enumerate(lines[: self.start], 1):
            cells = split_cells(line, separator)
            self.promised = _count(cells) or self.promised
            if not _is_comment(line) and sum(map(is_number, cells)) >= len(self.numeric):
                self.warnings.append(f"skipped line {number}, which is unlike the points: {line.strip()[:60]!r}")

        # Text is an error among coordinates, colours and normals, and a missing value elsewhere.
        self.essential = set(self.numeric)
        if coordinates := names.find(self.header, _COORDINATES):
            vital = coordinates + names.find(self.header, names.COLORS) + names.find(self.header, names.NORMALS)
            self.essential &= {self.header.index(name) for name in vital}
            self.essential |= {self.header.index(name) for name in coordinates}
            self.numeric = sorted({*self.numeric, *self.essential})

    def parse(self, lines: list[str]) -> Array:
        """The numeric columns of the next lines: by numpy if all are regular, else one by one."""
        numbered = enumerate(lines, self.lines_read + 1)
        self.lines_read += len(lines)
        if not self.remark and (matrix := self._parse_regular(lines)) is not None:
            return matrix
        rows = (self._parse_line(line, number) for number, line in numbered)
        return np.array([row for row in rows if row is not None]).reshape(-1, len(self.numeric))

    def _parse_regular(self, lines: list[str]) -> Array | None:
        if (plain := self.dialect.plain(lines)) is None or not any(map(str.strip, lines)):
            return None
        text: dict[int | str, Callable[[str], float]] = {
            at: _text_cell for at in range(self.width) if at not in self.numeric
        }
        delimiter = ";" if self.dialect.separator == ", " else self.dialect.separator
        try:
            matrix = np.loadtxt(plain, delimiter=delimiter, comments=None, quotechar='"', converters=text, ndmin=2)
        except ValueError:
            return None
        return matrix[:, self.numeric] if matrix.shape[1] == self.width else None

    def _parse_line(self, line: str, number: int) -> list[float] | None:
        cells = split_cells(line, self.dialect.separator)
        filled = [cell for cell in cells if cell]
        if not filled or _is_comment(line) or _SUMMARY.fullmatch(filled[0]) or cells == self.header:
            return None
        if self.promised and (count := _count(cells)) is not None:  # a PTS file's next scan
            self.promised += count
            return None
        if not (is_number(filled[0]) or is_missing(filled[0]) or self._is_point(line)):
            self.remark = self.remark or (number, line.strip()[:60])
            return None
        if self.remark:
            raise ValueError("line {} is among the points, but is not one: {!r}".format(*self.remark))
        widest = max(self.width, len(self.header))
        ends_in_text = self.numeric[-1] < self.width - 1 and self.dialect.separator is None
        if len(cells) <= self.numeric[-1] or (any(cells[widest:]) and not ends_in_text):
            cause = "it is truncated or damaged: " if len(cells) < self.width else ""
            raise ValueError(f"{cause}line {number} has {len(cells)} values, where the others have {self.width}")
        values = []
        for at in self.numeric:
            if (value := self.dialect.number(cells[at])) is None and at in self.essential:
                raise ValueError(f"line {number} has {cells[at][:40]!r} in column {at + 1}, which is not a number")
            values.append(math.nan if value is None else value)
        return values

    def _is_point(self, line: str) -> bool:
        """Whether a line is meant as a point, even if it is damaged, and not as a title, header or count."""
        cells = split_cells(line, self.dialect.separator)
        filled = [cell for cell in cells if cell]
        numbers_columns = cells == ["", *map(str, range(self.width - 1))]  # as pandas heads a bare array
        if _is_comment(line) or len(filled) < 2 or numbers_columns:
            return False
        numbers = sum(at < len(cells) and is_number(cells[at]) for at in self.numeric)
        return all(map(is_number, filled)) or numbers >= len(self.numeric) - (len(cells) == self.width)

    def _find_header(self, lines: list[str]) -> list[str]:
        """The last line above the points that names the coordinates, else one that has a word for each column."""
        fallback: list[str] = []
        for line in reversed(lines):
            bare = line.lstrip().lstrip("#/%") if _is_comment(line) else line
            for separator in dict.fromkeys([self.dialect.separator, *SEPARATORS]):
                # Between spaces, a unit in brackets belongs to the name before it.
                cells = split_cells(re.sub(r"(?<=\S) (?=[(\[])", "", bare) if separator is None else bare, separator)
                while len(cells) > self.width and not cells[-1]:
                    cells.pop()
                own = separator == self.dialect.separator and not _is_comment(line)
                if coordinates := names.find(cells, _COORDINATES):
                    if max(map(cells.index, coordinates)) < self.width and self._fits(cells, separator):
                        return cells + [""] * (self.width - len(cells))
                    mismatch = f"its header names {len(cells)} columns, but its rows have {self.width}"
                    if own and separator is not None:
                        raise ValueError(mismatch)
                    if own:  # it may be a title, or have spaces within names
                        self.warnings.append(f"{mismatch}, so it is ignored")
                elif own and len(cells) == self.width and all(cells[1:]) and not any(map(is_number, cells)):
                    fallback = fallback or cells
        return fallback

    def _fits(self, header: list[str], separator: str | None) -> bool:
        """Rows may leave off empty cells at their end, but a space may as well lie within a name."""
        return self.numeric[-1] < len(header) and (separator is not None or len(header) <= self.width)


def _guess_header(matrix: Array, given: list[str], suffix: str, warnings: list[str]) -> list[str]:
    """Names for a file that does not name its coordinates. Its own names stay on the other columns."""
    if any(names.find(given, (axis,)) for axis in XYZ):
        raise ValueError(f"it has no x, y and z; its columns of numbers are {', '.join(given)}")
    first = int(_starts_with_point_numbers(matrix))
    if first or given:
        taken = given[first : first + 3] or ["columns 2", "3", "4"]
        warnings.append("took {}, {} and {} as x, y and z; a header can name others".format(*taken))
    guessed = ["id"] * first + guess_names(matrix[:, first:], suffix)
    return [name if name in XYZ + RGB + NORMAL else own or name for name, own in itertools.zip_longest(guessed, given)]


def _distinct(header: list[str]) -> list[str]:
    for name in names.find(header, _COORDINATES):
        if header.count(name) > 1:
            raise ValueError(f"its header names the column {name!r} twice")
    first = {name: at for at, name in reversed(list(enumerate(header)))}
    return [name if name and first[name] == at else f"{name or 'column'}_{at + 1}" for at, name in enumerate(header)]


def _starts_with_point_numbers(matrix: Array) -> bool:
    """Surveyors' files count their points in a first column."""
    first = matrix[:_SAMPLED_ROWS]
    if len(first) < 5 or first.shape[1] not in (4, 5, 7):
        return False
    return bool((np.diff(first[:, 0]) == 1).all() and (first[:, 1:4] != first[:, 1:4].round()).any(axis=0).all())


def _is_numeric(column: list[str]) -> bool:
    """Whether most of what is filled in is numbers, which dates such as 1.2.2024 are not."""
    filled = [cell for cell in column if not is_missing(cell)]
    readable = (any(Dialect(None, mark).number(cell) is not None for mark in ".,") for cell in filled)
    return 2 * sum(readable) > len(filled)


def _is_comment(line: str) -> bool:
    return _COMMENT.match(line) is not None


def _count(cells: list[str]) -> int | None:
    """The number on a line that has nothing else."""
    return int(cells[0]) if cells and cells[0].isdecimal() and not any(cells[1:]) else None


def _text_cell(cell: str) -> float:
    if _is_comment(cell) or _SUMMARY.fullmatch(cell.strip()):
        raise ValueError("this line needs a closer look")
    return 0.0


def _example(lines: list[str]) -> str:
    return next((f"; its first line is {line.strip()[:60]!r}" for line in lines if line.strip()), "")
