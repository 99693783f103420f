"""What the first lines of a text file show: its separator, its header, and which columns hold numbers."""

import collections
import itertools
import re
from dataclasses import dataclass, field

from pulsar_app.points import names
from pulsar_app.points.formats.dialect import (
    SEPARATORS,
    find_separator,
    has_three_numbers,
    is_missing,
    is_number,
    parse_number,
    split_cells,
)

COORDINATES = names.POSITIONS + names.DEGREES

_SAMPLED_ROWS, _FIRST_ROWS = 200, 20
_COMMENT = re.compile(r"\s*(//|%|#(?!N/A|[A-Z/0]+[!?]))")  # but not a spreadsheet's #DIV/0!
_THOUSANDS = re.compile(r"-?\d{1,3},\d{3}\.\d+")
_NUMBERED = re.compile(r"\s*#\d")


@dataclass
class TextLayout:
    separator: str | None
    width: int  # how many cells most rows have
    numeric: list[int]  # the columns that hold numbers in the first rows
    textual: list[int]  # those that hold text there. The rest are empty so far
    start: int = 0  # the index of the first line that is a point
    header: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def is_comment(self, line: str) -> bool:
        """Where the first column holds names, #2 is a name."""
        named = 0 in self.textual and _NUMBERED.match(line) and has_three_numbers(split_cells(line, self.separator))
        return starts_like_a_comment(line) and not named

    def is_point(self, line: str) -> bool:
        """Whether a line is meant as a point, even if it is damaged, and not as a title, header or count."""
        cells = split_cells(line, self.separator)
        filled = [cell for cell in cells if cell]
        if self.is_comment(line) or len(filled) < 2 or self._numbers_the_columns(cells):
            return False
        numbers = sum(at < len(cells) and is_number(cells[at]) for at in self.numeric)
        return all(map(is_number, filled)) or numbers >= len(self.numeric) - (len(cells) == self.width)

    def is_like_a_point(self, line: str) -> bool:
        """Whether a line that does not suit this layout could be a point in another."""
        is_header = self._numbers_the_columns(split_cells(line, self.separator))
        return not is_header and any(has_three_numbers(split_cells(line, separator)) for separator in SEPARATORS)

    def _numbers_the_columns(self, cells: list[str]) -> bool:
        return cells == ["", *map(str, range(self.width - 1))]  # as pandas heads a bare array


def starts_like_a_comment(line: str) -> bool:
    return _COMMENT.match(line) is not None


def find_layout(lines: list[str], names_given: bool) -> TextLayout:
    """With `names_given`, a header need not fit the rows, since it is not used."""
    separator, rows = _sample_rows(lines)
    width = collections.Counter(map(len, rows)).most_common(1)[0][0]
    columns = zip(*(row for row in rows if len(row) == width), strict=True)
    filled = [[cell for cell in column if not is_missing(cell)] for column in columns]
    numeric = [at for at, cells in enumerate(filled) if 2 * sum(map(_is_readable, cells)) > len(cells)]
    if len(numeric) < 3:
        raise ValueError(f"it has no three columns of numbers{_example(lines)}")
    layout = TextLayout(
        separator, width, numeric, [at for at, cells in enumerate(filled) if cells and at not in numeric]
    )
    layout.start = next((at for at, line in enumerate(lines) if layout.is_point(line)), 0)
    if layout.start == 0 and _may_be_numbered_by_pandas([split_cells(line, separator) for line in lines[:2]]):
        layout.warnings.append("took line 1 as a point, though it may number the columns")
    try:
        layout.header = _find_header(lines[: layout.start], layout)
    except ValueError:
        if not names_given:
            raise
    if separator == "," and not (layout.header or names_given) and (at := _first_of_split_number(filled)):
        layout.warnings.append(f"took columns {at} and {at + 1} as two numbers, though the comma may mark thousands")
    return layout


