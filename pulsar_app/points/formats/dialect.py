"""How a text file separates and spells its numbers."""

import csv
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

# None is any white space. Commas come last, since the others may have decimal commas between them.
SEPARATORS = (";", "\t", "|", None, ", ", ",")

_MISSING = frozenset(("", "-", "--", "na", "n/a", "#n/a", "null", "none", "-nan(ind)", "1.#qnan", "-1.#ind"))
_NUMBER = re.compile(r"[-+−]?(?:(?:\d+(?:[.,'’ \u00a0\u202f]\d+)*\.?|[.,]\d+)(?:e[-+]?\d+)?|nan|inf|infinity)", re.I)
_GROUPED = {mark: re.compile(rf"[-+−]?[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+") for mark in ".,"}
_GROUPS = {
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
    return [
        cell.strip() for cell in next(csv.reader([line.strip("\n")], delimiter=separator or " ", skipinitialspace=True))
    ]


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def find_separator(lines: list[str]) -> str | None:
    """The one that makes the most rows of three numbers, and then leaves the fewest digits outside numbers."""

    def merit(separator: str | None) -> tuple[int, int]:
        rows = [split_cells(line, separator) for line in lines]
        numeric = [row for row in rows if sum(map(is_number, row)) >= 3]
        return len(numeric), -sum(
            not is_number(cell) and any(map(str.isdigit, cell)) for row in numeric for cell in row
        )

    return max(SEPARATORS, key=merit)


def find_decimal_mark(columns: Iterable[list[str]]) -> str:
    """The mark that these columns of cells use. Where all are like 1,234, it is a decimal mark."""
    undecided, doubtful = "", None
    for column in columns:
        numbers = [cell for cell in column if is_number(cell)]
        for cell in numbers:
            marks = re.findall("[.,]", cell)
            if len(marks) > 1:  # 1,234.5 or 1,234,567
                return marks[-1] if marks[0] != marks[-1] else ".,".replace(marks[0], "")
            if marks and not _GROUPED[marks[0]].fullmatch(cell):
                return marks[0]
            if marks:
                undecided = marks[0]
                if undecided == "," and doubtful is None and any(other.lstrip("-").isdigit() for other in numbers):
                    doubtful = cell
    if doubtful:
        raise ValueError(
            f"the comma in {doubtful!r} may mark decimals or thousands; save it without thousands separators"
        )
    return undecided


@dataclass
class Dialect:
    separator: str | None
    decimal: str  # empty where no fraction has been seen, so that either may come

    def plain(self, lines: list[str]) -> list[str] | None:
        """The lines as numpy reads them, or None where that would take more than swapping marks."""
        if self.separator == ", ":
            lines = [line.replace(", ", ";") for line in lines]
        if self.decimal != ",":
            return lines
        if self.separator == "," or any("." in line for line in lines):
            return None
        return [line.replace(",", ".") for line in lines]

    def number(self, cell: str) -> float | None:
        """A cell's value: NaN if it is left empty, and None if it is not a number."""
        cell = cell.replace("−", "-")
        decimal = self.decimal or ("," if "," in cell else ".")
        if _GROUPS[decimal].fullmatch(cell):
            cell = re.sub(rf"[^-\d{decimal}]", "", cell)
        try:
            return None if "_" in cell else float(cell.replace(decimal, "."))
        except ValueError:
            return math.nan if is_missing(cell) else None
