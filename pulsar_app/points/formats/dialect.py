"""How a text file separates and spells its numbers."""

import csv
import math
import re
from collections.abc import Iterable

# None is any white space. Commas come last, since the others may have decimal commas between them.
SEPARATORS = (";", "\t", "|", None, ", ", ",")

_MISSING = frozenset(("", "-", "--", "na", "n/a", "#n/a", "null", "none", "-nan(ind)", "1.#qnan", "-1.#ind"))
_NUMBER = re.compile(r"[-+−]?(?:(?:\d+(?:[.,'’ \u00a0\u202f]\d+)*\.?|[.,]\d+)(?:e[-+]?\d+)?|nan|inf|infinity)", re.I)
_GROUPED = {  # by decimal mark, a number with thousands separators
    decimal: re.compile(rf"[-+]?[1-9]\d{{0,2}}(?:[{group}'’ \u00a0\u202f]\d{{3}})+(?:[{decimal}]\d*)?")
    for decimal, group in (".,", ",.")
}


def split_cells(line: str, separator: str | None) -> list[str]:
    if separator == ", ":
        line, separator = line.replace(", ", ";"), ";"
    if '"' not in line:
        return [cell.strip() for cell in line.split(separator)]
    if separator is None:
        line = " ".join(line.split())
    cells = next(csv.reader([line.strip("\n")], delimiter=separator or " ", skipinitialspace=True))
    return [cell.strip() for cell in cells]


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def has_three_numbers(cells: list[str]) -> bool:
    """Whether three cells in a row are numbers, as in few lines that are not points."""
    return "111" in "".join("1" if is_number(cell) else "0" for cell in cells)


def find_separator(lines: list[str]) -> str | None:
    """The one that makes the most rows of three numbers, and then leaves the fewest digits outside numbers."""

    def merit(separator: str | None) -> tuple[int, int, int]:
        rows = [cells for line in lines if sum(map(is_number, cells := split_cells(line, separator))) >= 3]
        stray = sum(not is_number(cell) and any(map(str.isdigit, cell)) for row in rows for cell in row)
        return sum(map(has_three_numbers, rows)), len(rows), -stray

    return max(SEPARATORS, key=merit)


def parse_number(cell: str, decimal: str) -> float | None:
    """A cell's value under a decimal mark: NaN if it is left empty, and None if it is not a number."""
    cell = cell.replace("−", "-")
    if _GROUPED[decimal].fullmatch(cell):
        cell = re.sub(rf"[^-\d{decimal}]", "", cell)
    try:
        return None if "_" in cell else float(cell.replace(decimal, "."))
    except ValueError:
        return math.nan if is_missing(cell) else None


class DecimalMark:
    """Finds whether a file writes 1.5 or 1,5, which may not show until far into it.

    A number such as 1,234 shows neither. It is taken for a fraction, unless its column also has whole numbers: then
    the file is refused. A dot is in such doubt only between semicolons, which go with decimal commas, and between a
    spreadsheet's tabs if those whole numbers reach the hundreds.
    """

    def __init__(self, separator: str | None) -> None:
        self.mark = "."
        self.is_settled = False
        self._doubtful_marks = ".," if separator == ";" else ","
        self._unclear: dict[int, str] = {}  # by column, a cell such as 1,234
        self._whole: dict[int, int] = {}  # by column, the most digits of a whole number
        self._has_tabs = separator == "\t"

    def learn(self, cells: Iterable[tuple[int, str]]) -> None:
        """Looks at the next cells, each with its column's index, before they are parsed."""
        assumed = next(iter(self._unclear.values()), None)
        for column, cell in cells:
            if "." not in cell and "," not in cell:
                if (digits := cell.lstrip("+-−")).isdecimal():
                    self._whole[column] = max(len(digits), self._whole.get(column, 0))
            elif is_number(cell):
                marks = [mark for mark in ".," if mark in cell or _GROUPED[mark].fullmatch(cell)]
                marks = [mark for mark in marks if parse_number(cell, mark) is not None]
                if len(marks) == 1:
                    if assumed and marks[0] not in assumed:
                        raise _doubt(assumed)
                    self.mark, self.is_settled = marks[0], True
                    return
                if marks:
                    self._unclear.setdefault(column, cell)
        for column, cell in self._unclear.items():
            self.mark = "," if "," in cell else "."
            length = self._whole.get(column, 0)
            if (length and self.mark in self._doubtful_marks) or (length == 3 and self._has_tabs):
                raise _doubt(cell)
        self.is_settled = bool(self._unclear) and self.mark not in self._doubtful_marks

    def guessed_from(self) -> str | None:
        """A cell such as 1,234, if nothing in the file showed that its comma marks decimals."""
        return None if self.is_settled or self.mark == "." else next(iter(self._unclear.values()), None)


def _doubt(cell: str) -> ValueError:
    mark = "comma" if "," in cell else "dot"
    return ValueError(f"the {mark} in {cell!r} may mark decimals or thousands; save it without thousands separators")