def _first_of_split_number(columns: list[list[str]]) -> int | None:
    """The number of a column that, with the next, reads as one coordinate such as 1,234.5 in every row."""
    for number, pair in enumerate(itertools.pairwise(columns[:4]), 1):
        joined = list(map(",".join, zip(*pair, strict=False)))
        if len(columns) > 3 and len(joined) > 1 and all(map(_THOUSANDS.fullmatch, joined)):
            return number
    return None


def _may_be_numbered_by_pandas(rows: list[list[str]]) -> bool:
    """Whether the first row is 0, 1, 2 and so on, above one with no whole coordinate."""
    counts_up = rows[0] == [*map(str, range(len(rows[0])))]
    return counts_up and len(rows) > 1 and all("." in cell for cell in rows[1][:3])


def _sample_rows(lines: list[str]) -> tuple[str | None, list[list[str]]]:
    """The separator, and rows that are likely to be points."""
    content = [line for line in lines if line.strip() and not starts_like_a_comment(line)]
    # The last lines are past any preamble, and the first are before any log at the end.
    ends = content[-_SAMPLED_ROWS:] + content[:-_SAMPLED_ROWS][:_FIRST_ROWS]
    for candidates in (_below_header(content), ends, list(filter(_NUMBERED.match, lines))):
        separator = find_separator(candidates)
        if rows := [cells for line in candidates if sum(map(is_number, cells := split_cells(line, separator))) >= 3]:
            return separator, list(filter(has_three_numbers, rows)) or rows
    raise ValueError(f"it has no line of three or more numbers{_example(lines)}")


def _below_header(lines: list[str]) -> list[str]:
    """The first lines under a header that have numbers where it names the coordinates. Other lines have no say."""
    for at, line in enumerate(lines):
        if any(character.isalpha() for character in line):
            for separator in SEPARATORS:
                header = split_cells(line, separator)
                if places := [header.index(name) for name in names.find(header, COORDINATES)]:
                    rows = ((row, split_cells(row, separator)) for row in lines[at + 1 : at + 1 + _SAMPLED_ROWS])
                    return [row for row, cells in rows if all(is_number("".join(cells[p : p + 1])) for p in places)]
    return []


def _find_header(lines: list[str], layout: TextLayout) -> list[str]:
    """The last line above the points that names the coordinates, else one that has a word for each column."""
    fallback: list[str] = []
    width = layout.width
    for line in reversed(lines):
        bare = line.lstrip().lstrip("#/%") if starts_like_a_comment(line) else line
        for separator in dict.fromkeys([layout.separator, *SEPARATORS]):
            # Between spaces, a unit in brackets belongs to the name before it.
            cells = split_cells(re.sub(r"(?<=\S) (?=[(\[])", "", bare) if separator is None else bare, separator)
            while len(cells) > width and not cells[-1]:
                cells.pop()
            if bare != line and len(cells) == width - 1 and 0 in layout.textual:
                cells = ["", *cells]  # the comment's sign heads the column of names
            is_like_the_rows = separator == layout.separator and bare == line
            if coordinates := names.find(cells, COORDINATES):
                # Rows may leave off empty cells at their end, but a space may as well lie within a name.
                fits = layout.numeric[-1] < len(cells) and (separator is not None or len(cells) <= width)
                if fits and max(map(cells.index, coordinates)) < width:
                    return cells + [""] * (width - len(cells))
                mismatch = f"its header names {len(cells)} columns, but its rows have {width}"
                if is_like_the_rows and separator is not None:
                    raise ValueError(mismatch)
                if is_like_the_rows:  # it may be a title, or have spaces within names
                    layout.warnings.append(f"{mismatch}, so it is ignored")
            elif is_like_the_rows and len(cells) == width and all(cells[1:]) and not any(map(is_number, cells)):
                fallback = fallback or cells
    return fallback


def _is_readable(cell: str) -> bool:
    """Whether a cell is a number under either decimal mark, which a date such as 1.2.2024 is not."""
    return any(parse_number(cell, mark) is not None for mark in ".,")


def _example(lines: list[str]) -> str:
    return next((f"; its first line is {line.strip()[:60]!r}" for line in lines if line.strip()), "")
