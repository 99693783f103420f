"""Parsing the lines of a text file.

One rule holds for every line: it is a point, or it is plainly not one, or a warning or an error names it.
"""

import math
import re
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from pulsar_app.points import names
from pulsar_app.points.formats.dialect import (
    SEPARATORS,
    DecimalMark,
    is_missing,
    is_number,
    parse_number,
    split_cells,
)
from pulsar_app.points.formats.text_layout import COORDINATES, TextLayout, starts_like_a_comment
from pulsar_app.points.table import Array
from pulsar_app.points.unnamed import SKIPPED

_NAMED_LINES = 5  # in a warning, which counts the rest
_SUMMARY_LABEL = r"(?:grand |sub)?totals?|sum|average|avg|mean|median|min(?:imum)?|max(?:imum)?|std(?:ev)?|count"
_SUMMARY = re.compile(rf"(?:{_SUMMARY_LABEL}):?", re.I)
# The start of a cell that might be a number, a missing value, a comment or a summary's label.
_NOT_PLAIN_TEXT = re.compile(rf"^ *(?:$|[^a-z ]|n[a/]|nu|no|inf|{_SUMMARY_LABEL})", re.I | re.M)


class RowParser:
    """Parses blocks of lines into matrices, with NaN for whatever is not a number, and accounts for every line."""

    def __init__(self, layout: TextLayout, header: list[str], preamble: list[str]) -> None:
        self.layout = layout
        self.width = max(layout.width, len(header))
        self.decimal = DecimalMark(layout.separator)
        self.lines_read = len(preamble)
        self.count = 0
        self.promised = 0  # by count lines, as PTS files have
        self.sums = np.zeros(self.width)
        self.numbers = np.zeros(self.width, int)  # in each column, how many cells are numbers
        self.texts = np.zeros(self.width, int)  # and how many are text
        self.remark: tuple[int, str] | None = None  # the first line of words below the points
        self.skipped: list[tuple[int, str]] = []  # the first few of the lines that were left out but might be points
        self.skipped_count = 0
        self.header = header

        # Text is an error among coordinates, colours and normals, and a missing value elsewhere.
        self.coordinates, self.essential = layout.numeric[:3], set(layout.numeric)
        if coordinates := names.find(header, COORDINATES):
            appearance = names.find(header, names.COLORS) + names.find(header, names.NORMALS)
            self.coordinates = [header.index(name) for name in coordinates]
            self.essential = {*self.coordinates, *self.essential.intersection(map(header.index, appearance))}

        for number, line in enumerate(preamble, 1):
            cells = split_cells(line, layout.separator)
            self.promised = _count(cells) or self.promised
            if layout.is_comment(line):
                self._pass_comment(line, cells, number)
            elif layout.is_like_a_point(line):
                self._skip(number, line)

    def parse(self, lines: list[str]) -> Array:
        """The points among the next lines: by numpy if all are regular, else one by one."""
        if not self.decimal.is_settled:
            self.decimal.learn(self._cells_that_may_be_numbers(lines))
        if self.remark or (matrix := self._parse_regular(lines)) is None:
            points: list[list[float]] = []
            for number, line in enumerate(lines, self.lines_read + 1):
                cells = split_cells(line, self.layout.separator)
                if self._is_point(line, cells, number, points):
                    points.append(self._values(cells, number))
            matrix = np.array(points).reshape(-1, self.width)
        self.lines_read += len(lines)
        self.count += len(matrix)
        self.numbers += (~np.isnan(matrix)).sum(axis=0)
        self.sums += matrix.sum(axis=0, where=np.abs(matrix) < 1e300)
        return matrix

    def holds_numbers(self, column: int) -> bool:
        return column in self.essential or self.numbers[column] > self.texts[column]

    def finish(self) -> None:
        """Checks that no points are missing, and adds to the layout's warnings."""
        if self.count < self.promised:
            raise ValueError(
                f"it is truncated: its count line promises {self.promised:,} points, but it has {self.count:,}"
            )
        if self.skipped:
            listed = ", ".join(f"{number} ({text!r})" for number, text in self.skipped)
            more = self.skipped_count - len(self.skipped)
            self.layout.warnings.append(
                f"skipped line{'s' * (self.skipped_count > 1)} {listed}{f' and {more:,} more' if more else ''} "
                "as unlike the points"
            )
        for at in np.flatnonzero(self.texts).tolist():
            if self.header[at : at + 1] == [SKIPPED]:
                continue
            if self.holds_numbers(at):
                self.layout.warnings.append(
                    f"took {_some(self.texts[at], 'cell')} of text in column {at + 1} as missing"
                )
            elif at > 0 and self.numbers[at]:  # the first column's are names
                numbers = _some(self.numbers[at], "number")
                self.layout.warnings.append(f"left out column {at + 1}, which has {numbers} among its text")
        if cell := self.decimal.guessed_from():
            self.layout.warnings.append(f"took the comma in {cell!r} to mark decimals, and not thousands")

    def _cells_that_may_be_numbers(self, lines: list[str]) -> Iterable[tuple[int, str]]:
        separator = self.layout.separator
        if not re.search(r'\.\d|"' if separator == "," else r"[.,]\d", "".join(lines)):
            lines = lines[:100]  # whole numbers only, of which a few say as much as all
        for line in filter(self.layout.is_point, lines):
            cells = split_cells(line, separator)
            if not _SUMMARY.fullmatch(cells[0]):
                yield from ((at, cell) for at, cell in enumerate(cells) if at not in self.layout.textual)

    def _parse_regular(self, lines: list[str]) -> Array | None:
        separator = self.layout.separator
        if separator == ", ":
            separator, lines = ";", [line.replace(", ", ";") for line in lines]
        if self.decimal.mark == ",":
            if separator == "," or any("." in line for line in lines):
                return None
            lines = [line.replace(",", ".") for line in lines]
        if not any(map(str.strip, lines)):
            return None
        # The cells of the columns that do not hold numbers so far are collected, to be looked at together.
        others: dict[int, list[str]] = {at: [] for at in range(self.layout.width) if at not in self.layout.numeric}
        collectors: Any = {at: _collector(cells) for at, cells in others.items()}
        try:
            matrix = np.loadtxt(  # without `encoding`, NumPy 1 would give the collectors bytes
                lines, delimiter=separator, comments=None, quotechar='"', converters=collectors, ndmin=2, encoding=None
            )
        except ValueError:
            return None
        if matrix.shape[1] != self.layout.width:
            return None
        texts = np.zeros_like(self.texts)
        for at, cells in others.items():
            if at not in self.essential and not _NOT_PLAIN_TEXT.search("\n".join(cells)):
                texts[at] = len(cells)
                continue
            values = {cell: parse_number(cell.strip(), ".") for cell in set(cells)}
            words = [cell.strip() for cell, value in values.items() if value is None]
            if any(at in self.essential or starts_like_a_comment(word) or _SUMMARY.fullmatch(word) for word in words):
                return None
            column = [values[cell] for cell in cells]
            matrix[:, at], texts[at] = column, column.count(None)
        self.texts += texts
        return np.pad(matrix, ((0, 0), (0, self.width - self.layout.width)), constant_values=np.nan)

    def _is_point(self, line: str, cells: list[str], number: int, points_in_block: list[list[float]]) -> bool:
        """The rule for lines. A damaged point counts as a point here, and is refused when its values are read."""
        layout = self.layout
        filled = [cell for cell in cells if cell]
        numeric = [at < len(cells) and is_number(cells[at]) for at in self.coordinates]
        if not filled or cells == layout.header:
            return False
        if layout.is_comment(line):
            self._pass_comment(line, cells, number)
            return False
        if _SUMMARY.fullmatch(filled[0]):
            if all(numeric) and not self._sums_up(cells, points_in_block):
                self._skip(number, line)
            return False
        if self.promised and (count := _count(cells)) is not None:  # a PTS file's next scan
            self.promised += count
            return False
        is_cut_short = numeric[np.argmin(self.coordinates)] and len(cells) < layout.width
        if is_number(filled[0]) or is_missing(filled[0]) or all(numeric) or is_cut_short or layout.is_point(line):
            if self.remark:
                raise ValueError("line {} is among the points, but is not one: {!r}".format(*self.remark))
            return True
        self.remark = self.remark or (number, line.strip()[:60])
        may_be_a_name = 0 in layout.textual and len(line.split()) == 1
        if may_be_a_name or any(sum(map(is_number, split_cells(line, other))) > 1 for other in SEPARATORS):
            self._skip(number, line)
        return False

    def _values(self, cells: list[str], number: int) -> list[float]:
        layout = self.layout
        ends_in_text = layout.width - 1 in layout.textual and layout.separator is None
        if len(cells) <= max(*layout.numeric, *self.essential) or (any(cells[self.width :]) and not ends_in_text):
            cause = "it is truncated or damaged: " if len(cells) < layout.width else ""
            raise ValueError(f"{cause}line {number} has {len(cells)} values, where the others have {layout.width}")
        values = [math.nan] * self.width
        for at, cell in enumerate(cells[: self.width]):
            if (value := parse_number(cell, self.decimal.mark)) is not None:
                values[at] = value
            elif at in self.essential:
                advice = "" if self.header else "; if that is no coordinate, name the columns with `columns`"
                raise ValueError(f"line {number} has {cell[:40]!r} in column {at + 1}, which is not a number{advice}")
            else:
                self.texts[at] += 1
        return values

    def _sums_up(self, cells: list[str], points_in_block: list[list[float]]) -> bool:
        """Whether a line holds the sum or the mean of the points above it."""
        stated = np.array([parse_number(cells[at], self.decimal.mark) for at in self.coordinates], float)
        sums = (self.sums + np.nansum(np.reshape(points_in_block, (-1, self.width)), axis=0))[self.coordinates]
        count = max(1, self.count + len(points_in_block))
        return any(np.allclose(stated, summary, rtol=1e-6, atol=0.01) for summary in (sums, sums / count))

    def _pass_comment(self, line: str, cells: list[str], number: int) -> None:
        """Notes a comment that has all the cells of a point, since it may be a point whose name starts with `#`."""
        if (
            len(cells) == self.layout.width
            and cells[0].strip("#/% ")
            and all(is_number(cells[at]) for at in self.coordinates)
        ):
            self._skip(number, line)

    def _skip(self, number: int, line: str) -> None:
        self.skipped_count += 1
        if len(self.skipped) < _NAMED_LINES:
            self.skipped.append((number, line.strip()[:40]))


def _some(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * int(count > 1)}"


def _count(cells: list[str]) -> int | None:
    """The number on a line that has nothing else."""
    return int(cells[0]) if cells and cells[0].isdecimal() and len(cells[0]) < 19 and not any(cells[1:]) else None


def _collector(cells: list[str]) -> Callable[[str], float]:
    def collect(cell: str) -> float:
        cells.append(cell)
        return math.nan

    return collect
